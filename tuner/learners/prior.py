"""The class prior that a learner is given, and alignment of predictions with it."""

from typing import NamedTuple

import numpy as np


class ClassPrior(NamedTuple):
    """Each class's fraction of the dataset, and its standard error.

    `class_weights` reweight the labeled rows to those fractions.
    """

    fractions: np.ndarray
    standard_errors: np.ndarray
    class_weights: np.ndarray


def compute_label_fractions(labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return the class frequencies among `labels >= 0`, with Jeffreys smoothing."""
    counts = np.bincount(labels[labels >= 0], minlength=class_count) + 0.5
    return counts / counts.sum()


def align_with_prior(scores: np.ndarray, prior: ClassPrior) -> np.ndarray:
    """Rescale the classes until each mean is within one standard error of its prior."""
    probabilities, (fractions, errors, _) = normalize_rows(scores), prior
    for _ in range(6):
        means = probabilities.mean(axis=0) + 1e-9
        factors = means.clip(fractions - errors, fractions + errors) / means
        probabilities = normalize_rows(probabilities * factors)
    return probabilities


def normalize_rows(scores: np.ndarray) -> np.ndarray:
    """Return probabilities in column-major order, which NumPy sums faster."""
    probabilities = scores.astype(np.float32, order="F")
    probabilities += 1e-12  # Keeps products out of the subnormal range, which is slow.
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities
