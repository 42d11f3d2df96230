"""The expected score and the gain from unlabeled rows, both corrected for trial selection."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tuner.validation.calibration import (
    ENSEMBLE_TEMPERATURE,
    compute_brier_scores,
    reweight_probabilities,
)
from tuner.validation.metrics import compute_score
from tuner.validation.penalty import compute_skill
from tuner.validation.problem import Problem
from tuner.validation.selection import (
    compute_member_count,
    compute_member_weights,
    get_family,
    sum_losses,
)
from tuner.validation.trial import TrialRecord

# The ensemble differs from the out-of-fold models, and is more often better: it averages all four.
_LOWER_INFLATION, _UPPER_INFLATION = 1.05, 1.35
_MIN_COMPARED_TRIALS = 2
_MAX_NESTED_TRIALS = 200
_OUTER_FOLD_COUNT, _MAX_REPEAT_COUNT, _REPEATED_ROW_BUDGET = 5, 10, 2000
_Z_VERDICT = NormalDist().inv_cdf(0.95)
_Z_GRID = np.array([NormalDist().inv_cdf((index + 0.5) / 220) for index in range(220)])


class ScoreEstimate(NamedTuple):
    """The metric expected on new rows, and its 95% interval."""

    metric: str
    value: float
    low: float
    high: float


class Verdict(NamedTuple):
    """`outcome` is `helped`, `no clear gain`, `hurt`, or None without trials to compare."""

    outcome: str | None
    gain: float


def estimate_score(
    problem: Problem, trials: Sequence[TrialRecord], member_count: int
) -> ScoreEstimate:
    """Estimate the score of an ensemble of `member_count` of the completed `trials`."""
    trials = [trial for trial in trials if trial.non_adaptive] or trials
    member_count = min(member_count, compute_member_count(len(trials)))
    repeats = _predict_with_nested_selection(problem, trials, member_count)
    scenarios = problem.validation_set.scenarios
    values = np.array([_score_repeats(problem, repeats, weights) for _, weights in scenarios])
    sizes = np.array([_compute_effective_size(problem, weights) for _, weights in scenarios])
    probabilities = np.array([probability for probability, _ in scenarios])
    # Each scenario contributes its Wilson bounds at evenly spaced levels to one mixture.
    bounds = compute_wilson_bound(values[:, None], sizes[:, None], _Z_GRID)
    inflation = np.where(_Z_GRID < 0, _LOWER_INFLATION, _UPPER_INFLATION)
    bounds = np.clip(values[:, None] + inflation * (bounds - values[:, None]), 0, 1)
    weights = np.broadcast_to(probabilities[:, None], bounds.shape)
    low, high = np.quantile(bounds, [0.025, 0.975], weights=weights, method="inverted_cdf").tolist()
    return ScoreEstimate(problem.task.metric, float(probabilities @ values), low, high)


def compare_with_supervised(problem: Problem, trials: Sequence[TrialRecord]) -> Verdict:
    """Run a paired test between supervised-only and pseudo-label ensembles of equal size."""
    validation, dataset = problem.validation_set, problem.dataset
    arms = _select_comparable_trials(trials)
    if not (trial_count := min(map(len, arms))):
        return Verdict(None, 0.0)
    if not validation.score_weights.any():
        return Verdict("no clear gain", 0.0)
    member_count = compute_member_count(2 * trial_count)
    supervised, pseudo = (_predict_with_nested_selection(problem, a, member_count) for a in arms)
    before, after = (
        compute_brier_scores(
            reweight_probabilities(p, validation.decision_weights), validation.labels
        )
        for p in (supervised, pseudo)
    )
    gains = np.bincount(validation.group_ids, (before - after).mean(0) * validation.loss_weights)
    z = gains.mean() / (gains.std() / np.sqrt(max(1, len(gains) - 1)) + 1e-9)
    weights = validation.score_weights
    gain = _score_repeats(problem, pseudo, weights) - _score_repeats(problem, supervised, weights)
    # With fewer trials or rows, the test would compare hyperparameter draws and not methods.
    has_enough_rows = len(dataset.unlabeled_indices) >= min(len(dataset.labeled_indices), 100)
    is_testable = trial_count >= _MIN_COMPARED_TRIALS and has_enough_rows
    if is_testable and abs(z) > _Z_VERDICT and z * gain > 0:
        return Verdict("helped" if z > 0 else "hurt", gain)
    return Verdict("no clear gain", gain)


def _select_comparable_trials(trials: Sequence[TrialRecord]) -> list[list[TrialRecord]]:
    """Return the non-adaptive supervised-only and pseudo-label trials, on splits that both used."""
    arms = [
        [trial for trial in trials if trial.non_adaptive and trial.supervised_only == supervised]
        for supervised in (True, False)
    ]
    common = set.intersection(*({trial.split_index for trial in arm} for arm in arms))
    return [[trial for trial in arm if trial.split_index in common] for arm in arms]


def _predict_with_nested_selection(
    problem: Problem, trials: Sequence[TrialRecord], member_count: int
) -> np.ndarray:
    """Predict each row with members, penalties and a temperature that ignore its label.

    The shape is (repeat, row, class).
    """
    validation, rng = problem.validation_set, np.random.default_rng(problem.seed)
    trials, group_ids = trials[:_MAX_NESTED_TRIALS], validation.group_ids
    probabilities = [trial.validation_probabilities for trial in trials]
    losses = np.array([trial.validation_losses for trial in trials])
    loss_sums, families = sum_losses(trials), [get_family(trial) for trial in trials]
    waivers = np.array([trial.max_penalty_waiver for trial in trials])
    loss_sums = loss_sums + waivers * compute_skill(losses.mean(axis=1), validation)
    scaler = validation.make_scaler(ENSEMBLE_TEMPERATURE)
    # Repeats average out the outer split, whose effect fades as rows are added.
    repeat_count = int(np.clip(_REPEATED_ROW_BUDGET // len(group_ids), 1, _MAX_REPEAT_COUNT))
    repeats = np.empty((repeat_count, *probabilities[0].shape), np.float32)
    for predicted in repeats:
        folds = rng.permutation(group_ids.max() + 1)[group_ids] % _OUTER_FOLD_COUNT
        for is_outer in folds == np.arange(_OUTER_FOLD_COUNT)[:, None]:
            skills = compute_skill(losses @ ~is_outer / max(1, (~is_outer).sum()), validation)
            inner_losses = loss_sums - losses @ is_outer - waivers * skills
            members = compute_member_weights(inner_losses, families, member_count)
            mean = sum(weight * probabilities[index] for index, weight in members.items())
            logits, inner_weights = np.log(mean + 1e-7), validation.loss_weights * ~is_outer
            calibration = scaler.fit(logits, validation.labels, inner_weights)
            predicted[is_outer] = calibration.compute_probabilities(logits[is_outer])
    return repeats


def _score_repeats(problem: Problem, repeats: np.ndarray, weights: np.ndarray) -> float:
    labels, decision_weights = (
        problem.validation_set.labels,
        problem.validation_set.decision_weights,
    )
    scores = [
        compute_score(problem.task, labels, p, (p * decision_weights).argmax(axis=1), weights)
        for p in repeats
    ]
    return float(np.mean(scores))


def _compute_effective_size(problem: Problem, weights: np.ndarray) -> float:
    """Return Kish's effective sample size of the weighted groups."""
    labels = problem.validation_set.labels
    if problem.task.metric != "accuracy":
        weights = weights / np.maximum(np.bincount(labels, weights), 1e-30)[labels]
    weights = np.bincount(problem.validation_set.group_ids, weights)
    size = weights.sum() ** 2 / (weights @ weights or 1)
    return float(np.clip(size, 1e-9, len(problem.dataset.labeled_indices)))


def compute_wilson_bound(rate: ArrayLike, sample_size: ArrayLike, z: ArrayLike) -> np.ndarray:
    """Return the lower bound of the Wilson score interval for `z < 0`, and else the upper."""
    rate, ratio = np.clip(rate, 0, 1), np.square(z) / sample_size
    half_width = np.sqrt(ratio * rate * (1 - rate) + ratio**2 / 4)
    return (rate + ratio / 2 + np.sign(z) * half_width) / (1 + ratio)
