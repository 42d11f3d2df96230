"""The average of several trials' networks: base matrix in, calibrated probabilities out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tuner.features.operations import Operation, apply
from tuner.training.network import Network, pack, softmax, stacked, unpack

SMALLEST_PROBABILITY = 1e-7
_BLOCK = 512  # Rows whose hidden layers stay in the processor's cache.


class Member(NamedTuple):
    """One trial's fold networks. The members' weights sum to one."""

    trial: int
    scaling: str
    weight: float
    networks: tuple[Network, ...]


@dataclass(frozen=True, eq=False)
class Ensemble:
    scalings: dict[str, tuple[Operation, ...]]
    members: tuple[Member, ...]
    temperature: float
    offsets: np.ndarray
    decision: np.ndarray

    def probabilities(self, matrix: np.ndarray) -> np.ndarray:
        mean = np.zeros((len(matrix), len(self.offsets)), np.float32)
        for start in range(0, len(matrix), _BLOCK):
            block = slice(start, start + _BLOCK)
            inputs = {name: apply(steps, matrix[block]) for name, steps in self.scalings.items()}
            logits = [stack.logits(inputs[scaling]) for scaling, stack in self._stacks]
            mean[block] = np.einsum("n,nrk->rk", self._weights, softmax(np.concatenate(logits)))
        return self.calibrated(mean)

    def calibrated(self, mean: np.ndarray) -> np.ndarray:
        """The model's probabilities, from the weighted mean of its networks'."""
        logs = np.log(mean.astype(float) + SMALLEST_PROBABILITY)
        return softmax(logs / self.temperature + self.offsets)

    @cached_property
    def _stacks(self) -> list[tuple[str, Network]]:
        return [(member.scaling, stacked(member.networks)) for member in self.members]

    @cached_property
    def _weights(self) -> np.ndarray:
        weights = [m.weight / len(m.networks) for m in self.members for _ in m.networks]
        return np.array(weights, np.float32)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class to predict for each row, by the rule that suits the study's metric."""
        return (probabilities * self.decision).argmax(axis=1)

    def to_stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {"offsets": self.offsets, "decision": self.decision}
        for name, steps in self.scalings.items():
            for step, (_, values) in enumerate(steps):
                arrays |= {f"scaling.{name}.{step}.{i}": array for i, array in enumerate(values)}
        for member in self.members:
            packed = pack(member.networks)
            arrays |= {f"trial.{member.trial}.{name}": array for name, array in packed.items()}
        description = {
            "scalings": {name: [s.kind for s in steps] for name, steps in self.scalings.items()},
            "members": [
                {"trial": member.trial, "scaling": member.scaling, "weight": member.weight}
                for member in self.members
            ],
            "temperature": self.temperature,
        }
        return description, arrays

    @classmethod
    def from_stored(
        cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> Ensemble:
        def under(prefix: str) -> dict[str, np.ndarray]:
            names = sorted(name for name in arrays if name.startswith(prefix))
            return {name.removeprefix(prefix): arrays[name] for name in names}

        scalings = {
            name: tuple(
                Operation(kind, tuple(under(f"scaling.{name}.{step}.").values()))
                for step, kind in enumerate(kinds)
            )
            for name, kinds in description["scalings"].items()
        }
        members = tuple(
            Member(**member, networks=unpack(under(f"trial.{member['trial']}.")))
            for member in description["members"]
        )
        temperature = description["temperature"]
        return cls(scalings, members, temperature, arrays["offsets"], arrays["decision"])
