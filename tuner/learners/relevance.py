"""Each source column's posterior probability of predicting the label."""

import numpy as np

_PRIOR_PROBABILITY = 0.2
# Fractions of the label's variance: explained by one relevant column, and left unexplained.
_COLUMN_VARIANCE, _NOISE_VARIANCE = 0.2, 0.6
_ITERATION_COUNT, _DAMPING = 6, 0.4


def compute_relevance(
    rows: np.ndarray, one_hot: np.ndarray, source_indices: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Return the inclusion probability of each feature's column, given the labeled `rows`.

    The model is a linear regression of `one_hot` with a spike-and-slab prior on each column. Each
    iteration computes a column's Bayes factor with the others at their current probabilities, so
    a column earns nothing for what others explain. `variances` are those of the features.
    """
    rows, targets = (array - array.mean(axis=0, dtype=float) for array in (rows, one_hot))
    targets /= np.sqrt(np.sum(targets**2) / len(rows)) + 1e-12
    output_count = 1 / (np.sum((targets.T @ targets / len(rows)) ** 2) + 1e-12)
    gram, moments = rows.T @ rows, rows.T @ targets
    totals = np.bincount(source_indices, variances)
    typical_total = np.median(totals[totals >= 1e-6 * totals.max()]) + 1e-12
    slab = (_COLUMN_VARIANCE / np.maximum(totals, typical_total))[source_indices]
    probabilities = np.full(len(slab), _PRIOR_PROBABILITY)
    for _ in range(_ITERATION_COUNT):
        prior_variances = probabilities * slab
        inverse = np.linalg.inv(gram + np.diag(_NOISE_VARIANCE / prior_variances))
        means, posterior_variances = inverse @ moments, _NOISE_VARIANCE * inverse.diagonal()
        residual = max(1 - np.sum(means * moments) / len(rows), 1e-6) / _NOISE_VARIANCE
        # Tipping and Faul's sparsity and quality factors, which omit the feature's own prior.
        sparsity = np.maximum(1 / posterior_variances - 1 / prior_variances, 0)
        quality = np.sum(means**2, axis=1) / posterior_variances**2 / residual
        evidence = slab * quality / (1 + slab * sparsity) - np.log1p(slab * sparsity)
        log_odds = output_count / 2 * np.bincount(source_indices, evidence)[source_indices]
        odds = np.exp(log_odds.clip(-30, 30)) * _PRIOR_PROBABILITY / (1 - _PRIOR_PROBABILITY)
        probabilities = _DAMPING * probabilities + (1 - _DAMPING) * odds / (1 + odds)
    return probabilities
