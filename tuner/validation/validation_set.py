"""The rows that trials are validated on, weighted to represent the whole dataset."""

from typing import NamedTuple

import numpy as np

from tuner.learners.prior import ClassPrior, compute_label_fractions
from tuner.preprocessing.dataset import EncodedDataset
from tuner.validation.calibration import TemperatureScaler
from tuner.validation.class_prior import PriorPosterior, infer_class_prior, whiten_rows
from tuner.validation.metrics import compute_decision_weights, get_positive_class
from tuner.validation.sampling_bias import (
    compute_minority_scores,
    compute_reference_view,
    estimate_mixture_proportions,
    has_covariate_shift,
    predict_out_of_fold,
)
from tuner.validation.splits import assign_folds, compute_group_ids, find_validated_rows
from tuner.validation.task import MIN_UNLABELED_ROWS, TaskConfig

_DOMINANT_CLASS_FRACTION = 0.85
_MAX_IMPUTED_ROWS = 300
_MIN_LOSS_WEIGHT = 0.3  # Below it, a rare class would not affect the selection of trials.
_STATED_PRIOR_ERROR = 0.05  # Relative to the binomial standard deviation of one row.


class Scenario(NamedTuple):
    """One possible class prior, as the row weights that make the validation set follow it."""

    probability: float
    weights: np.ndarray


class ValidationSet(NamedTuple):
    """The labeled `rows`, followed by any unlabeled rows that were imputed to the `rest` class.

    `score_weights` apply to the metric and `loss_weights` to the loss; both are zero for a row that
    is never held out. `task.positive` is always set.
    """

    rows: np.ndarray
    labels: np.ndarray
    group_ids: np.ndarray
    score_weights: np.ndarray
    scenarios: list[Scenario]
    loss_weights: np.ndarray
    decision_weights: np.ndarray
    prior: ClassPrior
    task: TaskConfig
    has_sampling_bias: bool
    bias_probability: float

    def make_scaler(self, prior_temperature: float) -> TemperatureScaler:
        return TemperatureScaler(self.prior.fractions, self.decision_weights, prior_temperature)


class PriorEstimator:
    """Estimates the class prior from all labels, or from those that one fold trains on.

    `rest` is the task's, or a class found to dominate the dataset but not the labels. The forest
    resolves the small fractions beside such a class better than the feature means do.
    """

    def __init__(self, dataset: EncodedDataset, task: TaskConfig, seed: int) -> None:
        self._dataset, self._stated, self.rest = dataset, dict(task.class_prior), task.rest
        rows = dataset.labeled_indices
        self._random_rows = rows[dataset.is_random_sample[rows]]
        self._whitened = whiten_rows(compute_reference_view(dataset), self._random_rows)
        self.posterior = self._infer_posterior(dataset.labels)
        self.predictions = []
        if len(dataset.unlabeled_indices) >= MIN_UNLABELED_ROWS:
            # Duplicates may span folds here, since unlabeled rows can duplicate labeled ones too.
            _, group_ids = np.unique(dataset.groups[rows], return_inverse=True)
            folds = assign_folds(group_ids, dataset.labels[rows], np.random.default_rng(seed))
            self.predictions = predict_out_of_fold(dataset, folds, seed)
        prior, bias_probability, _ = self.posterior
        if self.rest is None and self.predictions and bias_probability > 0.9:
            dominant = int(prior.fractions.argmax())
            proportions = estimate_mixture_proportions(self.predictions, dataset.labels, dominant)
            if (
                proportions[dominant] >= _DOMINANT_CLASS_FRACTION
                and prior.fractions[dominant] > 0.75
            ):
                self.rest = dominant

    @property
    def uses_label_counts(self) -> bool:
        return self.rest is None and not self._stated

    def estimate_prior(self, labels: np.ndarray) -> ClassPrior:
        """`labels` has one entry per dataset row, negative where the label must not be used."""
        if self.rest is not None:
            fractions = estimate_mixture_proportions(self.predictions, labels, self.rest)
            errors = fractions * (1 - fractions) / 4
        else:
            prior = self._infer_posterior(labels).prior
            if not self._stated:
                return self._apply_sample_weights(prior, labels)
            fractions, errors, _ = prior
        if self._stated:
            is_stated = np.isin(np.arange(len(fractions)), list(self._stated))
            remainder = max(1 - sum(self._stated.values()), 1e-3)
            fractions = fractions * remainder / (fractions[~is_stated].sum() or 1)
            fractions[list(self._stated)] = list(self._stated.values())
            fractions = np.maximum(fractions, 1e-6) / np.maximum(fractions, 1e-6).sum()
            stated_errors = _STATED_PRIOR_ERROR * np.sqrt(fractions * (1 - fractions))
            errors = np.where(
                is_stated | (is_stated.sum() + 1 >= len(errors)), stated_errors, errors
            )
        class_weights = fractions / compute_label_fractions(labels, len(fractions))
        return ClassPrior(fractions, errors, class_weights)

    def _apply_sample_weights(self, prior: ClassPrior, labels: np.ndarray) -> ClassPrior:
        """Scale each class's fraction by the mean sample weight of its labeled rows."""
        classes, weights = labels[labels >= 0], self._dataset.sample_weights[labels >= 0]
        sums, counts = (np.bincount(classes, w, len(prior.fractions)) for w in (weights, None))
        fractions = prior.fractions * (sums + weights.mean()) / (counts + 1)
        return prior._replace(fractions=fractions / fractions.sum())

    def _infer_posterior(self, labels: np.ndarray) -> PriorPosterior:
        dataset = self._dataset
        has_unlabeled_rows = len(dataset.unlabeled_indices) >= MIN_UNLABELED_ROWS
        return infer_class_prior(
            *self._whitened, labels[self._random_rows], dataset.class_count, has_unlabeled_rows
        )


