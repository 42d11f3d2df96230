"""Label-free selection and weighting of source columns, from their mutual dependence."""

from typing import NamedTuple

import numpy as np

_MAX_COLUMN_VARIANCE = 2.0  # A standardized number has variance 1, and a category at most 2.
_MAX_INDEPENDENT_RANK = 10
_MAX_REFERENCE_FEATURES = 1000


class ColumnStatistics(NamedTuple):
    """For each source column: the total variance and the rank of its features, and whether they
    are significantly correlated with those of any other column."""

    variances: np.ndarray
    ranks: np.ndarray
    is_dependent: np.ndarray

    def compute_weights(self, column_set: str) -> np.ndarray:
        """Return the factor for each column's features, which is 0 for an excluded column.

        Columns that predict the same label depend on each other through it. So `compact` excludes
        the independent columns of high rank (names, codes), and `dependent` all independent ones.
        """
        is_included = self.is_dependent | (self.ranks <= _MAX_INDEPENDENT_RANK)
        if column_set == "dependent" and self.is_dependent.any():
            is_included = self.is_dependent
        if not self.ranks[is_included].any():
            return np.ones(len(self.ranks))
        return (is_included | (self.ranks == 0)) / np.sqrt(
            np.maximum(self.variances / _MAX_COLUMN_VARIANCE, 1)
        )


def compute_column_statistics(rows: np.ndarray, source_indices: np.ndarray) -> ColumnStatistics:
    """`rows` are standardized. `source_indices` is sorted and has an entry for each feature."""
    rows = rows - rows.mean(axis=0)
    blocks = np.split(rows, np.flatnonzero(np.diff(source_indices)) + 1, axis=1)
    bases = [_orthonormalize(block) for block in blocks]
    ranks = np.array([basis.shape[1] for basis in bases])
    is_dependent, varying = np.zeros(len(ranks), bool), np.flatnonzero(ranks)
    if len(varying) > 1:
        # The cost is quadratic, so a wide table is compared with a sample of its columns.
        references = varying[:: -(-ranks.sum() // _MAX_REFERENCE_FEATURES)]
        left, right = (np.hstack([bases[i] for i in side]) for side in (varying, references))
        # Pillai's trace. Times the row count, it is chi-squared for two independent columns.
        traces = (left.T @ right) ** 2
        for axis, side in enumerate((varying, references)):
            traces = np.add.reduceat(traces, np.cumsum(ranks[side]) - ranks[side], axis)
        freedom = np.outer(ranks[varying], ranks[references])
        is_significant = len(rows) * traces > freedom + 4 * np.sqrt(2 * freedom) + 8
        is_dependent[varying] = (is_significant & (varying[:, None] != references)).any(axis=1)
    return ColumnStatistics(np.bincount(source_indices, rows.var(axis=0)), ranks, is_dependent)


def _orthonormalize(block: np.ndarray) -> np.ndarray:
    eigenvalues, axes = np.linalg.eigh((block.T @ block).astype(float))
    is_kept = eigenvalues > 1e-5 * max(eigenvalues[-1], 1e-3)
    return block @ (axes[:, is_kept] / np.sqrt(eigenvalues[is_kept])).astype(np.float32)
