"""The settings that determine a round's trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from tuner.hyperparameters import Params, SearchSpace
from tuner.validation.trial import TrialRecord, sort_by_loss

_WARM_START_COUNT = 6


class WarmStart(TypedDict):
    """Hyperparameters from the previous round, under their stored keys."""

    control: bool
    params: Params


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """`trial_count` is the round's total, including trials that are already stored.

    `queue` has the fixed values of the next trials. `sampler` is "tpe", "random" or an Optuna
    sampler. An Optuna `pruner` replaces the comparison with the best trials.
    """

    space: SearchSpace
    trial_count: int
    method: str = "default"
    pruning: bool = True
    warm_starts: Sequence[WarmStart] = ()
    engine: str = "numba"
    queue: Sequence[Params] = ()
    sampler: Any = "tpe"
    pruner: Any = None


def select_warm_starts(trials: Sequence[TrialRecord]) -> list[WarmStart]:
    """Return the best pseudo-label and supervised-only configurations, for the next round."""
    ranked = sort_by_loss(trial for trial in trials if trial.enqueued is None)  # It runs only once.
    return [
        WarmStart(control=supervised_only, params=trial.params)
        for supervised_only in (False, True)
        for trial in [t for t in ranked if t.supervised_only == supervised_only][:_WARM_START_COUNT]
    ]
