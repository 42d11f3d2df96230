"""A study's input: typed columns, classes, and the label of each row."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.errors import Option, TuneError
from tuner.formatting import format_quoted_list
from tuner.schema.cells import factorize_levels
from tuner.schema.columns import ColumnValues, Schema
from tuner.schema.labels import make_class_lookup
from tuner.schema.parsing import extract_values, parse_table
from tuner.schema.table import Table

_ALL_ROWS = slice(None)


@dataclass(frozen=True, eq=False)
class Dataset:
    """`table` has the `main_row_count` rows of the main table, then those of `options.unlabeled`.

    `table` and `test` are parsed: their number and date features are floats. `labels`,
    `hidden_labels` and `test_labels` are class indices or -1. In the last two, a class that no
    labeled row has is `len(classes)`. `hidden_labels` are the known labels of unlabeled rows, and
    serve only for final scores. The cells of `withheld` columns (ignored by option, and not the
    `id_column`) must reach neither a labeling sheet nor the database.
    """

    schema: Schema
    table: Table
    main_row_count: int
    type_reasons: dict[str, str]
    withheld: frozenset[str]
    label_reason: str
    id_column: str | None
    classes: tuple[str, ...]
    class_values: tuple[Any, ...]
    labels: np.ndarray
    hidden_labels: np.ndarray
    groups: np.ndarray | None
    test: Table | None
    test_labels: np.ndarray | None
    notes: tuple[str, ...]
    source: Any
    options: ReadOptions
    sample_weights: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def row_numbers(self) -> np.ndarray:
        return self.table.row_numbers

    @property
    def label(self) -> str | None:
        return self.schema.label

    @property
    def column_types(self) -> dict[str, str]:
        """The type of each column but the label, or "ignored"."""
        types = {column.name: column.type for column in self.schema.features}
        names = self.schema.names
        return {name: types.get(name, "ignored") for name in names if name != self.label}

    @property
    def ignored(self) -> dict[str, str]:
        types = self.column_types
        return {name: self.type_reasons[name] for name in types if types[name] == "ignored"}

    @property
    def class_counts(self) -> dict[str, int]:
        counts = np.bincount(self.labels[self.labels >= 0], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    @cached_property
    def features_digest(self) -> str:
        """A hash of the feature values and groups that does not depend on the file format."""
        features = self.schema.features
        digest = hashlib.sha256(json.dumps([(c.name, c.type) for c in features]).encode())
        for column in features:
            cells = self.table.cells[column.name]
            if column.is_numeric:
                values = cells.to_numpy() + 0.0  # Turns -0.0 into 0.0.
                values[np.isnan(values)] = np.inf
            else:
                levels, values = factorize_levels(cells)
                digest.update(json.dumps(levels).encode())
            digest.update(values)
        if self.groups is not None:
            digest.update(self.groups.tobytes())
        return digest.hexdigest()

    @cached_property
    def labels_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.classes).encode() + self.labels.tobytes()).hexdigest()

    def get_values(
        self, indices: np.ndarray | slice = _ALL_ROWS, schema: Schema | None = None
    ) -> list[ColumnValues]:
        """Return the feature values of the rows at `indices`, for `schema` if one is given."""
        table, features = self.table.take(indices), (schema or self.schema).features
        parsed = {column.name for column in self.schema.features if column.is_numeric}
        unparsed = [column for column in features if column.name not in parsed]
        return extract_values(features, parse_table(unparsed, table)[0])

    def get_test_values(self, indices: np.ndarray | slice = _ALL_ROWS) -> list[ColumnValues]:
        assert self.test is not None
        return extract_values(self.schema.features, self.test.take(indices))


def encode_groups(cells: pl.Series) -> np.ndarray:
    """Each row with a missing group value forms its own group."""
    levels, groups = factorize_levels(cells)
    if "" in levels:
        is_ungrouped = groups == levels.index("")
        groups[is_ungrouped] = len(levels) + np.arange(is_ungrouped.sum())
    return groups


def find_class_index(classes: Sequence[Any], text: Any, option_name: str) -> int:
    """Return the index of the class that the option `option_name` names."""
    if (index := make_class_lookup([str(name) for name in classes])(str(text))) < 0:
        raise TuneError(
            t"{Option(option_name, text)} is not a class. Give one of"
            t" {format_quoted_list(classes)}, or first label a few rows with it."
        )
    return index
