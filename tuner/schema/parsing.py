"""Conversion of a table's cells to typed values, by its file's decimal mark and date order."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from tuner.errors import Option, TuneError
from tuner.formatting import format_quoted_list, quote_text
from tuner.schema import numbers
from tuner.schema.cells import BOOLEAN_VALUES, cast_to_text, factorize, is_missing, sample_texts
from tuner.schema.columns import Column, ColumnValues
from tuner.schema.dates import parse_timestamp_column, parse_utc_offset
from tuner.schema.table import Table

DAY_AND_MONTH = re.compile(r"\s*(\d\d?)(?:[-/]|\. ?)(\d\d?)[-/.]")


def resolve_conventions(
    features: Sequence[Column], batches: Iterable[Table]
) -> tuple[list[Column], dict[str, str]]:
    """Return `features` with the conventions of one file, and a note for each ambiguous column.

    `batches` are aligned, and are consumed only until the date order is determined.
    """
    batches, notes = iter(batches), dict[str, str]()
    table = next(batches)
    # ISO 8601 dates need no order, so they do not cause a scan of the file.
    dates = [table.cells[column.name] for column in features if column.type == "date"]
    pairs = {c.name: found for c in dates if (found := find_day_month_pairs(c)) or not c.count()}
    while None in map(_infer_day_first, pairs.values()) and (batch := next(batches, None)):
        for name, found in pairs.items():
            found |= find_day_month_pairs(batch.cells[name])
    file_order = _infer_day_first(chain.from_iterable(pairs.values()))

    def resolve_column(column: Column) -> Column:
        if column.type == "number":
            return _resolve_decimal_mark(column, table, notes)
        first = str(table.cells[column.name].first(ignore_nulls=True))
        if column.is_numeric and column.utc_offset is None and parse_utc_offset(first) is not None:
            notes[column.name] = (
                f"The time zones in column {quote_text(column.name)} are ignored, since the"
                " model has none. Write the times in the zone of its training table."
            )
        if not (found := pairs.get(column.name)):
            return column
        for day_first in (_infer_day_first(found), table.day_first, file_order):
            if day_first is not None:
                return replace(column, day_first=day_first)
        return _assume_date_order(column, found, table.name, notes)

    return [resolve_column(column) for column in features], notes


def find_day_month_pairs(cells: pl.Series) -> dict[tuple[int, int], str]:
    """Map the first two numbers of dates such as 25/03/2024 to their spelling."""
    prefixes = cast_to_text(cells).str.head(10).drop_nulls().unique(maintain_order=True)
    matches = filter(None, map(DAY_AND_MONTH.match, prefixes))
    return {(int(match[1]), int(match[2])): match.string.strip() for match in matches}


def _infer_day_first(pairs: Iterable[tuple[int, int]]) -> bool | None:
    votes = sum((first > 12) - (second > 12) for first, second in pairs)
    return votes > 0 if votes else None


def _assume_date_order(
    column: Column, pairs: dict[tuple[int, int], str], source: str, notes: dict[str, str]
) -> Column:
    example = next((text for (first, second), text in pairs.items() if first != second), None)
    # Dates with points are day-first in every locale that uses them.
    day_first = True if example and "." in example else column.day_first
    if example:
        dates = f"Dates such as {quote_text(example)} in column {quote_text(column.name)}"
        if day_first is None:
            raise TuneError(
                t"{source} is ambiguous. {dates} may have the day or the month first. Give"
                t" {Option('date_order', 'dmy')} or mdy, or write them as 2024-12-31."
            )
        order, other = ("day", "mdy") if day_first else ("month", "dmy")
        notes[column.name] = f"{dates} are read with the {order} first; --date-order {other} swaps."
    return replace(column, day_first=bool(day_first))


def _resolve_decimal_mark(column: Column, table: Table, notes: dict[str, str]) -> Column:
    cells, is_semicolon_file = table.cells[column.name], table.separator == ";"
    # A point separates thousands only in the locales that separate cells by semicolons.
    default = table.decimal_mark or (column.decimal_mark if is_semicolon_file else ".")
    if cells.dtype != pl.String or (default == "." and numbers.cast_sample(cells) is not None):
        return replace(column, decimal_mark=".")
    texts = sample_texts(cells)
    if mark := numbers.infer_decimal_mark(texts, column.unit) or table.decimal_mark:
        return replace(column, decimal_mark=mark)
    candidates = (text for text in texts if "," in text or is_semicolon_file)
    ambiguous = (text for text in candidates if numbers.is_ambiguous_number(text, column.unit))
    if not (example := next(ambiguous, None)):
        return replace(column, decimal_mark=default)
    value = numbers.parse_number(example, column.decimal_mark, column.unit)
    notes[column.name] = (
        f"{quote_text(example)} in column {quote_text(column.name)} is read as {value:g};"
        f" --decimal-mark {'comma' if column.decimal_mark == '.' else 'point'} changes that."
    )
    return column


def parse_table(features: Sequence[Column], table: Table) -> tuple[Table, dict[str, str]]:
    """Replace the number and date `features` by floats, with a note on each column's invalid cells.

    `table` is aligned, and `features` have its conventions.
    """
    columns, notes = table.cells.to_dict(), {}
    for column in (column for column in features if column.is_numeric):
        cells, name = columns[column.name], quote_text(column.name)
        columns[column.name] = pl.Series(values := parse_column(cells, column, table))
        if len(invalid := np.flatnonzero(np.isnan(values))) > cells.null_count():
            texts, codes = factorize(cells[invalid])
            invalid = invalid[~np.array([is_missing(text) for text in texts])[codes]]
            if len(invalid) == len(cells) >= 5:
                raise TuneError(
                    f"column {name} of {table.name} holds {format_quoted_list(cells.head(3))}, but"
                    f" the model expects a {column.type} there. Check the columns and their types."
                )
            if len(invalid):
                others = f", as are {len(invalid) - 1:,} more such cells" * (len(invalid) > 1)
                notes[column.name] = (
                    f"Row {table.row_numbers[invalid[0]]} of {table.name} has"
                    f" {quote_text(cells[int(invalid[0])])} in the {column.type} column {name}."
                    f" It is read as missing{others}."
                )
    return replace(table, cells=pl.DataFrame(columns)), notes


def parse_column(cells: pl.Series, column: Column, table: Table) -> np.ndarray:
    """Return numbers or seconds, with NaN for missing and invalid cells."""
    if column.type == "date":
        epoch = None if column.subtype == "duration" else table.epoch_serial_day
        return parse_timestamp_column(cells, column.day_first, column.utc_offset, epoch)
    values = numbers.parse_number_column(cells, column.decimal_mark, column.unit)
    if cells.dtype == pl.String and (is_nan := np.isnan(values)).sum() > cells.null_count():
        texts, values = cells.filter(is_nan).str.strip_chars().str.to_lowercase(), values.copy()
        if column.subtype == "boolean":
            values[is_nan] = texts.replace_strict(BOOLEAN_VALUES, default=None).cast(float)
        elif (durations := texts.str.extract(r"^-?pt?\d.*", 0)).count():
            values[is_nan] = parse_timestamp_column(durations)
    return values


def extract_values(features: Sequence[Column], parsed: Table) -> list[ColumnValues]:
    cells = parsed.cells.to_dict()
    return [
        cells[c.name].to_numpy() if c.is_numeric else factorize(cells[c.name]) for c in features
    ]
