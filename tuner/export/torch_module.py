"""The model as a PyTorch module. Its state dict's keys are documented in docs/models.md."""

import io
from collections import OrderedDict
from collections.abc import Callable, Iterable

import numpy as np
import torch

from tuner.model.ensemble import MIN_PROBABILITY
from tuner.model.predictor import Predictor
from tuner.preprocessing.encoders import MAX_MAGNITUDE
from tuner.preprocessing.operations import Operation


def _apply_trees(x: torch.Tensor, splits: torch.Tensor, leaves: torch.Tensor) -> torch.Tensor:
    folds, trees, levels = (torch.arange(size, device=x.device) for size in splits.shape[:3])
    columns = x.expand(len(folds), -1, -1).mT[folds[:, None, None], splits[..., 0].long()]
    indices = ((columns > splits[..., 1:]) * 2 ** levels.flip(0)[:, None]).sum(2)
    return leaves[folds[:, None, None], trees[:, None], indices].sum(1)


TORCH_FUNCTIONS: dict[str, Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "affine": lambda x, a, b: x * a + b,
    "clip": lambda x, a, b: x.clamp(a, b),
    "asinh": lambda x, a, b: x.asinh(),
    "project": lambda x, a, b: x @ a,
    "dense": lambda x, a, b: x @ a + b,
    "trees": _apply_trees,
    "relu": lambda x, a, b: x.relu(),
    "tanh": lambda x, a, b: x.tanh(),
}


class OperationModule(torch.nn.Module):
    """`a` and `b` are empty where unused, so that the state dict lists every operation."""

    a: torch.Tensor
    b: torch.Tensor

    def __init__(self, operation: Operation) -> None:
        super().__init__()
        self.kind = operation.kind
        wrap = torch.nn.Parameter if self.kind == "dense" else torch.nn.Buffer
        for name, array in zip("ab", (*operation.arrays, np.zeros(0), np.zeros(0)), strict=False):
            setattr(self, name, wrap(torch.tensor(array, dtype=torch.float32)))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return TORCH_FUNCTIONS[self.kind](inputs, self.a, self.b)


class EnsembleModule(torch.nn.Module):
    """Maps `Predictor.encode(values)` to probabilities. A missing number may be NaN."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        ensemble = predictor.ensemble
        self.members = torch.nn.ModuleList(
            _build_sequential([*ensemble.scalers[member.scaling], *member.model.operations])
            for member in ensemble.members
        )
        self.medians = _make_buffer(predictor.encoder.layout.centers, torch.float64)
        self.weights = _make_buffer([member.weight for member in ensemble.members])
        self.temperature = _make_buffer(ensemble.temperature)
        self.offsets = _make_buffer(ensemble.offsets)
        self.decision = _make_buffer(ensemble.decision_weights)
        # Unused by `forward`: they let a reader of the state dict encode categories.
        for index, table in predictor.encoder.lookup_tables.items():
            self.register_buffer(f"vectors_{index}", _make_buffer(table))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        rows = (rows - self.medians).nan_to_num(0, 0, 0).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        rows = rows.to(self.weights.dtype)
        means = torch.stack([member(rows).softmax(-1).mean(0) for member in self.members], -1)
        logits = (means @ self.weights + MIN_PROBABILITY).log()
        return (logits / self.temperature + self.offsets).softmax(-1)


def serialize_state_dict(predictor: Predictor) -> bytes:
    file = io.BytesIO()
    torch.save(EnsembleModule(predictor).state_dict(), file)
    return file.getvalue()


def _build_sequential(operations: Iterable[Operation]) -> torch.nn.Sequential:
    modules = ((f"{i}_{step.kind}", OperationModule(step)) for i, step in enumerate(operations))
    return torch.nn.Sequential(OrderedDict(modules))


def _make_buffer(values: object, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.nn.Buffer(torch.tensor(values, dtype=dtype))
