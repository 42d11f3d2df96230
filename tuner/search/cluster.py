"""Execution of trials on a Dask cluster. Only the client accesses the store."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from tuner import __version__
from tuner.errors import Option, TuneError
from tuner.search.executor import (
    SubmitTrial,
    TrialJob,
    TrialOutput,
    execute_trial,
    limit_blas_threads,
)
from tuner.validation.problem import Problem

_CONNECT_TIMEOUT_SECONDS = 5


class _ProblemPlugin(WorkerPlugin):
    """Dask sends a plugin to each worker once, including workers that join or restart later."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.stop_flag = np.zeros(1, np.uint8)
        self.version = __version__

    def setup(self, worker: Any) -> None:
        self.stop_flag = np.zeros(1, np.uint8)
        limit_blas_threads()

    def teardown(self, worker: Any) -> None:
        self.stop_flag[0] = 1


def _execute_on_worker(plugin_name: str, job: TrialJob) -> TrialOutput:
    plugin: Any = get_worker().plugins[plugin_name]
    if plugin.version != __version__:
        raise TuneError(
            f"a worker has pseudo-label-tuner {__version__}, and this machine has "
            f"{plugin.version}. Install the same version everywhere."
        )
    return execute_trial(plugin.problem, job, plugin.stop_flag)


@contextmanager
def connect_to_cluster(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise TuneError(
            t"no Dask scheduler responds at {address}. Start one with `dask scheduler`, and pass "
            t"the address that it prints to {Option('cluster')}."
        ) from error
    # Dask would log a traceback for each failure that is reported here as a `TuneError`.
    logger = logging.getLogger("distributed.client")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with client:
            yield client
    finally:
        logger.setLevel(level)


@contextmanager
def start_cluster_executor(
    client: Client, problem: Problem, plugin_name: str, notify: Callable[[str], None]
) -> Iterator[SubmitTrial]:
    """Every run of a round uses the same `plugin_name`, and so replaces a killed run's plugin."""
    try:
        client.register_plugin(_ProblemPlugin(problem), name=plugin_name)
    except ImportError as error:
        raise TuneError(
            f"the cluster cannot import {error.name}. Install pseudo-label-tuner for the "
            "scheduler and every worker."
        ) from error
    if not client.nthreads():
        notify("The cluster has no workers yet. Waiting for `dask worker`.")
    executor = client.get_executor(pure=False)
    try:
        yield lambda job: executor.submit(_execute_on_worker, plugin_name, job)
    except (KilledWorker, CancelledError, OSError) as error:
        raise TuneError(
            "the cluster lost its scheduler, or repeatedly lost the worker of one trial. Restart "
            "it, then run the same command; stored trials are kept."
        ) from error
    finally:
        if client.status == "running":
            with suppress(OSError):
                executor.shutdown(wait=False)
                client.unregister_worker_plugin(plugin_name)
