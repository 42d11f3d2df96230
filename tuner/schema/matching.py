"""Column lookup: the column that an option names, and a schema's columns in another table."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from tuner.errors import Message, Option, TuneError
from tuner.formatting import format_quoted_list, quote_text
from tuner.schema.cells import is_empty_column, make_unique_names, normalize_name, normalize_text
from tuner.schema.columns import Schema
from tuner.schema.table import Table


def match_names(requested: Sequence[str], names: Iterable[str]) -> dict[str, str]:
    """Match exactly, then ignoring case, then ignoring punctuation. No name is used twice."""
    matches: dict[str, str] = {}
    unused = set(names)
    for normalize in (str, lambda name: normalize_text(name).casefold(), normalize_name):
        by_key: dict[str, list[str]] = {}
        for name in unused:
            by_key.setdefault(normalize(name), []).append(name)
        for name in requested:
            if name not in matches and len(candidates := by_key.pop(normalize(name), [])) == 1:
                matches[name] = candidates[0]
        unused -= set(matches.values())
    return matches


def find_column(table: Table, requested: str | int, option_name: str) -> str:
    """Find a column by case-insensitive name, else by number counted from 1."""
    names = table.cells.columns
    if isinstance(requested, str) and (matches := match_names([requested], names)):
        return matches[requested]
    text = str(requested).strip()
    if text.isdecimal() and len(text) < 9 and 1 <= int(text) <= len(names):
        return names[int(text) - 1]
    by_key, option = {normalize_name(name): name for name in names}, Option(option_name)
    fix: Message
    if not table.has_header:
        fix = f"It has no header, so give a number from 1 to {len(names)}."
    elif option_name == "ignore" and all(normalize_name(n) in by_key for n in text.split(",")):
        fix = t"Repeat {option} for each column."
    elif similar := difflib.get_close_matches(normalize_name(text), by_key, 1):
        fix = t"Did you mean {Option(option_name, by_key[similar[0]])}?"
    else:
        listing = format_quoted_list(names, 12)
        fix = t"Give {option} a number up to {len(names)} or one of {listing}."
    raise TuneError(t"{table.name} has no column {quote_text(requested)}. {fix}")


def match_columns(
    schema: Schema, names: Sequence[str], has_header: bool, source: str
) -> dict[str, str]:
    """Map the names of `schema` to `names`. Only columns that are not features may be absent."""
    matches = match_names(schema.names, names) if has_header else {}
    if not (absent := [name for name in schema.feature_names if name not in matches]):
        return matches
    if has_header and schema.has_header:
        raise TuneError(
            f"{source} has no column{'s' * (len(absent) > 1)} {format_quoted_list(absent)}. Add"
            f" {'them' if len(absent) > 1 else 'it'}, with empty cells for unknown values."
        )
    without_label = [name for name in schema.names if name != schema.label]
    for order in (schema.names, without_label, schema.feature_names):
        if len(order) == len(names):
            return dict(zip(order, names, strict=True))
    raise TuneError(
        f"{source} has {len(names)} columns, which are matched by position because a header is"
        f" missing. Give {len(without_label)}, in this order: {format_quoted_list(without_label)}."
    )


def expand_vectors(cells: pl.DataFrame, excluded: Collection[str] = ()) -> pl.DataFrame:
    """Replace each column of equal-length vectors (lists or text) by one column per element."""
    columns: list[pl.Series] = []
    for column in cells:
        is_text = column.dtype == pl.String and str(column.first(ignore_nulls=True))[:1] == "["
        columns.append(column)
        if column.name not in excluded and (is_text or column.dtype in (pl.List, pl.Array)):
            if is_text:
                items = column.str.extract(r"^\s*\[\s*([^\]]*?)\s*\]\s*$")
                column = items.str.replace_all(r"\s*,\s*|\s+", ",").str.split(",")
            with suppress(pl.exceptions.PolarsError):
                vectors = column.cast(pl.List(pl.Float64))
                (length, *others) = vectors.list.len().drop_nulls().unique().to_list() or [0]
                if length > 1 and not others and vectors.count() > 0.8 * columns[-1].count():
                    name = columns.pop().name
                    columns += [vectors.list.get(i).alias(f"{name} {i + 1}") for i in range(length)]
    if len(columns) == cells.width:
        return cells
    names = make_unique_names([column.name for column in columns], len(columns))
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def align_columns(schema: Schema, table: Table) -> Table:
    """Return `table` with exactly the columns of `schema`. Absent columns are null."""
    columns = expand_vectors(table.cells, schema.names).to_dict()
    names = list(columns)
    if not (table.has_header and schema.has_header):
        # A separator at the end of each line creates an empty column.
        while len(names) > len(schema.names) and is_empty_column(columns[names[-1]]):
            names.pop()
    matches = match_columns(schema, names, table.has_header, table.name)
    nulls = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    aligned = {name: columns[matches[name]] if name in matches else nulls for name in schema.names}
    return replace(table, cells=pl.DataFrame(aligned))
