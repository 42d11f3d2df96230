"""From a round's trials to its ensemble, expected score and verdict."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tuner.errors import TuneError
from tuner.learners.fitted_model import FittedModel
from tuner.learners.registry import resolve_params
from tuner.model.ensemble import MIN_PROBABILITY, Ensemble, EnsembleMember
from tuner.validation.calibration import ENSEMBLE_TEMPERATURE, Calibration
from tuner.validation.cross_validation import cross_validate
from tuner.validation.estimate import (
    ScoreEstimate,
    Verdict,
    compare_with_supervised,
    estimate_score,
)
from tuner.validation.problem import Problem
from tuner.validation.selection import compute_member_count, select_members
from tuner.validation.splits import find_single_group_classes
from tuner.validation.trial import TrialRecord, filter_completed


class Assessment(NamedTuple):
    """`member_weights` maps trial numbers to weights, best first.

    `unvalidated_classes` have too few labels to be both trained on and held out.
    """

    member_weights: dict[int, float]
    expected: ScoreEstimate
    verdict: Verdict
    unvalidated_classes: list[int]
    calibration: Calibration

    @property
    def best_trial_number(self) -> int:
        return next(iter(self.member_weights))


def assess_trials(
    problem: Problem, trials: Sequence[TrialRecord], trial_number: int | None = None
) -> Assessment:
    """Assess the ensemble of the best `trials`, or the completed trial `trial_number` alone."""
    validation, trials = problem.validation_set, filter_completed(trials)
    if trial_number is None:
        weights = select_members(trials, compute_member_count(len(trials)))
    else:
        weights = {trial_number: 1.0}
    members = [trial for trial in trials if trial.number in weights]
    expected = estimate_score(problem, trials, len(members))
    if trial_number is not None:
        # The trial may have been chosen for its own score, which can thus only lower the estimate.
        expected = min(expected, estimate_score(problem, members, 1))
    mean = sum(weights[trial.number] * trial.validation_probabilities for trial in members)
    logits, labels = np.log(mean + MIN_PROBABILITY), validation.labels
    return Assessment(
        member_weights=weights,
        expected=expected,
        verdict=compare_with_supervised(problem, trials),
        unvalidated_classes=find_single_group_classes(validation.group_ids, labels).tolist(),
        calibration=validation.make_scaler(ENSEMBLE_TEMPERATURE).fit(
            logits, labels, validation.loss_weights
        ),
    )


def build_ensemble(
    problem: Problem,
    assessment: Assessment,
    trials: Sequence[TrialRecord],
    method: str,
    load_model: Callable[[int], FittedModel | None],
) -> Ensemble:
    """A member whose model `load_model(trial number)` lacks is refitted from its seed."""
    trials_by_number, members = {trial.number: trial for trial in trials}, []
    for number, weight in assessment.member_weights.items():
        trial = trials_by_number[number]
        model = load_model(number) or cross_validate(problem, trial, method)[1]
        if model is None:
            raise TuneError(f"trial {number} diverged when it was refitted. Choose another trial.")
        params = resolve_params(method, trial.params)
        scaling = problem.dataset.resolve_scaler_name(params["scaling"], params["column_set"])
        members.append(EnsembleMember(number, scaling, weight, model))
    return Ensemble(
        scalers={member.scaling: problem.dataset.fit_scaler(member.scaling) for member in members},
        members=tuple(members),
        temperature=assessment.calibration.temperature,
        offsets=assessment.calibration.offsets.astype(float),
        decision_weights=problem.validation_set.decision_weights,
    )
