"""Greedy facility location: a few rows that represent many.

A row's coverage is its Gaussian similarity to the nearest labeled or selected row. Each selection
adds the most weighted coverage, and so lies in a dense region away from the earlier ones.
"""

from collections.abc import Iterator

import numpy as np

from tuner.preprocessing.dataset import compute_squared_distances

_MAX_LABELED_ROWS = 4000


def select_representatives(
    rows: np.ndarray, weights: np.ndarray, labeled_rows: np.ndarray, neighbor_count: int
) -> Iterator[int]:
    """Yield indices into `rows`. The bandwidth is the median distance to that many neighbors."""
    distances = compute_squared_distances(rows, rows)
    rank = min(neighbor_count, len(rows) - 1)
    bandwidth = np.median(np.partition(distances, rank, axis=1)[:, rank]) + 1e-9
    similarities = np.exp(-distances / bandwidth)
    labeled_distances = compute_squared_distances(rows, labeled_rows[-_MAX_LABELED_ROWS:])
    coverage = np.exp(-labeled_distances.min(axis=1, initial=np.inf) / bandwidth)
    gains = weights @ np.maximum(similarities - coverage[:, None], 0)
    for _ in rows:
        best = int(gains.argmax())
        yield best
        improved = np.flatnonzero(similarities[best] > coverage)
        before, after = coverage[improved, None], similarities[best, improved, None]
        gains -= weights[improved] @ (similarities[improved].clip(before, after) - before)
        coverage[improved], gains[best] = similarities[best, improved], -np.inf
