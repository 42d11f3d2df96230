"""Extremely randomized trees that predict all rows while they grow, so that none is stored."""

from typing import NamedTuple

import numpy as np

from tuner.compiled import compile_internal_function, compile_kernel
from tuner.learners.splitmix import sample_integer

_TREE_COUNT = 40
_MAX_TRAINING_ROWS = 2000


class _ForestState(NamedTuple):
    """`class_counts` has one row for the node and one for its left child.

    Each row of `stack` is a node: a range of `training_rows` and a range of `query_rows`.
    """

    columns: np.ndarray
    labels: np.ndarray
    training_rows: np.ndarray
    query_rows: np.ndarray
    feature_order: np.ndarray
    max_features: int
    rng_state: np.ndarray
    class_counts: np.ndarray
    stack: np.ndarray
    votes: np.ndarray


def predict_with_extra_trees(
    columns: np.ndarray, labels: np.ndarray, class_count: int
) -> np.ndarray:
    """Fit on `labels >= 0`, and return probabilities for all rows. `columns` is the transpose."""
    labeled = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))[:_MAX_TRAINING_ROWS]
    state = _ForestState(
        columns=columns,
        labels=labels,
        training_rows=labeled.astype(np.uint32),
        query_rows=np.arange(len(labels), dtype=np.uint32),
        feature_order=np.arange(len(columns)),
        max_features=int(np.ceil(np.sqrt(len(columns)) * np.clip(len(labeled) / 100, 1, 3))),
        rng_state=np.zeros(1, np.uint64),
        class_counts=np.zeros((2, class_count)),
        stack=np.zeros((len(labeled) + 1, 4), np.int64),
        votes=np.zeros((class_count, len(labels)), np.float32),
    )
    _grow_trees(state, _TREE_COUNT)
    return state.votes.T / _TREE_COUNT


@compile_internal_function
def _partition_rows(
    rows: np.ndarray, start: int, end: int, column: np.ndarray, threshold: float
) -> int:
    for index in range(start, end):
        row = rows[index]
        rows[index], rows[start] = rows[start], row
        start += column[row] <= threshold
    return start


@compile_internal_function
def _find_best_split(state: _ForestState, start: int, end: int) -> tuple[int, float]:
    """Return the feature and threshold with the least Gini impurity; -1 if all are constant."""
    order, rows, counts = state.feature_order, state.training_rows, state.class_counts
    best_purity, best_feature, best_threshold, candidate_count = -1.0, -1, 0.0, 0
    for index in range(len(order)):
        other = index + sample_integer(state.rng_state, len(order) - index)
        order[index], order[other] = order[other], order[index]
        column = state.columns[order[index]]
        low = high = column[rows[start]]
        for i in range(start, end):
            value = column[rows[i]]
            low, high = value if value < low else low, value if value > high else high
        if low == high:
            continue
        threshold = low + (high - low) * (sample_integer(state.rng_state, 1024) / 1024)
        for k in range(counts.shape[1]):
            counts[1, k] = 0
        for i in range(start, end):
            counts[1, state.labels[rows[i]]] += column[rows[i]] <= threshold
        size, left, right = 0.0, 0.0, 0.0
        for k in range(counts.shape[1]):
            inside, outside = counts[1, k], counts[0, k] - counts[1, k]
            size, left, right = size + inside, left + inside * inside, right + outside * outside
        purity = left / size + right / (end - start - size) if size < end - start else -1.0
        if purity > best_purity:
            best_purity, best_feature, best_threshold = purity, order[index], threshold
        candidate_count += 1
        if candidate_count == state.max_features:
            break
    return best_feature, best_threshold


@compile_kernel
def _grow_trees(state: _ForestState, tree_count: int) -> None:
    stack, counts = state.stack, state.class_counts
    rows, queries = state.training_rows, state.query_rows
    for _ in range(tree_count):
        stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, len(rows), 0, len(queries)
        top = 0
        while top >= 0:
            start, end = stack[top, 0], stack[top, 1]
            query_start, query_end = stack[top, 2], stack[top, 3]
            for k in range(counts.shape[1]):
                counts[0, k] = 0
            for i in range(start, end):
                counts[0, state.labels[rows[i]]] += 1
            is_pure = counts[0, state.labels[rows[start]]] == end - start
            feature, threshold = (-1, 0.0) if is_pure else _find_best_split(state, start, end)
            if feature < 0:
                for k in range(counts.shape[1]):
                    for i in range(query_start, query_end if counts[0, k] else query_start):
                        state.votes[k, queries[i]] += counts[0, k] / (end - start)
                top -= 1
                continue
            column = state.columns[feature]
            middle = _partition_rows(rows, start, end, column, threshold)
            query_middle = _partition_rows(queries, query_start, query_end, column, threshold)
            stack[top, 1], stack[top, 3] = middle, query_middle
            top += 1
            stack[top, 0], stack[top, 1] = middle, end
            stack[top, 2], stack[top, 3] = query_middle, query_end
