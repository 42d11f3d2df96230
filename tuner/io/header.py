"""Detection of the title, header and unit rows at the top of a table."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from tuner.config import ReadOptions
from tuner.formatting import format_quoted_list
from tuner.schema.cells import is_missing, normalize_name, normalize_value
from tuner.schema.dates import is_date, is_number_or_date
from tuner.schema.label_column import LABEL_NAMES, WEAK_LABEL_NAMES
from tuner.schema.numbers import is_number

_MAX_TITLE_ROWS = 40
_MAX_VOTING_COLUMNS = 60
_MAX_UNIT_LENGTH = 6
# SurveyMonkey's second row, whose other cells repeat those of the rows below.
_SURVEY_ANSWER_TYPES = {"Response", "Open-Ended Response"}

type Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    """The header's cells, if any; the index of the first data row; the count of title rows."""

    names: list[str] | None
    data_start: int
    title_count: int = 0

    def get_notes(self, source: str, row_number: int) -> list[str]:
        notes, counts = [], Counter(filter(None, map(str.strip, self.names or ())))
        if self.title_count or self.data_start > self.title_count + 1:
            notes.append(
                f"The data in {source} starts at row {row_number}, below a title or units."
            )
        if repeated := format_quoted_list(name for name, count in counts.items() if count > 1):
            notes.append(
                f"{source} has several columns named {repeated}, which are matched by order."
            )
        return notes


