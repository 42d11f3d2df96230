"""Learners that fit weighted soft labels in one call, and their one round of pseudo-labeling."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuner.hyperparameters import PARAMETER_RANGES, Params, SearchSpace
from tuner.learners.fitted_model import FittedModel
from tuner.learners.prior import align_with_prior
from tuner.learners.protocol import UNLABELED, FitContext, FitInterruptedError, FitResult, FoldData

_MIN_CANDIDATE_ROWS = 300
_PIPELINE_PARAMETERS = ("column_set", "scaling", "focus", "teacher")
_PSEUDO_LABEL_DEFAULTS = {"alpha_peak": 1.0, "threshold": 0.6, "teacher_weight": 0.6}


class TrainingSet(NamedTuple):
    """`targets` holds class probabilities. A labeled row's weight is about 1."""

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class WeightedLearner:
    """The keys of `model_defaults` are the searched hyperparameters of `fit_model`."""

    fit_model: Callable[[Params, TrainingSet, FoldData, FitContext], FittedModel]
    model_defaults: Params

    @property
    def search_space(self) -> SearchSpace:
        return {name: PARAMETER_RANGES[name] for name in (*_PIPELINE_PARAMETERS, *self.defaults)}

    @property
    def defaults(self) -> Params:
        return {**_PSEUDO_LABEL_DEFAULTS, **self.model_defaults}

    def fit(self, params: Params, fold: FoldData, context: FitContext) -> FitResult:
        """Unless supervised-only, refit with pseudo-labels of total weight `alpha_peak` times the
        labels'. They mix the first fit's probabilities with the teacher's."""
        labeled, unlabeled = fold.labels >= 0, np.flatnonzero(fold.labels == UNLABELED)
        labels = fold.labels[labeled]
        one_hot = np.eye(fold.class_count, dtype=np.float32)[labels]
        supervised = TrainingSet(
            fold.view.rows[labeled], one_hot, fold.compute_row_weights()[labeled]
        )
        model = self._fit_unless_stopped(params, supervised, fold, context)
        if context.supervised_only or not len(unlabeled):
            return FitResult(model)
        candidates = context.rng.permutation(unlabeled)[: max(_MIN_CANDIDATE_ROWS, len(labels))]
        rows = fold.view.rows[candidates]
        targets = model.predict_proba(rows)
        if fold.teacher_probabilities is not None:
            targets += params["teacher_weight"] * (fold.teacher_probabilities[candidates] - targets)
        targets = align_with_prior(targets**2, fold.prior)
        is_accepted = targets.max(axis=1) >= params["threshold"]
        weights = np.full(len(rows), params["alpha_peak"] * len(labels) / len(rows))
        accepted = (array[is_accepted] for array in (rows, targets, weights))
        combined = TrainingSet(*map(np.concatenate, zip(supervised, accepted, strict=True)))
        model = self._fit_unless_stopped(params, combined, fold, context)
        return FitResult(model, float(is_accepted.mean()))

    def _fit_unless_stopped(
        self, params: Params, training_set: TrainingSet, fold: FoldData, context: FitContext
    ) -> FittedModel:
        model = self.fit_model(params, training_set, fold, context)
        if context.stop_flag[0]:
            raise FitInterruptedError
        return model
