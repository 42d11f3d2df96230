"""An MLP's parameters."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tuner.learners.fitted_model import FittedModel
from tuner.learners.mlp.config import MlpConfig
from tuner.preprocessing.operations import Operation


class Network(NamedTuple):
    """Dense layers with `activation` between them. `weights[i]` has shape (inputs, outputs)."""

    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    activation: str

    def to_fitted_model(self) -> FittedModel:
        operations = []
        for arrays in zip(self.weights, self.biases, strict=True):
            operations += [Operation("dense", arrays), Operation(self.activation, ())]
        return FittedModel(tuple(operations[:-1]))


def initialize_network(
    config: MlpConfig, feature_count: int, class_count: int, rng: np.random.Generator
) -> Network:
    """Use Glorot initialization if `config.classic`, and else PyTorch's default."""
    sizes = [feature_count, *[config.hidden_width] * config.hidden_layers, class_count]
    weights = []
    for fan_in, fan_out in pairwise(sizes):
        bound = np.float32(np.sqrt(6 / (fan_in + fan_out) if config.classic else 1 / fan_in))
        weights.append((2 * rng.random((fan_in, fan_out), np.float32) - 1) * bound)
    biases = tuple(np.zeros(size, np.float32) for size in sizes[1:])
    return Network(tuple(weights), biases, "tanh" if config.classic else "relu")
