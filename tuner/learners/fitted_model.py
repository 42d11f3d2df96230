"""A fitted model as a sequence of operations, the form in which it is stored and exported."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tuner.preprocessing.operations import Operation, apply_operations, make_operation

_MAX_SHORT_AXIS = 64


class FittedModel(NamedTuple):
    """Maps scaled rows to logits. After `stack_models`, the logits have a leading fold axis."""

    operations: tuple[Operation, ...]

    def compute_logits(self, inputs: np.ndarray) -> np.ndarray:
        return apply_operations(self.operations, inputs)

    def predict_proba(self, inputs: np.ndarray) -> np.ndarray:
        return softmax(self.compute_logits(inputs))

    def prepend_projection(self, projection: np.ndarray) -> FittedModel:
        """Return the model that maps `inputs` as this one maps `inputs @ projection`."""
        (kind, arrays), *rest = self.operations
        if kind != "dense":
            return FittedModel((make_operation("project", projection), *self.operations))
        return FittedModel((Operation(kind, (projection @ arrays[0], arrays[1])), *rest))

    def rescale_logits(self, temperature: float, offsets: np.ndarray) -> FittedModel:
        """Return the model whose logits are `logits / temperature + offsets`."""
        *rest, (kind, arrays) = self.operations
        if kind != "dense":
            scales = np.full(len(offsets), 1 / temperature)
            return FittedModel((*self.operations, make_operation("affine", scales, offsets)))
        weight, bias = arrays[0] / temperature, arrays[1] / temperature + offsets
        return FittedModel((*rest, Operation(kind, (weight, bias))))


def stack_models(models: Sequence[FittedModel]) -> FittedModel:
    """Combine models with equal operation kinds and array shapes into one batched model."""
    operations = []
    for step in zip(*(model.operations for model in models), strict=True):
        arguments = zip(*(operation.arrays for operation in step), strict=True)
        stacked = (np.stack([np.atleast_2d(array) for array in arrays]) for arrays in arguments)
        operations.append(Operation(step[0].kind, tuple(stacked)))
    return FittedModel(tuple(operations))


def softmax(logits: np.ndarray) -> np.ndarray:
    """Normalize along the last axis."""
    # NumPy reduces slowly along a short last axis, so such a class axis is moved to the front.
    axis = 0 if logits.shape[-1] <= _MAX_SHORT_AXIS else -1
    exponentials = logits.swapaxes(axis, -1).copy()
    exponentials -= exponentials.max(axis, keepdims=True)
    np.exp(exponentials, out=exponentials)
    exponentials /= exponentials.sum(axis, keepdims=True)
    return exponentials.swapaxes(axis, -1)
