"""Selection and weighting of the trials that form the ensemble.

Losses are summed over rows: one confidently misclassified row adds about 2.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tuner.validation.trial import TrialConfig, TrialRecord, filter_completed

MAX_MEMBERS = 16


class WeightPrior(NamedTuple):
    """How far the weights shrink towards equality among members, and among their families.

    A weight falls by a factor of e for each `temperature` of summed loss. A trial's loss rises by
    `redundancy_penalty` for each better one in its family.
    """

    temperature: float
    redundancy_penalty: float


_WEIGHT_PRIOR = WeightPrior(3.0, 1.0)  # From benchmarks/meta_learning.py.


def get_family(trial: TrialConfig) -> Hashable:
    """Trials with the same learner and scaling make correlated errors."""
    return trial.params.get("learner"), trial.params.get("scaling")


def compute_member_count(trial_count: int) -> int:
    return max(1, min(MAX_MEMBERS, trial_count // 3))


def sum_losses(trials: Sequence[TrialRecord]) -> np.ndarray:
    """Return the loss of each of the completed `trials`, summed over the validation set."""
    return np.array([trial.loss for trial in trials]) * [len(t.validation_losses) for t in trials]


def compute_member_weights(
    loss_sums: np.ndarray,
    families: Sequence[Hashable],
    member_count: int,
    prior: WeightPrior = _WEIGHT_PRIOR,
) -> dict[int, float]:
    """Map the indices of the best `member_count` trials to their weights, best first."""
    costs, family_counts = loss_sums.astype(float), Counter[Hashable]()
    for index in np.argsort(loss_sums, kind="stable"):
        costs[index] += prior.redundancy_penalty * family_counts[families[index]]
        family_counts[families[index]] += 1
    indices = np.argsort(costs, kind="stable")[:member_count]
    weights = np.exp((costs[indices[:1]] - costs[indices]) / prior.temperature)
    return dict(zip(indices.tolist(), (weights / weights.sum()).tolist(), strict=True))


def select_members(trials: Sequence[TrialRecord], member_count: int) -> dict[int, float]:
    """Map the members' trial numbers to their weights, best first.

    With `MAX_MEMBERS`, a trial that is not selected is never selected after more trials.
    """
    completed = filter_completed(trials)
    families = [get_family(trial) for trial in completed]
    weights = compute_member_weights(sum_losses(completed), families, member_count)
    return {completed[index].number: weight for index, weight in weights.items()}
