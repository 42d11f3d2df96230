"""A label-free term of the trial loss, from the fold models' predictions on unlabeled rows.

Few labels cannot separate a good model from a very good one, but thousands of predictions can.
Each signal saturates at `_SATURATION`, above which it reflects the dataset more than the trial.
"""

import numpy as np

from tuner.validation.task import RANKING_METRICS
from tuner.validation.validation_set import ValidationSet

_MIN_PROBE_ROWS = 100
_SATURATION = 0.1


def compute_unsupervised_penalty(
    predicted: np.ndarray, validation: ValidationSet
) -> tuple[float, float]:
    """Return the full penalty, and the part of it that is waived at a `compute_skill` of 1.

    `predicted` has a row of classes per fold model. The unit is a summed Brier score, so the
    penalty fades as labels are added.
    """
    if predicted.shape[1] < _MIN_PROBE_ROWS or validation.task.metric in RANKING_METRICS:
        return 0.0, 0.0
    prior = validation.prior.fractions
    fractions = np.bincount(predicted.ravel(), minlength=len(prior)) / predicted.size
    # Dividing by the chance disagreement keeps constant predictions from scoring well.
    chance_disagreement = 1 - fractions @ fractions
    disagreement = (np.mean(predicted[:, None] != predicted) + 1e-4) / (chance_disagreement + 1e-4)
    prior_distance = np.abs(fractions - prior).sum() / 2
    # With two classes, the fractions match the prior by chance too often to be informative.
    coefficients = np.array([16, 2 * (min(len(prior), 10) - 2)])
    # The root separates the best trials, whose disagreements differ by factors near zero.
    signals = np.array([np.sqrt(disagreement / _SATURATION), prior_distance / _SATURATION])
    return float(coefficients.sum()), float(coefficients @ np.maximum(0, 1 - signals))


def compute_skill(mean_losses: np.ndarray, validation: ValidationSet) -> np.ndarray:
    """Map `mean_losses` to [0, 1]. Models can agree and be wrong, so agreement needs skill too."""
    observed = np.bincount(validation.labels, validation.loss_weights) / len(validation.labels)
    return np.maximum(0, 1 - mean_losses / (0.6 * (1 - observed @ observed) + 1e-9))
