"""The search loop.

A trial's configuration depends only on the trials more than `_FEEDBACK_DELAY` before it, and trials
are stored in order. The store therefore always holds a prefix of the same sequence of trials,
whatever the worker count and however the search ends.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait

from tuner.search.config import SearchConfig
from tuner.search.executor import SubmitTrial, TrialJob, TrialOutput, start_thread_executor
from tuner.search.sampler import TrialSampler
from tuner.search.store import TrialStore
from tuner.validation.cross_validation import revalidate_stale_trials
from tuner.validation.problem import Problem
from tuner.validation.pruning import compute_reference_losses
from tuner.validation.selection import MAX_MEMBERS, select_members
from tuner.validation.trial import TrialConfig, TrialRecord

_FEEDBACK_DELAY = 16
_POLL_INTERVAL_SECONDS = 0.1  # Timeout of `wait()` between calls to `should_stop()`.


def run_search(
    problem: Problem,
    config: SearchConfig,
    store: TrialStore,
    submit: SubmitTrial | None = None,
    should_stop: Callable[[], bool] = lambda: False,
    on_trial_stored: Callable[[TrialRecord], None] = lambda _: None,
) -> list[TrialRecord]:
    """Run the trials that `store` lacks, by default on local threads, and return all trials."""
    if submit is None:
        with start_thread_executor(problem, None) as submit_to_thread:
            return run_search(
                problem, config, store, submit_to_thread, should_stop, on_trial_stored
            )
    trials = revalidate_stale_trials(problem, store.load_trials(), config.method)
    enqueued = {trial.number: trial.enqueued for trial in trials if trial.enqueued is not None}
    enqueued |= enumerate(config.queue, len(trials))
    sampler, visible_count = TrialSampler(problem, config, enqueued), 0

    def sample_trial(number: int) -> TrialConfig:
        nonlocal visible_count
        while visible_count < number - _FEEDBACK_DELAY:
            sampler.add_trial(trials[visible_count])
            visible_count += 1
        return sampler.sample_trial(number)

    def build_job(trial: TrialConfig) -> TrialJob:
        job = TrialJob(trial, config.method, config.engine)
        if not config.pruning or trial.non_adaptive or trial.enqueued is not None:
            return job
        if sampler.mirror and config.pruner:
            return job._replace(report_loss=sampler.mirror.snapshot_pruner())
        return job._replace(reference_losses=compute_reference_losses(trials[:visible_count]))

    if sampler.mirror:  # A user's sampler and pruner have state, which replaying restores.
        for number in range(len(trials)):
            sample_trial(number)
    kept_numbers = select_members(trials, MAX_MEMBERS).keys()
    pending: deque[Future[TrialOutput]] = deque()
    while len(trials) < config.trial_count and not should_stop():
        end = min(len(trials) + _FEEDBACK_DELAY + 1, config.trial_count)
        for number in range(len(trials) + len(pending), end):
            pending.append(submit(build_job(sample_trial(number))))
        wait([pending[0]], _POLL_INTERVAL_SECONDS)
        outputs = []
        while pending and pending[0].done():
            outputs.append(pending.popleft().result())
        if not outputs:
            continue
        records = [record for record, _ in outputs]
        trials += records
        previous_numbers, kept_numbers = kept_numbers, select_members(trials, MAX_MEMBERS).keys()
        models = {r.number: model for r, model in outputs if model and r.number in kept_numbers}
        store.add_trials(records, models, previous_numbers - kept_numbers)
        for record in records:
            on_trial_stored(record)
    return trials
