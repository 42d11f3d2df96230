"""The Brier score, and the temperature that minimizes it."""

from typing import NamedTuple

import numpy as np

from tuner.learners.fitted_model import softmax

_TEMPERATURES = np.geomspace(0.3, 8, 16, dtype=np.float32)
# A temperature fitted to 50 labels is noisy, so its logarithm has a Gaussian prior. Single models
# tend to be overconfident, and their average underconfident.
MODEL_TEMPERATURE, ENSEMBLE_TEMPERATURE = 1.35, 0.85
_PRIOR_STRENGTH = 3.0


class Calibration(NamedTuple):
    temperature: float
    offsets: np.ndarray

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(softmax(logits / self.temperature + self.offsets))


def compute_brier_scores(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return each row's Brier score. Leading axes of `probabilities` are preserved."""
    true_class = probabilities[..., np.arange(len(labels)), labels]
    return np.einsum("...k,...k->...", probabilities, probabilities) - 2 * true_class + 1


def reweight_probabilities(probabilities: np.ndarray, class_weights: np.ndarray) -> np.ndarray:
    weighted = probabilities * class_weights.astype(np.float32)
    return weighted / weighted.sum(axis=-1, keepdims=True)


class TemperatureScaler(NamedTuple):
    """Scales the logits' deviation from the log `prior`, so a high temperature predicts the prior.

    The loss is the Brier score of the probabilities as reweighted by `decision_weights`.
    """

    prior: np.ndarray
    decision_weights: np.ndarray
    prior_temperature: float

    def compute_losses(self, logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the loss of each candidate temperature (first axis) on each row."""
        deviations = (logits - np.log(self.prior)).astype(np.float32)
        offsets = np.log(self.prior * self.decision_weights, dtype=np.float32)
        # Chunks bound the memory for many rows and classes.
        chunks = np.array_split(_TEMPERATURES, min(len(_TEMPERATURES), 1 + logits.size // 200_000))
        scaled = (softmax(deviations / chunk[:, None, None] + offsets) for chunk in chunks)
        return np.vstack([compute_brier_scores(probabilities, labels) for probabilities in scaled])

    def select_calibration(self, losses: np.ndarray, row_weights: np.ndarray) -> Calibration:
        penalties = _PRIOR_STRENGTH * np.log(_TEMPERATURES / self.prior_temperature) ** 2
        temperature = float(_TEMPERATURES[(losses @ row_weights + penalties).argmin()])
        return Calibration(temperature, (1 - 1 / temperature) * np.log(self.prior, dtype="f"))

    def fit(self, logits: np.ndarray, labels: np.ndarray, row_weights: np.ndarray) -> Calibration:
        return self.select_calibration(self.compute_losses(logits, labels), row_weights)
