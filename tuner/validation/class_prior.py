"""Bayesian inference of the class prior, allowing for labels that oversample some classes.

Label counts alone cannot tell a common class from one that is labeled more readily. The feature
means can: the labeled rows' mean differs from the dataset's by the class means, weighted by the
excess of each class among the labels. Both hypotheses are evaluated by importance sampling.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from tuner.learners.fitted_model import softmax
from tuner.learners.prior import ClassPrior, compute_label_fractions

# Random labels of balanced or arbitrary classes; biased labels of arbitrary or balanced classes.
_HYPOTHESIS_PROBABILITIES = np.array([0.2, 0.6, 0.18, 0.02])
_CONCENTRATION, _BALANCED_CONCENTRATION = 1.2, 200.0  # Of the Dirichlet priors on the fractions.
_SAMPLE_COUNT = 1500
_SCENARIO_COUNT = 24
_RIDGE = 0.5
# The class means' variance along an axis has a scale mixture prior, adapted to the dataset.
_EFFECT_VARIANCES = np.array([0.02, 0.1, 0.25, 0.6, 1.5]) ** 2
_EFFECT_PROBABILITIES = np.array([0.35, 0.3, 0.2, 0.1, 0.05])


class PriorPosterior(NamedTuple):
    """Each row of `biased_fractions` is a draw from the posterior, given that labels are biased."""

    prior: ClassPrior
    bias_probability: float
    biased_fractions: np.ndarray


def whiten_rows(rows: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `rows[indices]` on ridge-whitened principal axes, and each axis's variance."""
    mean = rows.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows, rowvar=False, bias=True)))
    is_kept = variances > 1e-4 * variances.mean() + 1e-12
    regularized = variances[is_kept] + _RIDGE * variances.mean()
    projected = (rows[indices] - mean) @ axes[:, is_kept] / np.sqrt(regularized)
    return projected, variances[is_kept] / regularized


def infer_class_prior(
    rows: np.ndarray, variances: np.ndarray, labels: np.ndarray, class_count: int, allow_bias: bool
) -> PriorPosterior:
    """`rows` and `variances` come from `whiten_rows`. Rows with negative `labels` are skipped."""
    rows, labels, rng = rows[labels >= 0], labels[labels >= 0], np.random.default_rng(0)
    counts = np.bincount(labels, minlength=class_count)
    balanced_draws = rng.dirichlet(counts + _BALANCED_CONCENTRATION, _SAMPLE_COUNT)
    label_draws = rng.dirichlet(counts + _CONCENTRATION, _SAMPLE_COUNT) + 1e-12
    log_propensities = _sample_log_propensities(class_count, rng)
    biased_draws = softmax(np.log(label_draws) - log_propensities)
    uniform_draws = rng.dirichlet(np.full(class_count, _BALANCED_CONCENTRATION), _SAMPLE_COUNT)
    # Two hypotheses with random labels, then two with biased labels.
    draws = np.vstack([balanced_draws, label_draws, biased_draws, uniform_draws])
    log_weights = _compute_log_likelihoods(rows, variances, labels, draws).reshape(4, -1)
    log_weights += np.log(_HYPOTHESIS_PROBABILITIES)[:, None]
    log_weights[0] += _compute_log_evidence(counts, _BALANCED_CONCENTRATION)
    log_weights[1:] += _compute_log_evidence(counts, _CONCENTRATION)
    log_weights[2] += _CONCENTRATION * np.log(biased_draws / label_draws).sum(axis=1)
    # People seek out rare classes more often than common ones.
    centered = log_propensities - log_propensities.mean(axis=1, keepdims=True)
    log_weights[2] += np.log1p(-0.8 * np.tanh((centered * np.log(biased_draws)).sum(axis=1)))
    log_weights[2:] -= 0 if allow_bias else 1e9
    weights = softmax(log_weights.ravel())
    biased_weights, biased_draws = softmax(log_weights[2:].ravel()), draws[2 * _SAMPLE_COUNT :]
    mean = weights @ draws
    errors = np.sqrt(weights @ (draws - mean) ** 2 + mean * (1 - mean) / (8 * len(labels) + 8))
    quantiles = (np.arange(_SCENARIO_COUNT) + 0.5) / _SCENARIO_COUNT
    return PriorPosterior(
        prior=ClassPrior(mean, errors, mean / compute_label_fractions(labels, class_count)),
        bias_probability=float(weights[2 * _SAMPLE_COUNT :].sum()),
        biased_fractions=biased_draws[np.searchsorted(biased_weights.cumsum(), quantiles)],
    )


def _compute_log_evidence(counts: np.ndarray, concentration: float) -> float:
    """Return the Dirichlet-multinomial log probability of a label sequence with these `counts`."""
    total = concentration * len(counts)
    by_class = sum(lgamma(count + concentration) - lgamma(concentration) for count in counts)
    return by_class + lgamma(total) - lgamma(total + counts.sum())


def _sample_log_propensities(class_count: int, rng: np.random.Generator) -> np.ndarray:
    """Either one class is labeled at least twice as readily, or every class has its own rate."""
    shape = (_SAMPLE_COUNT, class_count)
    is_favored = rng.integers(class_count, size=(_SAMPLE_COUNT, 1)) == np.arange(class_count)
    one_class = is_favored * (np.log(2) + rng.gamma(1.5, 0.85, (_SAMPLE_COUNT, 1)))
    return np.where(rng.random((_SAMPLE_COUNT, 1)) < 0.6, one_class, rng.normal(0, 1.3, shape))


def _compute_log_likelihoods(
    rows: np.ndarray, variances: np.ndarray, labels: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Return the log likelihood of the labeled mean under each row of class fractions in `draws`.

    It is conditioned on the differences between class means, which do not depend on the fractions.
    """
    if len(np.unique(labels)) < 2:
        return np.zeros(len(draws))
    counts = np.bincount(labels, minlength=draws.shape[1]) + 1e-6
    class_means = np.zeros((len(counts), rows.shape[1]))
    np.add.at(class_means, labels, rows / counts[labels, None])
    # A small sample misses the tail of a skewed axis, so its own variance is only a lower bound.
    observed = ((rows - class_means[labels]) ** 2).mean(axis=0)
    between = counts @ (class_means - rows.mean(axis=0)) ** 2 / len(rows)
    within = np.maximum(np.maximum(observed, variances - between), 0.1 * variances)
    # The next arrays have the axes (mixture component, class, principal axis).
    noise, signal = within / counts[:, None], _EFFECT_VARIANCES[:, None, None] * variances**2
    precisions = 1 / (signal + noise)
    centers = (class_means * precisions).sum(1, keepdims=True) / precisions.sum(1, keepdims=True)
    contrasts = class_means - centers
    evidence = (np.log(precisions) - contrasts**2 * precisions).sum(1) - np.log(precisions.sum(1))
    probabilities = _EFFECT_PROBABILITIES
    for _ in range(5):
        responsibilities = softmax(evidence.T / 2 + np.log(probabilities))
        probabilities = responsibilities.sum(axis=0) + 5 * _EFFECT_PROBABILITIES
    mixture, shrinkage = responsibilities.T[:, None], signal * precisions
    effects = (mixture * shrinkage * contrasts).sum(axis=0)
    uncertainty = (mixture * (shrinkage * noise + (shrinkage * contrasts - effects) ** 2)).sum(0)
    excess = counts / counts.sum() - draws
    variance = within / len(rows) + excess**2 @ uncertainty
    return -((rows.mean(axis=0) - excess @ effects) ** 2 / variance + np.log(variance)).sum(1) / 2
