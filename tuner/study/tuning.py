"""Tuning one round, stored or in memory. This module does not import SQLAlchemy."""

import hashlib
import math
import platform
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tuner.compiled import notify_on_compile
from tuner.config import FIRST_ROUND_TRIAL_COUNT, RunConfig
from tuner.errors import Interface, Message, NoCompletedTrialError, Option
from tuner.extras import require_extra
from tuner.model.findings import list_caveats
from tuner.model.predictor import Predictor
from tuner.search.config import SearchConfig, WarmStart, select_warm_starts
from tuner.search.executor import SubmitTrial, limit_blas_threads, start_thread_executor
from tuner.search.scheduler import run_search
from tuner.study.assembly import RoundAssembler
from tuner.study.dataset import Dataset
from tuner.study.inputs import read_dataset
from tuner.study.options import get_default_study_name
from tuner.study.overlap import drop_test_overlap
from tuner.study.rounds import (
    AnyRound,
    InMemoryRound,
    build_round_problem,
    build_setup,
    build_task,
    describe_dataset,
    encode_sample,
)
from tuner.study.scores import compute_split_scores
from tuner.study.search_space import build_search_space, resolve_enqueued_params
from tuner.summary import StudySummary
from tuner.validation.problem import Problem
from tuner.validation.trial import TrialRecord, filter_completed

_COMPILE_NOTICE = "Compiling the trainer for this machine. Later runs reuse the result."


class RunCallback:
    """Receives a run's events. Setting `should_stop` ends the run early."""

    should_stop = False
    interface: Interface = "python"

    def on_message(self, message: Message) -> None:
        """Handle a status message for the user."""

    def on_stage_start(self, name: str) -> None:
        """Handle the start of a step other than the search, such as "Reading the table"."""

    def on_search_start(
        self, earlier_trials: Sequence[TrialRecord], target: int, config: RunConfig
    ) -> None:
        """Handle the start of a search that ends at `target` trials."""

    def on_trial_stored(self, trial: TrialRecord) -> None:
        """Handle a finished trial, once the store has it."""


class RoundResult(NamedTuple):
    """`warm_starts` are the first configurations for the next round to try."""

    summary: StudySummary
    predictor: Predictor
    warm_starts: list[WarmStart]


def run_in_memory(
    config: RunConfig, callback: RunCallback, y: Any = None, **row_arrays: Any
) -> tuple[StudySummary, Predictor]:
    """`row_arrays` replace fields of the `Dataset` that have an item per row, such as `groups`."""
    start_time = time.monotonic()
    config = replace(config, study=config.study or get_default_study_name(vars(config)))
    dataset = drop_test_overlap(replace(read_dataset(config.file, config, y), **row_arrays))
    summary, predictor, _ = tune_in_memory(dataset, config, callback=callback)
    target = max(config.trials or FIRST_ROUND_TRIAL_COUNT, len(config.enqueue))
    summary |= {"earlier": [], "target": target, "changes": []}
    summary |= {"storage": "memory", "seconds": round(time.monotonic() - start_time, 2)}
    return summary, predictor


def tune_in_memory(
    dataset: Dataset,
    config: RunConfig,
    *,
    is_random: np.ndarray | None = None,
    warm_starts: Sequence[WarmStart] = (),
    callback: RunCallback | None = None,
) -> RoundResult:
    """`is_random` is false for the rows that a query strategy selected for labeling."""
    name, setup = config.study or "data", build_setup(dataset, config)
    round_ = InMemoryRound(
        name=name,
        study_name=name,
        target=config.trials or FIRST_ROUND_TRIAL_COUNT,
        setup=setup | {"starts": warm_starts},
        task=build_task(dataset, config),
        space=build_search_space(config.method, config.search),
        data=describe_dataset(dataset),
        queue=[resolve_enqueued_params(config, params) for params in config.enqueue],
        **encode_sample(dataset, config.seed, is_random)._asdict(),
    )
    with open_backend(config) as client:
        return tune_round(round_, dataset, config, client, callback or RunCallback())


