"""Matching annotations to rows, by id or by cells, in a table that may have changed."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
import polars as pl

from tuner.labeling.annotations import Annotation
from tuner.schema.cells import factorize, normalize_level
from tuner.schema.numbers import parse_number_column
from tuner.schema.parsing import parse_column
from tuner.study.dataset import Dataset

ID_NOT_FOUND = -1
UNMATCHED = -2  # No row has the cells, or rows with different features do.


def find_rows(dataset: Dataset, annotations: Sequence[Annotation]) -> np.ndarray:
    """Return each annotation's row index, `ID_NOT_FOUND` or `UNMATCHED`.

    Rows that are equal in every cell are interchangeable.
    """
    rows = [{k: cell for k, cell in item.cells.items() if cell is not None} for item in annotations]
    previous_indices = np.array([item.row_index for item in annotations])
    groups = defaultdict(list)
    for index, cells in enumerate(rows):
        has_id = bool(dataset.id_column and normalize_level(cells.get(dataset.id_column)))
        groups[tuple(cells), has_id].append(index)
    matches = np.full(len(rows), UNMATCHED)
    for (_, has_id), members in groups.items():
        stored = pl.DataFrame([rows[index] for index in members])
        matches[members] = _match_group(dataset, stored, previous_indices[members], has_id)
    return matches


def _match_group(
    dataset: Dataset, stored: pl.DataFrame, previous_indices: np.ndarray, has_id: bool
) -> np.ndarray:
    names = [name for name in dataset.column_types if name in stored.columns]
    features = list(dataset.schema.feature_names)
    # Other ignored columns, such as remarks or a row index, may change without changing the row.
    keys = [name for name in names if name in features or dataset.ignored.get(name) == "identifier"]
    if has_id:
        keys = [str(dataset.id_column)]
    elif 2 * len(keys) < len(features):
        return np.full(len(stored), UNMATCHED)
    clipped = np.minimum(previous_indices, len(dataset) - 1)
    is_equal = [_is_close(*_encode_cells(dataset, stored[name], clipped)) for name in names]
    matches = np.where(np.all(is_equal, axis=0) & (previous_indices == clipped), clipped, UNMATCHED)
    encode_column = cache(lambda name: _encode_cells(dataset, stored[name], slice(None)))
    if len(moved := np.flatnonzero(matches == UNMATCHED)):
        keys.sort(key=lambda name: -stored[name].n_unique())
    for index in moved:
        candidates = np.arange(len(dataset))
        for name in (*keys, *(name for name in names if name not in keys)):
            table_values, stored_values = encode_column(name)
            remaining = candidates[_is_close(table_values[candidates], stored_values[index])]
            candidates = remaining if len(remaining) or name in keys else candidates
        if not len(candidates):
            matches[index] = ID_NOT_FOUND if has_id else UNMATCHED
        elif len(candidates) == 1 or dataset.table.cells[candidates, features].n_unique() == 1:
            previous, fallback = previous_indices[index], dataset.labels[candidates].argmin()
            matches[index] = previous if previous in candidates else candidates[fallback]
    return matches


def _encode_cells(
    dataset: Dataset, stored: pl.Series, rows: np.ndarray | slice
) -> tuple[np.ndarray, np.ndarray]:
    """Return floats for the table's `rows` and for `stored`. Equivalent cells get equal floats."""
    cells = dataset.table.cells[stored.name][rows]
    if cells.dtype.is_float():
        column = next((c for c in dataset.schema.features if c.name == stored.name), None)
        values = (
            parse_column(stored, column, dataset.table) if column else parse_number_column(stored)
        )
        return parse_number_column(cells), values
    levels = [normalize_level(text) for text in stored]
    level_codes = {level: code for code, level in enumerate(levels)}
    texts, codes = factorize(cells)
    text_codes = np.array([level_codes.get(normalize_level(text), -1) for text in texts], float)
    return text_codes[codes], np.array([level_codes[level] for level in levels], float)


def _is_close(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A spreadsheet that saves a table again keeps about ten digits of a non-integer."""
    magnitude = np.abs(expected)
    tolerance = np.minimum(1e-9 * (1 + magnitude), 1e-5 * magnitude) * (expected % 1 != 0)
    return (np.abs(actual - expected) <= tolerance) | (np.isnan(actual) & np.isnan(expected))
