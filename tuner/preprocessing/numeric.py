"""Encoders for number and date columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tuner.preprocessing.column_encoder import ColumnEncoder, OnnxGraph, StoredState
from tuner.preprocessing.hashing import MIN_ROW_COUNT
from tuner.preprocessing.layout import NUMERIC, ONE_HOT
from tuner.schema.columns import Column
from tuner.schema.dates import SECONDS_PER_DAY

_MAX_FLOAT = 1e308  # JSON cannot store an infinity.
UNBOUNDED = (-_MAX_FLOAT, _MAX_FLOAT)
_MIN_MISSING_FRACTION = 0.01
_PERIODS = (SECONDS_PER_DAY, 7 * SECONDS_PER_DAY, 365.2425 * SECONDS_PER_DAY)


@dataclass(frozen=True, eq=False)
class NumericEncoder(ColumnEncoder):
    """The value times `scale`, less its `median`; with `has_indicator`, also whether it is missing.

    A value outside `bounds` is a sentinel, and counts as missing. It is imputed with the median.
    """

    median: float
    scale: float = 1.0
    bounds: tuple[float, float] = UNBOUNDED
    has_indicator: bool = False
    onnx_input = "numbers"

    @property
    def kinds(self) -> list[int]:
        return [NUMERIC] + [ONE_HOT] * self.has_indicator

    @property
    def center(self) -> float | list[float]:
        return [self.median, 0.0] if self.has_indicator else self.median

    @cached_property
    def is_identity(self) -> bool:
        return (self.scale, self.bounds, self.has_indicator) == (1, UNBOUNDED, False)

    @classmethod
    def supports(cls, column: Column) -> bool:
        return column.type == "number"

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        bounds = _find_sentinel_bounds(values[np.isfinite(values)])
        present = values[(values > bounds[0]) & (values < bounds[1])]
        if not len(present):
            return cls(0.0)
        # Rescale only a range whose squares would overflow or underflow in float32.
        exponent = np.frexp(present.max() / 2 - present.min() / 2)[1]
        scale = 1.0 if -30 < exponent < 50 else 2.0 ** -int(max(exponent, -1000))
        min_count = max(MIN_ROW_COUNT, _MIN_MISSING_FRACTION * len(values))
        has_indicator = len(values) - len(present) >= min_count
        return cls(float(np.median(present * scale)), scale, bounds, has_indicator)

    def transform(self, values: np.ndarray) -> np.ndarray:
        if self.is_identity:
            return values[:, None]
        is_present = (values > self.bounds[0]) & (values < self.bounds[1])
        block = np.column_stack([np.where(is_present, values * self.scale, np.nan), ~is_present])
        return block[:, : len(self.kinds)]

    def to_stored(self) -> StoredState:
        limits = {"scale": self.scale, "bounds": list(self.bounds)}
        return {"median": self.median, **limits, "indicator": self.has_indicator}, {}

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Any) -> Self:
        low, high = description["bounds"]
        return cls(
            description["median"], description["scale"], (low, high), description["indicator"]
        )

    def add_onnx_nodes(self, graph: OnnxGraph, cells: str) -> str:
        if self.is_identity:
            return cells
        above = graph.add_node("Greater", cells, np.array(self.bounds[0]))
        below = graph.add_node("Less", cells, np.array(self.bounds[1]))
        is_present = graph.add_cast(graph.add_node("And", above, below), np.float64)
        # Division by zero makes a sentinel non-finite, which the table encoder imputes.
        value = graph.add_node(
            "Div", graph.add_node("Mul", cells, np.array(self.scale)), is_present
        )
        indicator = graph.add_node("Sub", np.array(1.0), is_present)
        return graph.add_node("Concat", *(value, indicator)[: len(self.kinds)], axis=1)


def _find_sentinel_bounds(values: np.ndarray) -> tuple[float, float]:
    """Return bounds that exclude up to three distinct values far beyond all others, such as -9999.

    A value that occurs once or twice may be a real extreme, so it has to be much farther out.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 6:
        return UNBOUNDED
    center = float(distinct[len(distinct) // 2])
    order = np.argsort(distances := np.abs(distinct - center))
    for index in range(max(len(distinct) - 3, 5), len(distinct)):
        radius = float(distances[order[index - 1]])
        min_ratio = 20 if counts[order[index:]].min() >= 3 else 1000
        if distances[order[index]] > min_ratio * radius:
            low, high = center - 10 * radius, center + 10 * radius
            return low if distinct[0] < low else -_MAX_FLOAT, high if distinct[
                -1
            ] > high else _MAX_FLOAT
    return UNBOUNDED


@dataclass(frozen=True, eq=False)
class DateEncoder(ColumnEncoder):
    """Days from the median, and the phase in each period (day, week, year) that the data spans."""

    median: float
    periods: list[float]
    onnx_input = "dates"

    @property
    def kinds(self) -> list[int]:
        return [NUMERIC] * (1 + 2 * len(self.periods))

    @classmethod
    def supports(cls, column: Column) -> bool:
        return column.type == "date"

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        present = values[~np.isnan(values)]
        if not len(present):
            return cls(0.0, [])
        periods = [
            float(period)
            for period in _PERIODS
            if np.ptp(present) > period / 2 and np.ptp(present % period) > 0
        ]
        return cls(float(np.median(present)), periods)

    def transform(self, values: np.ndarray) -> np.ndarray:
        angles = 2 * np.pi * (values[:, None] / self.periods % 1)
        days = (values[:, None] - self.median) / SECONDS_PER_DAY
        return np.hstack([days, np.sin(angles), np.cos(angles)])

    def to_stored(self) -> StoredState:
        return {"median": self.median, "cycles": self.periods}, {}

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Any) -> Self:
        return cls(description["median"], description["cycles"])

    def add_onnx_nodes(self, graph: OnnxGraph, cells: str) -> str:
        seconds = graph.add_node("Sub", cells, np.array(self.median))
        blocks = [graph.add_node("Div", seconds, np.array(float(SECONDS_PER_DAY)))]
        if self.periods:
            periods = np.array(self.periods)
            phases = graph.add_node("Mod", cells, periods, fmod=1)
            # Older runtimes have no float64 kernel for Cos.
            angles = graph.add_cast(graph.add_node("Mul", phases, 2 * np.pi / periods), np.float32)
            blocks += [
                graph.add_cast(graph.add_node(f, angles), np.float64) for f in ("Sin", "Cos")
            ]
        return graph.add_node("Concat", *blocks, axis=1)