def build_validation_set(
    dataset: EncodedDataset, task: TaskConfig, estimator: PriorEstimator, seed: int
) -> ValidationSet:
    rows, all_labels, rest = dataset.labeled_indices, dataset.labels.copy(), estimator.rest
    is_random = dataset.is_random_sample[rows]
    weights = is_random.astype(float) if is_random.any() else np.ones(len(rows))
    if rest is not None:
        imputed = _select_rest_rows(dataset, estimator, rest, seed)
        # They are the easiest rows, so they are scored only if `rest` has no labeled row.
        weights = np.append(weights, np.full(len(imputed), rest not in all_labels[rows[is_random]]))
        rows, all_labels[imputed] = np.append(rows, imputed), rest
    labels, prior = all_labels[rows], estimator.estimate_prior(all_labels)
    group_ids = compute_group_ids(dataset, rows)
    is_validated = find_validated_rows(group_ids, labels)
    sample_weights = np.where(dataset.labels >= 0, dataset.sample_weights, 1)[rows]
    weights *= sample_weights / sample_weights.mean()
    class_sizes = np.maximum(np.bincount(labels, weights, dataset.class_count), 1)
    weights *= is_validated * (len(np.unique(labels[is_validated * weights > 0])) > 1)

    def weight_rows(fractions: np.ndarray) -> np.ndarray:
        return weights * (fractions / class_sizes)[labels]

    _, bias_probability, draws = estimator.posterior
    score_weights = weight_rows(prior.fractions)
    scenarios = [Scenario(1.0, score_weights)]
    if estimator.uses_label_counts:
        score_weights = score_weights if bias_probability > 0.5 else weights
        # Evidence no stronger than the prior probability of bias leaves the interval unchanged.
        mass = float(np.interp(bias_probability, (0.2, 0.6), (0, 1)))
        scenarios = [Scenario(1 - mass, weights)]
        scenarios += [Scenario(mass / len(draws), weight_rows(draw)) for draw in draws if mass]
    decision_weights = compute_decision_weights(task, prior.fractions)
    class_weights = np.maximum(prior.class_weights * decision_weights, _MIN_LOSS_WEIGHT)
    loss_weights = is_validated * class_weights[labels] * sample_weights
    has_label_shift = rest is not None or bias_probability > 0.8
    # Between nearly equal classes, only the label counts pick a rarest one that users can foresee.
    sizes = prior.fractions if has_label_shift or task.class_prior else class_sizes
    return ValidationSet(
        rows=rows,
        labels=labels,
        group_ids=group_ids,
        score_weights=score_weights,
        scenarios=scenarios,
        loss_weights=loss_weights / (loss_weights.mean() or 1),
        decision_weights=decision_weights,
        prior=prior,
        task=task._replace(positive=get_positive_class(task, sizes)),
        bias_probability=bias_probability if rest is None else 1.0,
        has_sampling_bias=(
            has_label_shift or not is_random.any() or has_covariate_shift(estimator.predictions)
        ),
    )


def _select_rest_rows(
    dataset: EncodedDataset, estimator: PriorEstimator, rest: int, seed: int
) -> np.ndarray:
    """Sample unlabeled rows, excluding those most likely to belong to another class."""
    minority_fraction = 1 - estimator.estimate_prior(dataset.labels).fractions[rest]
    scores = compute_minority_scores(estimator.predictions, rest, len(dataset))
    threshold = np.nanquantile(scores, max(0.3, 1 - 1.5 * minority_fraction))
    candidates = np.random.default_rng(seed).permutation(np.flatnonzero(scores <= threshold))
    return candidates[: min(_MAX_IMPUTED_ROWS, len(candidates) // 2)]
