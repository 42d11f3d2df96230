"""Diagnostics from the out-of-fold predictions for the labeled rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tuner.model.ensemble import Ensemble
from tuner.preprocessing.dataset import EncodedDataset
from tuner.validation.splits import compute_group_ids, find_validated_rows
from tuner.validation.trial import TrialRecord

_MAX_BIN_COUNT = 5
_SUSPECT_MIN_ODDS, _SUSPECT_MIN_CONFIDENCE = 8, 0.6


class CalibrationBin(NamedTuple):
    confidence: float
    accuracy: float
    row_count: int


class SuspectLabel(NamedTuple):
    """`row_index` is an index into the encoded dataset."""

    row_index: int
    label: int
    prediction: int
    confidence: float


class HeldOutDiagnostics(NamedTuple):
    """`queried_count` is the number of held-out rows that were not labeled at random."""

    confusion: np.ndarray
    calibration: list[CalibrationBin]
    suspects: list[SuspectLabel]
    queried_count: int

    @property
    def ranked_confusions(self) -> list[list[int]]:
        """The (label, prediction) of each nonzero off-diagonal cell, most frequent first."""
        errors = self.confusion - np.diag(self.confusion.diagonal())
        return np.argwhere(errors)[np.argsort(-errors[errors > 0], kind="stable")].tolist()


def diagnose_held_out(
    dataset: EncodedDataset, ensemble: Ensemble, trials: Sequence[TrialRecord]
) -> HeldOutDiagnostics:
    rows = dataset.labeled_indices
    is_held_out = find_validated_rows(compute_group_ids(dataset, rows), dataset.labels[rows])
    # Rows that were imputed to the `rest` class follow the labeled ones.
    probabilities = predict_out_of_fold(ensemble, trials)[: len(rows)][is_held_out]
    rows = rows[is_held_out]
    labels, predicted = dataset.labels[rows], ensemble.decide_classes(probabilities)
    return HeldOutDiagnostics(
        compute_confusion_matrix(labels, predicted, dataset.class_count),
        compute_calibration_bins(labels, probabilities),
        find_suspect_labels(labels, probabilities, rows),
        int((~dataset.is_random_sample[rows]).sum()),
    )


def predict_out_of_fold(ensemble: Ensemble, trials: Sequence[TrialRecord]) -> np.ndarray:
    """Return each labeled row's probabilities from the fold models that did not train on it."""
    terms = [m.weight * trials[m.trial_number].validation_probabilities for m in ensemble.members]
    return ensemble.calibrate_mean(np.sum(terms, axis=0))


def compute_confusion_matrix(labels: np.ndarray, predicted: np.ndarray, size: int) -> np.ndarray:
    """Rows are labels, and columns are predictions."""
    counts = np.zeros((size, size), np.int64)
    np.add.at(counts, (labels, predicted), 1)
    return counts


def compute_calibration_bins(labels: np.ndarray, probabilities: np.ndarray) -> list[CalibrationBin]:
    """Return bins of equal size, in order of confidence."""
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.array_split(np.argsort(confidence), np.clip(len(labels) // 10, 1, _MAX_BIN_COUNT))
    return [
        CalibrationBin(float(confidence[rows].mean()), float(is_correct[rows].mean()), len(rows))
        for rows in bins
        if len(rows)
    ]


def find_suspect_labels(
    labels: np.ndarray, probabilities: np.ndarray, row_indices: np.ndarray
) -> list[SuspectLabel]:
    """Return the rows confidently assigned to another class, most confident first.

    A class with fewer than three rows is exempt: holding one out leaves too few to train on.
    """
    given, top = probabilities[np.arange(len(labels)), labels], probabilities.max(axis=1)
    is_suspect = (top >= _SUSPECT_MIN_CONFIDENCE) & (top >= _SUSPECT_MIN_ODDS * given)
    is_suspect &= np.bincount(labels)[labels] >= 3
    predicted = probabilities.argmax(axis=1)
    return [
        SuspectLabel(int(row_indices[i]), int(labels[i]), int(predicted[i]), float(top[i]))
        for i in np.argsort(-top, kind="stable")
        if is_suspect[i]
    ]