def open_backend(config: RunConfig) -> AbstractContextManager[Any]:
    """Check that trials can run. The context yields a Dask client, or None for local threads."""
    if config.cluster:
        require_extra("distributed", "cluster")
        from tuner.search.cluster import connect_to_cluster

        return connect_to_cluster(config.cluster)
    if config.engine == "torch":
        require_extra("torch", "torch")
    return nullcontext()


def tune_round(
    round_: AnyRound, dataset: Dataset, config: RunConfig, client: Any, callback: RunCallback
) -> RoundResult:
    """Run the trials that `round_` lacks, then build and score its model."""
    problem, trials = _run_missing_trials(round_, config, client, callback)
    callback.on_stage_start("Building the model")
    assembler = RoundAssembler(round_, trials, problem=problem)
    predictor, was_stopped = assembler.build_predictor(), len(trials) < round_.target
    scores, notes = compute_split_scores(round_, problem.task, predictor, dataset, was_stopped)
    data = round_.data | {"notes": [*round_.data["notes"], *notes]}
    summary: StudySummary = {**assembler.build_summary(), **scores, "data": data}
    summary["warnings"] = list_caveats(summary)
    return RoundResult(summary, predictor, select_warm_starts(trials))


def compute_deadline(config: RunConfig) -> float:
    return time.monotonic() + (config.timeout or math.inf)


def _run_missing_trials(
    round_: AnyRound, config: RunConfig, client: Any, callback: RunCallback
) -> tuple[Problem, list[TrialRecord]]:
    trials, setup, deadline = round_.load_trials(), round_.setup, compute_deadline(config)
    round_.target = max(round_.target, len(trials) + len(round_.queue))
    search_config = SearchConfig(
        space=round_.space,
        trial_count=round_.target,
        method=setup["method"],
        pruning=setup["pruning"],
        warm_starts=setup["starts"],
        engine=config.engine,
        queue=round_.queue,
        sampler=config.sampler,
        pruner=config.pruner,
    )
    has_model, send_once = bool(filter_completed(trials)), cache(callback.on_message)

    def on_stored(trial: TrialRecord) -> None:
        nonlocal has_model
        has_model |= trial.pruned_reason is None
        callback.on_trial_stored(trial)

    def should_stop() -> bool:
        """The timeout takes effect once a trial has completed, so that there is a model."""
        if callback.should_stop or time.monotonic() <= deadline:
            return callback.should_stop
        if not has_model:
            if client is not None and not client.nthreads():
                timeout = Option("timeout", config.timeout)
                raise NoCompletedTrialError(t"no Dask worker joined within {timeout}. Start one.")
            send_once("The timeout has passed. Waiting for one trial, to have a model.")
        return has_model

    with limit_blas_threads(), ExitStack() as stack:
        stack.enter_context(notify_on_compile(lambda: callback.on_message(_COMPILE_NOTICE)))
        callback.on_stage_start("Preparing the folds")
        problem = build_round_problem(round_)
        if len(trials) >= round_.target:
            callback.on_message(
                t"{round_.name!r} has its {len(trials)} trials already. Raise {Option('trials')}"
                t" to run more."
            )
            return problem, trials
        if trials:
            callback.on_message(f"Resuming {round_.name!r} after {len(trials)} trials.")
        submit = stack.enter_context(_start_executor(round_, problem, config, client, callback))
        callback.on_search_start(trials, round_.target, config)
        return problem, run_search(problem, search_config, round_, submit, should_stop, on_stored)


def _start_executor(
    round_: AnyRound, problem: Problem, config: RunConfig, client: Any, callback: RunCallback
) -> AbstractContextManager[SubmitTrial]:
    if client is None:
        return start_thread_executor(problem, config.jobs)
    from tuner.search.cluster import start_cluster_executor

    storage = id(round_) if isinstance(round_, InMemoryRound) else round_.database.location
    identity = repr((platform.node(), Path.cwd(), storage, round_.name))
    plugin_name = f"tuner-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    return start_cluster_executor(client, problem, plugin_name, callback.on_message)
