"""How many trials a second the scheduler can sample and store, when training costs nothing.

    python benchmarks/scheduler.py [--trials 200 2000] [--storage URL]

Each job completes at once, with a real result from the digits example and a random loss.
"""

import argparse
import tempfile
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import numpy as np

import tuner
from tuner.search.config import SearchConfig
from tuner.search.executor import TrialJob, execute_trial, limit_blas_threads
from tuner.search.scheduler import run_search
from tuner.storage.database import Database
from tuner.storage.studies import load_study
from tuner.study.rounds import build_round_problem
from tuner.validation.trial import TrialConfig


def measure_throughput(storage: str, trials: int) -> None:
    name = f"scheduler-{time.time_ns()}"
    tuner.run(example="digits", study=name, storage=storage, trials=1)
    with Database(storage) as database, limit_blas_threads():
        round_ = load_study(database, name).get_round()
        problem, rng = build_round_problem(round_), np.random.default_rng(0)
        job = TrialJob(TrialConfig(number=0, params={}), "default", "numba", None)
        record, model = execute_trial(problem, job, np.zeros(1, np.uint8))
        pending: deque[tuple[TrialJob, Future]] = deque()

        def submit_job(job: TrialJob) -> Future:
            pending.append((job, future := Future()))
            return future

        def complete_one_job() -> bool:
            """Called once per iteration, so that each trial is stored in its own transaction."""
            if pending:
                job, future = pending.popleft()
                future.set_result((replace(record, **vars(job.trial), loss=rng.random()), model))
            return False

        config = SearchConfig(space=round_.space, trial_count=trials + 1)
        wall, cpu = time.perf_counter(), time.process_time()
        run_search(problem, config, round_, submit_job, complete_one_job)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(
        f"{trials} trials: {trials / wall:.0f} a second, {1000 * cpu / trials:.1f} ms of CPU each"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--storage")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for trials in args.trials:
            measure_throughput(args.storage or str(Path(directory, "studies.db")), trials)


if __name__ == "__main__":
    main()
