"""Entry points that read a path, an array or a data frame."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tuner.config import DEFAULT_READ_OPTIONS, ReadOptions
from tuner.errors import TuneError
from tuner.formatting import quote_text
from tuner.io import frames, limits
from tuner.io.formats import read_file
from tuner.schema.columns import ColumnValues, Schema, TextValues
from tuner.schema.dates import parse_timestamp
from tuner.schema.matching import align_columns, match_columns
from tuner.schema.parsing import DAY_AND_MONTH, extract_values, parse_table, resolve_conventions
from tuner.schema.table import Table, concat_tables


def read_batches(
    source: Any, options: ReadOptions = DEFAULT_READ_OPTIONS, expected_names: Sequence[str] = ()
) -> Iterator[Table]:
    """Yield the table in batches of bounded size, with the cells as typed.

    `source` is a path, anything that `convert_to_table` accepts, or a pair of that and its labels.
    `expected_names` help to recognize the header.
    """
    if isinstance(source, str | os.PathLike):
        name, batches = Path(source).name, read_file(Path(source), options, expected_names)
    else:
        name = frames.IN_MEMORY_NAME
        batches = iter([frames.convert_to_table(*(frames.as_labeled_data(source) or [source]))])
    batch = None
    for batch in filter(len, batches):
        _check_cell_lengths(batch)
        if options.decimal_mark:
            batch = replace(batch, decimal_mark="," if options.decimal_mark == "comma" else ".")
        yield replace(batch, day_first=options.date_order == "dmy") if options.date_order else batch
    if batch is None:
        raise TuneError(f"{name} has no rows of data. Give a table with one example in each row.")


def _check_cell_lengths(table: Table) -> None:
    limit = limits.MAX_CELL_CHARACTERS
    for column in table.cells:
        if column.dtype == pl.String and column.estimated_size() > limit:
            lengths = column.str.len_chars().fill_null(0).to_numpy()
            location = f"row {table.row_numbers[lengths.argmax()]} of {table.name}"
            unit = f"characters in column {quote_text(column.name)}"
            limits.check_limit(location, lengths.max(), limit, unit, "Shorten that cell")


def read_table(
    source: Any, options: ReadOptions = DEFAULT_READ_OPTIONS, expected_names: Sequence[str] = ()
) -> Table:
    batches, cell_count, fix = [], 0, "Tune on a sample of its rows"
    for batch in read_batches(source, options, expected_names):
        batches.append(batch)
        cell_count += len(batch) * batch.cells.width
        limits.check_limit(batch.name, cell_count, limits.MAX_CELLS, "cells", fix)
    return concat_tables(batches)


def read_parsed_batches(
    source: Any, schema: Schema, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterator[tuple[Table, Table, dict[str, str]]]:
    """Yield each batch as typed, the same batch parsed, and notes by column. Keep empty rows."""
    options, features, notes = replace(options, keep_empty_rows=True), None, dict[str, str]()
    for batch in read_batches(source, options, schema.names):
        table = align_columns(schema, batch)
        if features is None:
            following = islice(read_batches(source, options, schema.names), 1, None)
            scan = chain([table], (align_columns(schema, later) for later in following))
            features, notes = resolve_conventions(schema.features, scan)
        parsed, cell_notes = parse_table(features, table)
        yield batch, parsed, {f"{name} format": note for name, note in notes.items()} | cell_notes


def read_values(data: Any, schema: Schema) -> Iterator[list[ColumnValues]]:
    """Yield the feature values of a path, an array, a frame, a list of rows or one row."""
    is_path = isinstance(data, str | os.PathLike)
    is_matrix = type(data) is np.ndarray and data.ndim == 2 and data.dtype.kind in "fiu"
    if is_matrix and data.size and schema.has_only_numbers:
        yield list(data.T[_locate_features(schema, None, data.shape[1])].astype(float, copy=False))
    elif not is_path and (row := frames.extract_single_row(data, len(schema.features))):
        yield _parse_row(schema, *row)
    else:
        for _, parsed, _ in read_parsed_batches(data, schema):
            yield extract_values(schema.features, parsed)


def _parse_row(schema: Schema, names: tuple[str, ...] | None, row: list[Any]) -> list[ColumnValues]:
    """Build a frame, which is slow, only of the cells that depend on the row's conventions."""
    cells = [row[index] for index in _locate_features(schema, names, len(row))]
    if schema.has_only_numbers and set(map(type, cells)) <= {float, int}:
        return list(np.array(cells, float)[:, None])
    floats = [cell if isinstance(cell, (float, int)) else np.nan for cell in cells]
    values: list[ColumnValues] = list(np.array(floats, float)[:, None])
    unparsed = {}
    for index, (column, cell) in enumerate(zip(schema.features, cells, strict=True)):
        is_date = column.type == "date" and isinstance(cell, (str, date))
        if isinstance(cell, str) and not column.is_numeric:
            values[index] = TextValues([cell], np.zeros(1, np.int64))
        elif is_date and not DAY_AND_MONTH.match(str(cell)):
            epoch = None if column.subtype == "duration" else Table.epoch_serial_day
            seconds = parse_timestamp(str(cell), column.day_first, column.utc_offset, epoch)
            values[index] = np.array([seconds], float)
        elif column.type != "number" or not math.isfinite(floats[index]):
            unparsed[index] = column
    if unparsed:
        frame = {column.name: [cells[index]] for index, column in unparsed.items()}
        subset = Schema(tuple(unparsed.values()), tuple(frame), None, True)
        for index, parsed in zip(unparsed, next(read_values(frame, subset)), strict=True):
            values[index] = parsed
    return values


@lru_cache(16)
def _locate_features(schema: Schema, names: tuple[str, ...] | None, width: int) -> list[int]:
    given = names or tuple(map(str, range(width)))
    matches = match_columns(schema, given, names is not None, frames.IN_MEMORY_NAME)
    indices = {name: index for index, name in enumerate(given)}
    return [indices[matches[name]] for name in schema.feature_names]
