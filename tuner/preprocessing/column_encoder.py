"""The `ColumnEncoder` protocol."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from tuner.schema.columns import Column

# A JSON-compatible description, and named arrays.
type StoredState = tuple[dict[str, Any], dict[str, np.ndarray]]


class OnnxGraph(Protocol):
    def add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Add a node whose `inputs` are output names or constants, and return its output name."""

    def add_cast(self, source: str, dtype: type[np.generic]) -> str: ...


class ColumnEncoder(Protocol):
    """Maps the `ColumnValues` of one column to a block of the encoded matrix.

    `TableEncoder` subtracts `center` from the block, and replaces NaN with 0.
    """

    # The ONNX input that holds the column: "numbers", "dates", "categories", or None for no export.
    onnx_input: ClassVar[str | None] = None

    @property
    def kinds(self) -> list[int]:
        """`NUMERIC`, `ONE_HOT` or `EMBEDDING`, for each column of the block."""

    @property
    def center(self) -> float | list[float]:
        return 0.0

    @classmethod
    def supports(cls, column: Column) -> bool: ...

    @classmethod
    def fit(cls, values: Any) -> Self: ...

    def transform(self, values: Any) -> np.ndarray:
        """Return an array of shape (rows, `len(kinds)`)."""

    def to_stored(self) -> StoredState:
        """A description that holds cell values sets "retains" to "plaintext" or "hashes"."""

    @classmethod
    def from_stored(
        cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> Self: ...

    def add_onnx_nodes(self, graph: OnnxGraph, cells: str) -> str:
        """Compute `transform` in float64 from `cells`, of shape (rows, 1). Default: identity."""
        return cells
