"""The array operations of which scalers and fitted models consist.

NumPy executes them here, and each exporter translates every kind in `OPERATION_FUNCTIONS`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

_MAX_GATHERED_VALUES = 1 << 18


class Operation(NamedTuple):
    """A key of `OPERATION_FUNCTIONS`, and the (at most two) arrays passed after the inputs."""

    kind: str
    arrays: tuple[np.ndarray, ...]


def _apply_dense(inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    outputs = inputs @ weight
    outputs += bias
    return outputs


def _apply_trees(inputs: np.ndarray, splits: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """Sum the outputs of oblivious trees. Both arrays may have a leading fold axis.

    `splits[tree, level]` is a feature index and a threshold. The comparisons `feature > threshold`
    are the binary digits, most significant first, of an index into `leaves[tree]`.
    """
    if splits.ndim == 4:
        fold_inputs = np.broadcast_to(inputs, (len(splits), *inputs.shape[-2:]))
        return np.stack(list(map(_apply_trees, fold_inputs, splits, leaves, strict=True)))
    (tree_count, leaf_count, class_count), columns = leaves.shape, inputs.T.copy()
    digits = columns[splits[..., 0].astype(np.intp)] > splits[..., 1:]
    digit_values = (leaf_count >> np.arange(1, splits.shape[1] + 1)).astype(np.uint8)
    indices = np.einsum("tlr,l->tr", digits.view(np.uint8), digit_values)
    indices = indices + leaf_count * np.arange(tree_count)[:, None]
    step = max(1, _MAX_GATHERED_VALUES // max(1, len(inputs) * class_count))
    outputs, table = (
        np.zeros((len(inputs), class_count), np.float32),
        leaves.reshape(-1, class_count),
    )
    for start in range(0, tree_count, step):
        outputs += table.take(indices[start : start + step], axis=0).sum(axis=0)
    return outputs


OPERATION_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "affine": lambda inputs, scale, shift: inputs * scale + shift,
    "clip": lambda inputs, low, high: np.minimum(np.maximum(inputs, low), high),
    "asinh": np.arcsinh,
    "project": np.matmul,
    "dense": _apply_dense,
    "trees": _apply_trees,
    # Activations work in place, so they must follow an operation that allocates its output.
    "relu": lambda inputs: np.maximum(inputs, 0, out=inputs),
    "tanh": lambda inputs: np.tanh(inputs, out=inputs),
}


def make_operation(kind: str, *arrays: np.ndarray) -> Operation:
    return Operation(kind, tuple(np.ascontiguousarray(array, np.float32) for array in arrays))


def apply_operations(operations: Iterable[Operation], inputs: np.ndarray) -> np.ndarray:
    for kind, arrays in operations:
        inputs = OPERATION_FUNCTIONS[kind](inputs, *arrays)
    return inputs


def serialize_operations(
    operations: Sequence[Operation], prefix: str = ""
) -> tuple[list[str], dict[str, np.ndarray]]:
    """Return the kinds, and the arrays under the keys `{prefix}{step}.{argument index}`."""
    arrays = {
        f"{prefix}{step}.{index}": array
        for step, operation in enumerate(operations)
        for index, array in enumerate(operation.arrays)
    }
    return [operation.kind for operation in operations], arrays


def deserialize_operations(
    kinds: Sequence[str], arrays: Mapping[str, np.ndarray], prefix: str = ""
) -> tuple[Operation, ...]:
    def get_arguments(step: int) -> tuple[np.ndarray, ...]:
        keys = (f"{prefix}{step}.{index}" for index in range(2))
        return tuple(arrays[key] for key in keys if key in arrays)

    return tuple(Operation(kind, get_arguments(step)) for step, kind in enumerate(kinds))
