"""Execution of trials on local threads."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from os import process_cpu_count
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from tuner.learners.fitted_model import FittedModel
from tuner.validation.cross_validation import ReportLoss, cross_validate
from tuner.validation.problem import Problem
from tuner.validation.trial import TrialConfig, TrialRecord


class TrialJob(NamedTuple):
    trial: TrialConfig
    method: str
    engine: str
    reference_losses: np.ndarray | None = None
    report_loss: ReportLoss | None = None


type TrialOutput = tuple[TrialRecord, FittedModel | None]
type SubmitTrial = Callable[[TrialJob], Future[TrialOutput]]


def execute_trial(problem: Problem, job: TrialJob, stop_flag: np.ndarray) -> TrialOutput:
    start_time = _get_utc_time()
    result, model = cross_validate(
        problem,
        job.trial,
        job.method,
        engine=job.engine,
        reference_losses=job.reference_losses,
        report_loss=job.report_loss,
        stop_flag=stop_flag,
    )
    fields = vars(job.trial) | vars(result)
    return TrialRecord(**fields, start_time=start_time, end_time=_get_utc_time()), model


def limit_blas_threads() -> threadpool_limits:
    """Trials already occupy every core, and BLAS rounding depends on its thread count."""
    return threadpool_limits(1)


@contextmanager
def start_thread_executor(problem: Problem, thread_count: int | None) -> Iterator[SubmitTrial]:
    stop_flag = np.zeros(1, np.uint8)
    # One extra thread keeps the cores busy while another waits for the GIL or a cached value.
    executor = ThreadPoolExecutor(thread_count or (process_cpu_count() or 1) + 1, "trial")
    try:
        yield lambda job: executor.submit(execute_trial, problem, job, stop_flag)
    finally:
        stop_flag[0] = 1
        # A thread that is compiling cannot be stopped, and its result is not needed.
        executor.shutdown(wait=False, cancel_futures=True)


def _get_utc_time() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
