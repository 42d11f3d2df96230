"""Gradient boosting of oblivious trees, which apply one split to all nodes of a level.

Such a tree is a lookup table, so NumPy, ONNX and PyTorch evaluate it without traversal.
"""

from typing import NamedTuple

import numpy as np

from tuner.compiled import compile_internal_function, compile_kernel
from tuner.hyperparameters import Params
from tuner.learners.fitted_model import FittedModel, softmax
from tuner.learners.protocol import UNLABELED, FitContext, FoldData
from tuner.learners.splitmix import sample_integer
from tuner.learners.weighted import TrainingSet, WeightedLearner
from tuner.preprocessing.operations import make_operation

_BASE_TREE_COUNT = 48
_MAX_TREE_VALUES = 2048  # Limits the depth when there are many classes.
_ROW_FRACTION = 0.8
_SHRINKAGE = 3.0  # The weight, in rows, of a node's value in those of its children.
_MIN_SPLIT_GAP = 1e-4  # Closer values may differ only by rounding.


class _TreeState(NamedTuple):
    """The last column of `residuals` and `sums` holds the row weights and their sum per node."""

    columns: np.ndarray
    residuals: np.ndarray
    nodes: np.ndarray
    sums: np.ndarray
    rng_state: np.ndarray


def fit_boosted_trees(
    params: Params, training_set: TrainingSet, fold: FoldData, context: FitContext
) -> FittedModel:
    """Candidate features are sampled in proportion to their standard deviation, which carries the
    column weights. Leaves are shrunk towards their parents."""
    rows, targets, weights = training_set
    (row_count, class_count), rng = targets.shape, context.rng
    # Counting the held-out rows too gives every fold the same array shapes.
    label_count = np.count_nonzero(fold.labels != UNLABELED)
    tree_count = int(_BASE_TREE_COUNT * np.clip(label_count / 100, 1, 9) ** 0.5)
    depth = min(params["tree_depth"], max(1, int(np.log2(_MAX_TREE_VALUES / class_count))))
    candidate_count = int(params["split_candidates"] * max(1, rows.shape[1] / 25) ** 0.5)
    deviations = np.sqrt(fold.view.compute_variances()) + 1e-9
    shape = (tree_count, depth, candidate_count)
    candidates = rng.choice(len(deviations), shape, p=deviations / deviations.sum())
    state = _TreeState(
        columns=rows.T.copy(),
        residuals=np.zeros((row_count, class_count + 1), np.float32),
        nodes=np.zeros(row_count, np.int64),
        sums=np.zeros((2**depth, class_count + 1), np.float32),
        rng_state=rng.integers(2**63, size=1, dtype=np.uint64),
    )
    splits = np.zeros((tree_count, depth, 2), np.float32)
    leaves = np.zeros((tree_count, 2**depth, class_count), np.float32)
    intercept = np.log(weights @ targets + 0.5)
    logits = np.tile(intercept.astype(np.float32), (row_count, 1))
    for tree in range(tree_count):
        if context.stop_flag[0]:
            break
        state.residuals[:, -1] = weights * (rng.random(row_count) < _ROW_FRACTION)
        state.residuals[:, :-1] = (targets - softmax(logits)) * state.residuals[:, -1:]
        _grow_tree(state, candidates[tree], splits[tree], leaves[tree])
        leaves[tree] *= params["boosting_rate"]
        logits += leaves[tree, state.nodes]
    leaves[0] += intercept
    return FittedModel((make_operation("trees", splits, leaves),))


@compile_internal_function
def _sample_threshold(column: np.ndarray, rng_state: np.ndarray) -> float:
    """Return a value between those of two random rows that differ, if there are any."""
    first = column[sample_integer(rng_state, len(column))]
    start = sample_integer(rng_state, len(column))
    for offset in range(len(column)):
        second = column[start - offset]
        if abs(second - first) > _MIN_SPLIT_GAP:
            # 0.382 keeps the threshold off the other values of an evenly spaced feature.
            return first + (second - first) * (sample_integer(rng_state, 64) + 0.382) / 64
    return first + 1.0


@compile_internal_function
def _score_split(state: _TreeState, node_count: int, feature: int, threshold: float) -> float:
    """Fill `state.sums` for the `node_count` children, and return the split's gain."""
    sums, column, width = state.sums, state.columns[feature], state.sums.shape[1]
    for node in range(node_count):
        for k in range(width):
            sums[node, k] = 0
    for row in range(len(column)):
        node = 2 * state.nodes[row] + (column[row] > threshold)
        for k in range(width):
            sums[node, k] += state.residuals[row, k]
    gain = 0.0
    for node in range(node_count):
        for k in range(width - 1):
            gain += sums[node, k] * sums[node, k] / (sums[node, width - 1] + _SHRINKAGE)
    return gain


@compile_kernel
def _grow_tree(
    state: _TreeState, candidates: np.ndarray, splits: np.ndarray, leaves: np.ndarray
) -> None:
    """Fill `splits` and the zeroed `leaves`, and set `state.nodes` to each row's leaf."""
    nodes, sums = state.nodes, state.sums
    for row in range(len(nodes)):
        nodes[row] = 0
    for level in range(len(splits)):
        best_gain, node_count = -1.0, 2 << level
        for feature in candidates[level]:
            threshold = np.float32(_sample_threshold(state.columns[feature], state.rng_state))
            gain = _score_split(state, node_count, feature, threshold)
            if gain > best_gain:
                best_gain, splits[level, 0], splits[level, 1] = gain, feature, threshold
        feature, threshold = np.int64(splits[level, 0]), splits[level, 1]
        _score_split(state, node_count, feature, threshold)
        for row in range(len(nodes)):
            nodes[row] = 2 * nodes[row] + (state.columns[feature, row] > threshold)
        # In descending order, no child overwrites a parent that is still needed.
        for node in range(node_count - 1, -1, -1):
            for k in range(leaves.shape[1]):
                total = sums[node, k] + _SHRINKAGE * leaves[node // 2, k]
                leaves[node, k] = total / (sums[node, -1] + _SHRINKAGE)


BOOSTED_TREES = WeightedLearner(
    fit_boosted_trees, {"tree_depth": 4, "split_candidates": 8, "boosting_rate": 0.4}
)
