"""Quadratic discriminant analysis on soft labels."""

import numpy as np

_SHRINKAGE = 0.1  # Weight of the pooled covariance in each class's covariance.
_RIDGE = 0.01


def compute_gaussian_log_densities(rows: np.ndarray, soft_labels: np.ndarray) -> np.ndarray:
    """Fit one Gaussian per class, and return each row's log density under each."""
    class_sizes = soft_labels.sum(axis=0) + 1e-6
    means = soft_labels.T @ rows / class_sizes[:, None]
    covariances = []
    for weights, mean, class_size in zip(soft_labels.T, means, class_sizes, strict=True):
        members = np.flatnonzero(weights > 0.01)
        residuals = (rows[members] - mean) * np.sqrt(weights[members, None])
        covariances.append((residuals.T @ residuals).astype(float) / class_size)
    pooled = np.tensordot(class_sizes / class_sizes.sum(), covariances, 1)
    ridge = (_RIDGE * pooled.diagonal().mean() + 1e-6) * np.eye(len(pooled))
    regularizer = _SHRINKAGE * pooled + ridge
    log_densities = np.empty(soft_labels.shape[::-1], np.float32)
    for label, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        cholesky = np.linalg.cholesky((1 - _SHRINKAGE) * covariance + regularizer)
        whitening = np.linalg.inv(cholesky).T.astype(np.float32)
        whitened = rows @ whitening
        whitened -= mean @ whitening
        distances = np.einsum("ij,ij->i", whitened, whitened)
        log_densities[label] = -0.5 * distances - np.log(cholesky.diagonal()).sum()
    return log_densities.T
