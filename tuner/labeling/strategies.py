"""Query strategies: which rows to label next."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from tuner.labeling.coverage import select_representatives
from tuner.preprocessing.dataset import EncodedDataset, hash_rows

RANDOM, TYPICAL, UNCERTAIN = "random", "typical", "uncertain"
MAX_QUERIES = 2000
# The expected score uses only randomly sampled labels, and a cold start has none yet.
_RANDOM_FRACTION, _COLD_START_RANDOM_FRACTION = 0.2, 0.4
_CANDIDATE_COUNT, _COLD_START_CANDIDATE_COUNT = 800, 2000
_BANDWIDTH_NEIGHBOR_COUNT = 16
_PROBABILITY_FEATURE_WEIGHT = 1.5


class Query(NamedTuple):
    row_index: int
    reason: str


def select_queries(
    dataset: EncodedDataset,
    probabilities: np.ndarray | None,
    count: int,
    strategy: str,
    rng: np.random.Generator,
    is_excluded: np.ndarray | None = None,
) -> list[Query]:
    """Select up to `count` distinct rows, none equal to a labeled or excluded row.

    Without a model's `probabilities`, every strategy except `random` behaves like `auto`.
    """
    is_labeled = dataset.labels >= 0
    is_excluded = is_labeled if is_excluded is None else is_labeled | is_excluded
    rows = _shuffle_distinct_rows(dataset.matrix, is_excluded, rng)
    # The random rows are drawn first: what the other queries leave would be biased to easy rows.
    random_count = _sample_random_count(count, strategy, probabilities is None, rng)
    queries = [Query(int(row), RANDOM) for row in rows[:random_count]]
    covered = np.append(dataset.labeled_indices, rows[:random_count])
    rows, count = rows[random_count:], count - random_count
    if not count or not len(rows):
        return queries
    features = dataset.compute_view("standard").rows
    if probabilities is None:
        rows = rows[: max(_COLD_START_CANDIDATE_COUNT, 2 * count)]
        neighbor_count = max(1, len(rows) // (2 * (len(covered) + count)))
        weights = np.ones(len(rows), np.float32)
        order = select_representatives(features[rows], weights, features[covered], neighbor_count)
        return queries + [Query(int(rows[index]), TYPICAL) for index in islice(order, count)]
    uncertainties = _compute_uncertainties(probabilities, strategy)
    rows = rows[np.argsort(-uncertainties[rows], kind="stable")][: max(_CANDIDATE_COUNT, 2 * count)]
    order = iter(range(len(rows)))
    if strategy == "auto":
        # Rows are similar if both their features and their predicted probabilities are.
        scale = _PROBABILITY_FEATURE_WEIGHT * (np.sqrt((features**2).sum(axis=1).mean()) or 1)
        features = np.column_stack([features, scale * np.sqrt(probabilities)]).astype(np.float32)
        order = select_representatives(
            features[rows], uncertainties[rows] ** 2, features[covered], _BANDWIDTH_NEIGHBOR_COUNT
        )
    return queries + [Query(int(rows[index]), UNCERTAIN) for index in islice(order, count)]


def _shuffle_distinct_rows(
    matrix: np.ndarray, is_excluded: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return one index per distinct row. A row with many duplicates tends to come early."""
    order = np.append(np.flatnonzero(is_excluded), rng.permutation(np.flatnonzero(~is_excluded)))
    first_indices: dict[int, int] = {}
    for row, row_hash in zip(order, hash_rows(matrix[order]), strict=True):
        first_indices.setdefault(row_hash, row)
    rows = np.array(list(first_indices.values()), np.int64)
    return rows[~is_excluded[rows]]


def _sample_random_count(
    count: int, strategy: str, is_cold_start: bool, rng: np.random.Generator
) -> int:
    fraction = {"random": 1, "auto": _RANDOM_FRACTION}.get(strategy, 0)
    fraction = max(fraction, _COLD_START_RANDOM_FRACTION * is_cold_start)
    # Stochastic rounding keeps the fraction unbiased when `count` is 1 or 2.
    return int(count * fraction + rng.random())


def _compute_uncertainties(probabilities: np.ndarray, strategy: str) -> np.ndarray:
    second, best = np.sort(probabilities, axis=1)[:, -2:].T.astype(np.float32)
    return 1 - best if strategy == "least-confidence" else 1 - (best - second)
