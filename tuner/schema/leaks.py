"""Detection of columns that reveal the label on labeled rows, and would not on new rows."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from tuner.schema.cells import BOOLEAN_VALUES, factorize_levels, sample_indices, split_words
from tuner.schema.labels import UNLABELED, LabelEncoder

_ONLY_LABELED = "filled in almost only on labeled rows"
_DEFAULT_ON_UNLABELED = "changed from one default only on labeled rows"
_COPY = "a copy of the label"
LEAK_REASONS = (_ONLY_LABELED, _DEFAULT_ON_UNLABELED, _COPY)
_SAMPLE_SIZE = 3000
_MIN_UNLABELED_COUNT = 30
_MAX_P_VALUE = 1e-4
_PREDICTION_COLUMN = re.compile(r"(?:prediction|confidence|probability_.+?)(?: \(\d+\))?")


class LeakDetector:
    """Examines the sample `rows`: first the labeled ones, then the unlabeled ones."""

    def __init__(self, labels: np.ndarray, label: str | None, classes: Sequence[str]) -> None:
        self._is_unlabeled = labels == UNLABELED
        groups = np.flatnonzero(~self._is_unlabeled), np.flatnonzero(self._is_unlabeled)
        labeled, unlabeled = (rows[sample_indices(len(rows), _SAMPLE_SIZE)] for rows in groups)
        self.rows, self._labels = np.append(labeled, unlabeled), labels[labeled]
        self._unlabeled_per_labeled = len(groups[1]) / max(len(groups[0]), 1)
        self._label_words = {"label", "target", *split_words(label or "")} - {"column"}
        self._class_names = set(factorize_levels(pl.Series(classes, dtype=pl.String)).distinct)

    def describe_leak(self, cells: pl.Series, values: np.ndarray) -> str:
        """Return the reason to ignore `cells`, or "". `values` code its `rows`; NaN is missing."""
        labeled, unlabeled = np.split(values, [len(self._labels)])
        if len(labeled) and len(unlabeled) >= 5:
            filled, filled_rate = ~np.isnan(labeled), (~np.isnan(unlabeled)).mean()
            # A real feature can be more common on labeled rows, if unusual rows were labeled first.
            max_rate = filled.mean() / np.clip(2 * self._unlabeled_per_labeled, 8, 60)
            if filled_rate <= max_rate and (filled.sum() >= 5 or filled_rate == 0):
                return _ONLY_LABELED
        if len(unlabeled) >= _MIN_UNLABELED_COUNT and (unlabeled == unlabeled[0]).all():
            # The probability that all rows with another value are labeled by chance.
            count = (labeled != unlabeled[0]).sum() - np.isnan(labeled).sum()
            p_value = (1 + self._unlabeled_per_labeled) ** -float(count)
            is_significant = count >= 5 and p_value < _MAX_P_VALUE
            if is_significant and cells.filter(self._is_unlabeled).n_unique() == 1:
                return _DEFAULT_ON_UNLABELED
        return _COPY if self._is_copy(cells, labeled, unlabeled) else ""

    def _is_copy(self, cells: pl.Series, labeled: np.ndarray, unlabeled: np.ndarray) -> bool:
        class_count = len(self._class_names)
        if class_count < 2 or len(labeled) < max(20, 3 * class_count) or (labeled % 1).any():
            return False
        pair_count = len(np.unique(labeled + 1j * self._labels))
        if not len(np.unique(labeled)) == class_count == pair_count:
            return False
        # A perfect predictor that unlabeled rows have too is a feature, unless it names the label.
        levels = set(factorize_levels(cells[self.rows[: len(labeled)]]).distinct)
        has_class_names = levels == self._class_names and not levels <= BOOLEAN_VALUES.keys()
        has_label_name = not self._label_words.isdisjoint(split_words(cells.name))
        return bool(np.isnan(unlabeled).all()) or has_class_names or has_label_name


def find_prediction_columns(cells: pl.DataFrame, encoder: LabelEncoder) -> set[str]:
    """The columns that `tune predict` adds leak the labels that its model was trained on."""
    if not {"prediction", "confidence"} <= set(cells.columns):
        return set()
    is_class = np.isin(encoder.encode(cells["prediction"].head(1000)), range(len(encoder.names)))
    return set(filter(_PREDICTION_COLUMN.fullmatch, cells.columns if is_class.mean() > 0.9 else ()))
