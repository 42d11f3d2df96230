"""The registry of column encoders, and the encoder of a whole table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tuner.errors import Option, TuneError
from tuner.preprocessing.categorical import CategoricalEncoder
from tuner.preprocessing.column_encoder import ColumnEncoder, StoredState
from tuner.preprocessing.hashing import MIN_ROW_COUNT
from tuner.preprocessing.layout import FeatureLayout
from tuner.preprocessing.numeric import DateEncoder, NumericEncoder
from tuner.preprocessing.text import TextEncoder
from tuner.schema.cells import normalize_level
from tuner.schema.columns import Column, ColumnValues, Schema, TextValues

# The keys are stored. A column gets the last class that supports it.
ENCODERS: dict[str, type[ColumnEncoder]] = {
    "number": NumericEncoder,
    "date": DateEncoder,
    "category": CategoricalEncoder,
    "text": TextEncoder,
}
MAX_FEATURE_COUNT = 25_000
MAX_MAGNITUDE = 1e18  # Its square is finite in float32.
_CHUNK_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """`encoders` has an item for each of `schema.features`.

    Each stored category value and text term occurs in at least `min_row_count` rows.
    """

    schema: Schema
    encoders: tuple[ColumnEncoder, ...]
    min_row_count: int = MIN_ROW_COUNT

    @classmethod
    def fit(cls, schema: Schema, values: Sequence[ColumnValues]) -> Self:
        encoders = tuple(
            _select_encoder(column).fit(column_values)
            for column, column_values in zip(schema.features, values, strict=True)
        )
        if (feature_count := sum(len(encoder.kinds) for encoder in encoders)) > MAX_FEATURE_COUNT:
            raise TuneError(
                t"the columns encode to {feature_count:,} features, and the limit is"
                t" {MAX_FEATURE_COUNT:,}. Exclude category or text columns with {Option('ignore')}."
            )
        return cls(schema, encoders)

    @cached_property
    def layout(self) -> FeatureLayout:
        widths = [len(encoder.kinds) for encoder in self.encoders]
        return FeatureLayout(
            np.array([kind for encoder in self.encoders for kind in encoder.kinds]),
            np.repeat(np.arange(len(widths)), widths),
            np.concatenate([np.zeros(len(e.kinds)) + e.center for e in self.encoders]),
        )

    @property
    def lookup_tables(self) -> dict[int, np.ndarray]:
        """The lookup table of each categorical encoder, by its index in `encoders`."""
        return {
            index: encoder.lookup_table
            for index, encoder in enumerate(self.encoders)
            if isinstance(encoder, CategoricalEncoder)
        }

    @cached_property
    def _is_identity(self) -> bool:
        return all(type(e) is NumericEncoder and e.is_identity for e in self.encoders)

    def transform(self, values: Sequence[ColumnValues]) -> np.ndarray:
        """Return the centered float32 matrix, with 0 for missing and infinite values."""
        if self._is_identity:
            blocks = [np.array(values)]
        else:
            pairs = zip(self.encoders, values, strict=True)
            blocks = [encoder.transform(column_values).T for encoder, column_values in pairs]
        centers = self.layout.centers
        matrix = np.empty((blocks[0].shape[1], len(centers)), np.float32)
        chunk_size = _CHUNK_CELLS // len(centers) + 1
        for start in range(0, len(matrix), chunk_size):
            rows = slice(start, start + chunk_size)
            # Centering in float64 preserves the precision of large values, such as timestamps.
            chunk = np.concatenate([block[:, rows] for block in blocks], dtype=np.float64)
            chunk -= centers[:, None]
            chunk[~np.isfinite(chunk)] = 0
            matrix[rows] = chunk.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE, out=chunk).T
        return matrix

    def find_unseen_values(self, values: Sequence[ColumnValues]) -> dict[str, list[str]]:
        """Return, by column name, the category values that were absent or rare in training."""
        unseen: dict[str, list[str]] = {}
        for name, encoder, column_values in zip(
            self.schema.feature_names, self.encoders, values, strict=True
        ):
            if isinstance(encoder, CategoricalEncoder) and isinstance(column_values, TextValues):
                for text in column_values.distinct:
                    if encoder.find_level(text) < 0 and normalize_level(text):
                        unseen.setdefault(name, []).append(text)
        return unseen

    def to_stored(self) -> StoredState:
        names = {encoder_class: name for name, encoder_class in ENCODERS.items()}
        parts = []
        arrays: dict[str, np.ndarray] = {}
        for index, (column, encoder) in enumerate(
            zip(self.schema.features, self.encoders, strict=True)
        ):
            description, part_arrays = encoder.to_stored()
            identity = {"encoder": names[type(encoder)], "column": column.to_dict()}
            parts.append(identity | description)
            arrays |= {f"part.{index}.{name}": array for name, array in part_arrays.items()}
        heading = self.schema.to_dict()
        return {"heading": heading, "parts": parts, "min_row_count": self.min_row_count}, arrays

    @classmethod
    def from_stored(cls, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        part_arrays: list[dict[str, np.ndarray]] = [{} for _ in description["parts"]]
        for key, array in arrays.items():
            _, index, name = key.split(".", 2)
            part_arrays[int(index)][name] = array
        encoders = tuple(
            ENCODERS[part["encoder"]].from_stored(part, own_arrays)
            for part, own_arrays in zip(description["parts"], part_arrays, strict=True)
        )
        features = (Column.from_dict(part["column"]) for part in description["parts"])
        schema = Schema.from_dict(description["heading"], features)
        return cls(schema, encoders, description["min_row_count"])


def _select_encoder(column: Column) -> type[ColumnEncoder]:
    return next(encoder for encoder in reversed(ENCODERS.values()) if encoder.supports(column))