def find_header(rows: Rows, options: ReadOptions, expected_names: Iterable[str]) -> Header:
    """`rows` are the first non-empty rows. The header is likely to hold `expected_names`."""
    given = _normalize_names(list_named_columns(options))
    known = given | _normalize_names(expected_names)
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    filled = [len(row) - [*map(str.strip, row)].count("") for row in rows]
    min_filled = max(0.6 * sorted(filled[len(rows) // 2 :])[len(rows) // 4], min(2, max(filled)))
    # pandas writes no name above its index, even beside a single column.
    if width == len(rows[0]) == 2 and not rows[0][0].strip():
        has_index = [row[0] for row in rows[1:3]] == ["0", "1"]
        filled[0] += has_index or bool(known & _normalize_names(rows[0]))
    wide = (index for index, row in enumerate(rows[:_MAX_TITLE_ROWS]) if len(row) >= width - 1)
    if (index := next((index for index in wide if filled[index] >= min_filled), None)) is None:
        return Header(None, 0)
    while index + 2 < len(rows) and _is_title(rows[index], rows[index + 1 :], known):
        index += 1
    if given & _normalize_names(rows[index]) or _is_header(rows[index], rows[index + 1 :], known):
        start = index + 1
        # Loggers and survey tools write several unit rows.
        while start < min(index + 4, len(rows) - 3) and _is_unit_row(
            rows[start], rows[start + 1 :], options.keep_empty_rows
        ):
            start += 1
        return Header(list(rows[index]), start, index)
    start = 0
    while start < index and (
        len(rows[start]) < width - 1 or _is_padded_title(rows[start], rows[index:])
    ):
        start += 1
    return Header(None, start, start)


def list_named_columns(options: ReadOptions) -> list[str]:
    given = (options.label, options.id, options.group, *options.ignore)
    return [str(column) for column in given if column is not None]


def _normalize_names(names: Iterable[str]) -> set[str]:
    return {normalize_name(name) for name in names if name.strip() and not is_number(name)}


def _get_present_cells(rows: Rows, index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and not is_missing(row[index])]


def _are_mostly_values(cells: list[str]) -> bool:
    return bool(cells) and sum(map(is_number_or_date, cells[:20])) >= 0.7 * len(cells[:20])


def _select_voting_columns(row: Sequence[str]) -> list[int]:
    indices, half = range(len(row)), _MAX_VOTING_COLUMNS // 2
    return sorted({*indices[:half], *indices[-half:]})


def _is_header(row: Sequence[str], body: Rows, known: set[str]) -> bool:
    """Each cell votes according to whether it differs in type from the cells below it."""
    if len(known) > 2 and len(known & _normalize_names(row)) >= len(known) / 2:
        return True
    votes, has_name = 0.0, False
    # The name of a label is decisive, and is usually in the last column.
    for index in reversed(_select_voting_columns(row)):
        if not (cell := row[index]).strip():
            continue
        if is_missing(cell) or is_number(cell):
            votes -= 1
            continue
        below = _get_present_cells(body[:10], index)
        if not (len(below) > 5 and all(map(is_number, below))):
            below = _get_present_cells(body, index)
        levels = set(map(normalize_value, set(below)))
        if is_date(cell):
            votes += 1 if below and all(map(is_number, below[:5])) else -1
        elif normalize_value(cell) in levels and not _is_repeated_header(row, body):
            votes -= 1
        elif normalize_name(cell) in known | LABEL_NAMES | WEAK_LABEL_NAMES - {"y"}:
            return True
        elif _are_mostly_values(below):
            votes, has_name = votes + 1.5, True
        elif len(levels) < len(below) / 3:
            votes, has_name = votes + 0.75, True
        elif len(cell.split()) > 2:
            votes -= 0.5
    return votes >= 0 or _has_numeric_names(row, body, has_name)


def _is_repeated_header(row: Sequence[str], body: Rows) -> bool:
    """Concatenated files repeat their header, but a table of only words may repeat a data row."""
    return row in body and any(map(is_number_or_date, body[0]))


def _has_numeric_names(row: Sequence[str], body: Rows, has_name: bool) -> bool:
    """Detect pandas' 0, 1, 2, or increasing years or wavelengths."""
    texts = [cell.strip() for cell in row if re.fullmatch(r"\d+(\.\d+)?", cell.strip())]
    if len(texts) < 2 + (not has_name):
        return False
    steps = {round(float(high) - float(low), 6) for low, high in pairwise(texts)}
    if len(steps) > 1 or min(steps) <= 0:
        return has_name and min(steps) > 0 and len(texts) >= 8
    has_fractions = any("." in cell for below in body[:20] for cell in below)
    is_range = texts[:2] == ["0", "1"] and len(texts) >= len(row) - 1
    return (has_name and (len(texts) > 2 or is_range)) or (
        is_range and (has_fractions or len(texts) > 3) and len(body) > 0
    )


def _is_title(row: Sequence[str], below: Rows, known: set[str]) -> bool:
    """Whether a wide row, such as `Exported,2024-05-01` or group headings, precedes the header."""
    likely, keys = known | LABEL_NAMES | WEAK_LABEL_NAMES, _normalize_names(row)
    for index, later in enumerate(below[: min(6, len(below) - 3)]):
        if _could_be_names(later, below[index + 1 :]) and not _is_repeated_header(row, below):
            later_keys = _normalize_names(later)
            if margin := len(likely & later_keys) - len(likely & keys):
                return margin > 0
            # Units are rarely given for every column and all distinct.
            is_complete = len(later_keys) == len(later) and not _are_bracketed(later)
            return is_complete or len(later_keys) > len(keys)
    return False


def _could_be_names(row: Sequence[str], body: Rows) -> bool:
    """Whether `row` has only words that do not occur in `body`, above numbers or dates."""
    cells = {i: row[i] for i in _select_voting_columns(row) if not is_missing(row[i])}
    if len(cells) < 2 or any(map(is_number_or_date, cells.values())):
        return False
    columns = {index: _get_present_cells(body, index) for index in cells}
    if any(normalize_value(cells[i]) in map(normalize_value, columns[i]) for i in cells):
        return False
    value_count = sum(map(_are_mostly_values, columns.values()))
    category_count = sum(len(set(below)) < len(below) / 3 for below in columns.values())
    has_label = bool(LABEL_NAMES & _normalize_names(cells.values()))
    return has_label or value_count >= 2 or (value_count == 1 and category_count == len(row) - 1)


def _are_bracketed(cells: Iterable[str]) -> bool:
    return all(re.fullmatch(r"\s*(\(.*\)|\[.*\])?\s*", cell) for cell in cells)


def _is_unit_row(row: Sequence[str], body: Rows, keep_empty_rows: bool) -> bool:
    """Detect units or survey questions. With `keep_empty_rows`, one short word is a data cell."""
    if any(map(is_number_or_date, row)):
        return False
    filled = {index: cell.strip() for index, cell in enumerate(row) if cell.strip(" -")}
    units = [cell for i, cell in filled.items() if _are_mostly_values(_get_present_cells(body, i))]
    if units and not any(map(is_missing, filled.values())):
        is_short = len(units[0]) <= (1 if keep_empty_rows else _MAX_UNIT_LENGTH)
        is_single_unit = is_short and len(filled) == 1 < len(row) - 1
        if is_single_unit or _are_bracketed(filled.values()) or _SURVEY_ANSWER_TYPES & {*row}:
            return True
    has_label = bool(LABEL_NAMES & _normalize_names(row))
    return (has_label or len(units) > 1) and _could_be_names(row, body)


def _is_padded_title(row: Sequence[str], body: Rows) -> bool:
    is_word = not is_missing(row[0]) and not is_number_or_date(row[0])
    return is_word and _are_mostly_values(_get_present_cells(body, 0))
