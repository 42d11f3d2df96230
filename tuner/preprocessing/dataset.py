"""The encoded rows that a round tunes on, and their scaled views."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from tuner.cache import ThreadSafeCache
from tuner.hyperparameters import COLUMN_SETS
from tuner.preprocessing.column_sets import compute_column_statistics
from tuner.preprocessing.layout import FeatureLayout
from tuner.preprocessing.operations import Operation, apply_operations
from tuner.preprocessing.scalers import Scaler, fit_scaler, standardize_sample

if TYPE_CHECKING:
    from tuner.preprocessing.neighbors import Neighbors

MIN_UNLABELED_SAMPLE_SIZE, MAX_UNLABELED_SAMPLE_SIZE = 20_000, 36_000
MAX_LABELED_SAMPLE_SIZE = 20_000


def sample_tuning_rows(labels: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return sorted row indices. More labels make longer fits, which use more unlabeled rows."""
    rng = np.random.default_rng(seed)
    labeled = rng.permutation(np.flatnonzero(labels >= 0))
    unlabeled = rng.permutation(np.flatnonzero(labels < 0))
    _, first_of_class = np.unique(labels[labeled], return_index=True)
    count = np.clip(12 * len(labeled), MIN_UNLABELED_SAMPLE_SIZE, MAX_UNLABELED_SAMPLE_SIZE)
    parts = (labeled[first_of_class], labeled[:MAX_LABELED_SAMPLE_SIZE], unlabeled[:count])
    return np.unique(np.concatenate(parts))


def hash_rows(matrix: np.ndarray) -> list[int]:
    """Return a per-process hash of each row. Adding 0.0 normalizes -0.0."""
    return [hash((row + 0.0).tobytes()) for row in matrix]


def compute_squared_distances(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    squared_norms = (rows**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
    return np.maximum(squared_norms - 2 * rows @ others.T, 0)


@dataclass(frozen=True, eq=False)
class FeatureView:
    """Scaled rows. Features with equal `feature_groups`, such as one-hots, are swapped together.

    `source_indices` holds each feature's source column, or is None if the features mix columns.
    """

    rows: np.ndarray
    feature_groups: np.ndarray
    cache: ThreadSafeCache = field(default_factory=ThreadSafeCache)
    source_indices: np.ndarray | None = None

    def compute_neighbors(self) -> Neighbors:
        from tuner.preprocessing.neighbors import find_nearest_neighbors  # Imports Numba.

        return self.cache.get_or_compute("neighbors", lambda: find_nearest_neighbors(self.rows))

    def compute_variances(self) -> np.ndarray:
        return self.cache.get_or_compute("variances", lambda: self.rows.var(axis=0, dtype=float))

    def compute_gram_matrix(self) -> np.ndarray:
        return self.cache.get_or_compute("gram", lambda: self.rows.T.astype(float) @ self.rows)


class EncodedDataset:
    """Encoded rows and their class indices, with -1 for unlabeled rows.

    `is_random_sample` is false for rows that a query strategy selected for labeling. Rows with
    equal `groups` stay in one fold. `sample_weights` scale the labeled rows' losses.
    """

    def __init__(
        self,
        matrix: np.ndarray,
        layout: FeatureLayout,
        labels: np.ndarray,
        class_count: int,
        is_random_sample: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        sample_weights: np.ndarray | None = None,
    ) -> None:
        self.matrix = np.ascontiguousarray(matrix, np.float32)
        self.layout = layout
        self.labels = np.array(labels, np.int64)
        self.class_count = class_count
        self.is_random_sample = np.asarray(
            np.ones(len(labels)) if is_random_sample is None else is_random_sample, bool
        )
        self.groups = np.asarray(np.arange(len(labels)) if groups is None else groups, np.int64)
        self.sample_weights = np.asarray(
            np.ones(len(labels)) if sample_weights is None else sample_weights, float
        )
        self._cache = ThreadSafeCache()

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def labeled_indices(self) -> np.ndarray:
        return np.flatnonzero(self.labels >= 0)

    @cached_property
    def unlabeled_indices(self) -> np.ndarray:
        return np.flatnonzero(self.labels < 0)

    def resolve_scaler_name(self, scaling: str, column_set: str) -> str:
        """Return `scaling`, or `{scaling}-{column_set}`. Equivalent column sets share one name."""
        if column_set == "all":
            return scaling
        weights = self._compute_column_weights(column_set)
        first = next(n for n in COLUMN_SETS if (self._compute_column_weights(n) == weights).all())
        return scaling if first == "all" else f"{scaling}-{first}"

    def fit_scaler(self, scaler_name: str) -> tuple[Operation, ...]:
        """Memoized."""
        return self._fit_scaler(scaler_name).operations

    def compute_view(self, scaler_name: str) -> FeatureView:
        """Memoized."""

        def build_view() -> FeatureView:
            operations, groups, sources = self._fit_scaler(scaler_name)
            rows = apply_operations(operations, self.matrix)
            return FeatureView(rows, groups, source_indices=sources)

        return self._cache.get_or_compute(("view", scaler_name), build_view)

    def _fit_scaler(self, scaler_name: str) -> Scaler:
        scaling, _, column_set = scaler_name.partition("-")
        weights = self._compute_column_weights(column_set or "all")
        return self._cache.get_or_compute(
            ("scaler", scaler_name), lambda: fit_scaler(scaling, self.matrix, self.layout, weights)
        )

    def _compute_column_weights(self, column_set: str) -> np.ndarray:
        sources = self.layout.source_indices
        if column_set == "all":
            return np.ones(sources.max() + 1)
        statistics = self._cache.get_or_compute(
            "statistics",
            lambda: compute_column_statistics(
                standardize_sample(self.matrix, self.layout), sources
            ),
        )
        return statistics.compute_weights(column_set)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {
            "matrix": self.matrix,
            "labels": self.labels,
            "fair": self.is_random_sample,
            "groups": self.groups,
            "weights": self.sample_weights,
            "kinds": self.layout.kinds,
            "sources": self.layout.source_indices,
            "centre": self.layout.centers,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], class_count: int) -> Self:
        layout = FeatureLayout(arrays["kinds"], arrays["sources"], arrays["centre"])
        optional = (arrays[key] for key in ("fair", "groups", "weights"))
        return cls(arrays["matrix"], layout, arrays["labels"], class_count, *optional)
