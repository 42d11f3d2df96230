"""The effect of each hyperparameter on the score."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tuner.validation.trial import TrialRecord, filter_completed

MIN_TRIAL_COUNT = 12
_PERMUTATION_COUNT = 2000
_FAMILYWISE_ERROR_RATE = 0.1


class TrialGroup(NamedTuple):
    """Trials with similar `values` of a hyperparameter, and their mean `score`."""

    values: list[Any]
    score: float

    @property
    def median(self) -> float:
        return float(np.median(self.values))


class ParameterEffect(NamedTuple):
    """`explained_variance` is a fraction of the variance of the trials' ranks, beyond chance."""

    name: str
    explained_variance: float
    is_significant: bool
    groups: list[TrialGroup]


class GridCell(NamedTuple):
    """`z_score` is the mean `score`, standardized by the scores of all trials."""

    x_range: tuple[float, float]
    y_range: tuple[float, float]
    score: float
    z_score: float
    trial_count: int


class Sensitivity(NamedTuple):
    """`trials` are the non-adaptive semi-supervised ones. `ramp_grid` is over the alpha ramp."""

    trials: list[TrialRecord]
    scores: list[float]
    effects: list[ParameterEffect]
    ramp_grid: list[GridCell]


def analyze_sensitivity(trials: Sequence[TrialRecord], names: Iterable[str]) -> Sensitivity:
    """Adaptive trials are excluded: they cluster, which would inflate the effects."""
    worst_score = min(trial.score for trial in filter_completed(trials))
    trials = [trial for trial in trials if trial.non_adaptive and not trial.supervised_only]
    # Learners have different hyperparameters, so only the most frequent one is analyzed.
    learner_counts = Counter(trial.params.get("learner") for trial in trials)
    learner = max(learner_counts, key=learner_counts.__getitem__, default=None)
    trials = [trial for trial in trials if trial.params.get("learner") == learner]
    scores = np.array([worst_score if trial.pruned_reason else trial.score for trial in trials])
    params = {
        name: [trial.params[name] for trial in trials]
        for name in names
        if all(name in trial.params for trial in trials)
    }
    ramp_grid = []
    if {"alpha_start", "alpha_end"} <= params.keys():
        ramp_grid = compute_score_grid(params["alpha_start"], params["alpha_end"], scores)
    return Sensitivity(trials, scores.tolist(), compute_effects(params, scores), ramp_grid)


def compute_effects(
    params: Mapping[str, Sequence[Any]], scores: np.ndarray
) -> list[ParameterEffect]:
    """Return the effects of the `params` that vary, strongest first, by a permutation test.

    Each significant effect is subtracted before the next test, so that a strong hyperparameter
    neither masks the others nor is confounded with them.
    """
    if len(scores) < MIN_TRIAL_COUNT:
        return []
    pending = {name: _assign_groups(v) for name, v in params.items() if len(set(v)) > 1}
    rng, effects = np.random.default_rng(0), []
    permutations = rng.permuted(np.tile(np.arange(len(scores)), (_PERMUTATION_COUNT, 1)), axis=1)
    # Ranks are robust to the few trials that collapse.
    ordered = np.sort(scores)
    ranks = np.searchsorted(ordered, scores) + np.searchsorted(ordered, scores, "right")
    max_p_value, residuals = _FAMILYWISE_ERROR_RATE / max(1, len(pending)), ranks - ranks.mean()
    total = residuals @ residuals + 1e-12
    while pending:
        permuted, tests = residuals[permutations], {}
        for name, groups in pending.items():
            observed, null = (_compute_between_group_ss(r, groups) for r in (residuals, permuted))
            tests[name] = (np.mean(null >= observed - 1e-12), (null.mean() - observed) / total)
        strongest = min(tests, key=lambda name: tests[name])
        is_significant = bool(tests[strongest][0] < max_p_value)
        for name in [strongest] if is_significant else list(pending):
            groups = pending.pop(name)
            members = [np.flatnonzero(groups == g).tolist() for g in range(groups.max() + 1)]
            means = [TrialGroup([params[name][i] for i in m], scores[m].mean()) for m in members]
            explained = max(0.0, -float(tests[name][1]))
            effects.append(ParameterEffect(name, explained, is_significant, means))
        if is_significant:
            residuals = residuals - (np.bincount(groups, residuals) / np.bincount(groups))[groups]
    return sorted(
        effects, key=lambda effect: (not effect.is_significant, -effect.explained_variance)
    )


def compute_score_grid(
    xs: Sequence[float], ys: Sequence[float], scores: np.ndarray
) -> list[GridCell]:
    """Return the mean score in each occupied cell of a grid over two hyperparameters."""
    if len(scores) < MIN_TRIAL_COUNT or not np.ptp(xs) or not np.ptp(ys):
        return []
    size = int(np.clip(np.sqrt(len(scores) / 4), 2, 5))
    counts, x_edges, y_edges = np.histogram2d(xs, ys, size)
    means = np.histogram2d(xs, ys, size, weights=scores)[0] / np.maximum(counts, 1)
    z_scores = (means - scores.mean()) / (scores.std() + 1e-9)
    return [
        GridCell(
            (x_edges[i], x_edges[i + 1]),
            (y_edges[j], y_edges[j + 1]),
            means[i, j],
            z_scores[i, j],
            int(counts[i, j]),
        )
        for i, j in np.argwhere(counts)
    ]


def _assign_groups(values: Sequence[Any]) -> np.ndarray:
    """Return a group index for each trial: by choice, or by tercile for numbers."""
    keys = np.array(values)
    if not isinstance(values[0], str) and len(set(values)) > 4:
        keys = np.searchsorted(np.quantile(keys, [1 / 3, 2 / 3]), keys)
    return np.unique(keys, return_inverse=True)[1]


def _compute_between_group_ss(centered: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the between-group sum of squares, for each row of `centered`."""
    sums = centered @ np.eye(groups.max() + 1)[groups]
    return (sums**2 / np.bincount(groups)).sum(axis=-1)
