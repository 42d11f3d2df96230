"""Removal of rows that are not data: empty rows, comments, repeated headers and footers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tuner.errors import TuneError
from tuner.formatting import quote_text
from tuner.schema.dates import is_number_or_date
from tuner.schema.table import Table

MAX_FOOTER_ROWS = 8
_BLANK_OR_RULE = r"^\s*[-=_:]*\s*$"
_EMPTY_CELL = r"^\s*(?:-|#\d+)?\s*$"
_FOOTNOTE = re.compile(r"^\s*[(*]|:|\d rows?\b|(?:\S+ ){3}")
_TOTAL = re.compile(r"\s*(?:(?:grand )?totals?|sum|average|mean|summe|gesamt)\s*:?\s*", re.I)


def drop_non_data_rows(
    table: Table, header: Sequence[str] | None, is_last: bool, keep_empty_rows: bool
) -> Table:
    """If the batch `is_last`, its trailing empty rows are padding, and are never kept."""
    data = drop_filler_rows(table, header)
    data = _drop_footer(data) if is_last else data
    if not keep_empty_rows or len(data) == len(table):
        return data
    empty = _match_rows(table.cells, [_EMPTY_CELL] * table.cells.width)
    if is_last and table.cells.width > 1:
        empty = empty[table.row_numbers[empty] < data.row_numbers.max(initial=0)]
    indices = np.union1d(empty, np.searchsorted(table.row_numbers, data.row_numbers))
    return replace(table.take(indices), notes=data.notes)


def drop_filler_rows(table: Table, header: Sequence[str] | None) -> Table:
    """Drop empty rows, rules, padded comments and repetitions of `header`."""
    width = table.cells.width
    patterns = [_BLANK_OR_RULE] * width
    # In a table of text and label, an unlabeled text may start with #.
    if width > 2 or (width == 2 and not _has_phrases(table.cells.to_series())):
        patterns[0] += r"|^#\s" if width < 4 else "|^#"
    fillers = _match_rows(table.cells, patterns)
    if header and not any(map(is_number_or_date, header[:3])):
        fillers = np.append(fillers, _find_repeated_headers(table, header))
    return table.take(np.delete(np.arange(len(table)), fillers)) if len(fillers) else table


def _find_repeated_headers(table: Table, header: Sequence[str]) -> np.ndarray:
    """Concatenated files repeat their header, and must agree on its order."""

    def match_names(names: Iterable[str]) -> np.ndarray:
        return _match_rows(table.cells, [rf"^[\s\x{{feff}}]*(?:{name})\s*$" for name in names])

    names = [pl.escape_regex(name.strip()) for name in header[:20]]
    repeats = match_names(names)
    # In a table of only words, a permutation of the names may be data, such as a ranking.
    if len(header) <= 20 and table and any(is_number_or_date(str(c)) for c in table.cells.row(0)):
        permutations = match_names("|".join(filter(None, names)) if name else "" for name in names)
        for index in np.setdiff1d(permutations, repeats).tolist():
            if len(set(table.cells.row(index))) == table.cells.width:
                raise TuneError(
                    f"row {table.row_numbers[index]} of {table.name} repeats the header in another"
                    " order. Put the columns of the joined files in the same order."
                )
    return repeats


def _has_phrases(cells: pl.Series) -> bool:
    texts = [text for text in map(str, cells.head(30)) if not text.startswith("#")]
    return sum(is_footnote([text]) for text in texts) > len(texts) / 2


def _match_rows(cells: pl.DataFrame, patterns: Sequence[str]) -> np.ndarray:
    """Return the indices of the rows whose leading cells match `patterns`."""
    indices = np.arange(len(cells))
    for column, pattern in zip(cells, patterns, strict=False):
        if not len(indices):
            break
        candidates = column if len(indices) == len(column) else column[indices]
        indices = indices[candidates.fill_null("").str.contains(pattern).to_numpy()]
    return indices


def is_footnote(row: Sequence[str]) -> bool:
    """Whether `row` has a phrase in its first cell and nothing else."""
    is_phrase = re.search(r"\S[ :]+\S", row[0]) and not is_number_or_date(row[0])
    return bool(is_phrase) and not any(cell.strip() for cell in row[1:])


def _drop_footer(table: Table) -> Table:
    """Drop trailing totals and footnotes, if they differ from the rows above."""
    if table.cells.width < 2:
        return table
    rows = table.cells.tail(MAX_FOOTER_ROWS + 30)[:, :50].fill_null("").rows()
    end = len(rows)
    while end > 1 and (is_footnote(rows[end - 1]) or _ends_in_total(rows[:end])):
        end -= 1
    count = len(rows) - end
    if not 0 < count <= MAX_FOOTER_ROWS or any(map(is_footnote, rows[:end])):
        return table
    is_detached = table.row_numbers[-count] > table.row_numbers[-count - 1] + 1
    # Below a column of names, "New York" alone is a row with missing cells.
    could_be_data = any(is_footnote(row[:1]) for row in rows[:end]) or not (
        is_number_or_date(rows[end - 1][0]) or _FOOTNOTE.search(rows[end][0])
    )
    if could_be_data and not is_detached and not _ends_in_total(rows[: end + 1]):
        return table
    text = quote_text(next(cell for cell in rows[end] if cell.strip()))
    note = f"{table.name} ends before row {table.row_numbers[-count]} ({text}), a footer."
    return replace(table.take(slice(len(table) - count)), notes=(*table.notes, note))


def _ends_in_total(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the last row's only word means a total, and no row above has it in that column."""
    filled = [(index, cell) for index, cell in enumerate(rows[-1]) if cell.strip()]
    words = [(index, cell) for index, cell in filled if not is_number_or_date(cell)]
    if len(words) != 1 or not _TOTAL.fullmatch(words[0][1]) or len(rows) < 3:
        return False
    index, word = words[0]
    is_caption = filled[0][0] == index or len(filled) < len(rows[-1])
    is_aggregate = "tot" in word.lower() or is_number_or_date(rows[0][index])
    return is_caption and is_aggregate and all(row[index] != word for row in rows[:-1])
