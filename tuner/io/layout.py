"""The layout of a text file, inferred from its first lines."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.errors import TuneError
from tuner.io.dialect import Dialect, Record, infer_dialect, split_records
from tuner.io.header import find_header, list_named_columns
from tuner.io.limits import check_column_count
from tuner.io.writing import unescape_names
from tuner.schema.cells import is_missing, make_unique_names
from tuner.schema.dates import is_number_or_date
from tuner.schema.label_column import LABEL_NAMES, WEAK_LABEL_NAMES
from tuner.schema.numbers import infer_file_decimal_mark
from tuner.schema.table import Table

_HEAD_LINES = 200
_HEAD_CHARACTERS = 1 << 17
_HASHED_NUMBER = re.compile(r"#\d+")
_COMMENT_PREFIXES = ("#", "%", "//")


class FileLayout(NamedTuple):
    # The name, column names, conventions and notes that each batch has, without rows.
    template: Table
    dialect: Dialect
    header: list[str] | None
    # Whether a line that starts with # may be data, as in a column of tags or ticket numbers.
    allows_hash_rows: bool
    # The start of the data: as a line index, and as a spreadsheet row number.
    first_line: int
    first_row_number: int


def infer_file_layout(
    source: str, lines: list[str], options: ReadOptions, expected_names: Sequence[str]
) -> FileLayout:
    head = _take_head(lines)
    for line in head[:3]:
        # A lower bound before tokenizing, because separators may be inside quotes.
        check_column_count(source, max(*map(line.count, ",;\t|"), line.count(" ") // 10) // 4)
    dialect = infer_dialect(head, expected_names)
    check_column_count(source, width := dialect.width)
    records = list(split_records(head, dialect))
    filled = [record for record in records if not is_blank_row(record.cells)]
    plain = [r.cells[0] for r in filled if not head[r.start].lstrip(" ").startswith("#")]
    # Among numbers, a few rows such as #12 are commented out, and many are order numbers.
    hashed_count = sum(bool(_HASHED_NUMBER.fullmatch(record.cells[0])) for record in filled)
    allows_hash = width == 1 or not plain or not all(map(is_number_or_date, plain[-5:]))
    allows_hash |= hashed_count >= max(3, len(filled) / 10)
    content = [record for record in filled if not is_comment(record, head, width, allows_hash)]
    if not content:
        raise TuneError(f"{source} is empty. Give a table with one example in each row.")
    start = find_header([record.cells for record in content], options, expected_names)
    header, rows = start.names, [record.cells for record in content[start.data_start :]]
    comments = [record.cells for record in filled if record.start < content[0].start]
    if header is None and comments:
        known = {*list_named_columns(options), *expected_names}
        names = _split_commented_header(comments[-1], dialect, known)
        if len(names) == width > 1:
            header = find_header([names, *rows], options, expected_names).names
            header = header if header == names else None
    if header:
        width = len(header := _fit_header(header, rows, width))
    else:
        # Unlabeled rows without their last cell may outnumber the labeled ones.
        width += sum(len(row) == width + 1 and bool(row[-1].strip()) for row in rows) >= 3

    def get_row_number(line_index: int) -> int:
        return 1 + sum(record.start < line_index for record in records)

    first_line = content[start.data_start].start if rows else content[-1].end
    notes = start.get_notes(source, get_row_number(first_line))
    if options.keep_empty_rows and start.data_start:
        first_line = content[start.data_start - 1].end
    names = make_unique_names(header and unescape_names(header), width)
    cells = pl.DataFrame(schema=dict.fromkeys(names, pl.String))
    mark, dialect = infer_file_decimal_mark(rows, dialect.separator), dialect._replace(width=width)
    table = Table(source, cells, np.arange(0), bool(header), mark, tuple(notes), dialect.separator)
    return FileLayout(table, dialect, header, allows_hash, first_line, get_row_number(first_line))


def _take_head(lines: list[str]) -> list[str]:
    """Return any leading comments, and enough lines after them to infer the layout."""
    count = size = 0
    for index, line in enumerate(lines):
        if count or (line.strip() and line[0] not in "#%"):
            count, size = count + 1, size + len(line)
        if count == _HEAD_LINES or size > _HEAD_CHARACTERS * (1 if count > 30 else 8):
            return lines[: index + 1]
    return lines if count else lines[:_HEAD_LINES]


def is_blank_row(cells: Sequence[str]) -> bool:
    """Whether `cells` are empty, a horizontal rule, a code fence or an end-of-file character."""
    is_rule = len(cells) == 1 and cells[0].startswith(("```", "---", "+--"))
    return is_rule or not any(cell.strip(" \t\xa0-=_:\x1a") for cell in cells)


def is_comment(record: Record, lines: Sequence[str], width: int, allows_hash_rows: bool) -> bool:
    line, (first, *others) = lines[record.start].lstrip(" "), record.cells
    if len(record.cells) != width:
        return line.lower().startswith(_COMMENT_PREFIXES)
    if not line.startswith("#") or is_missing(first) or (first == "#" and line[1:2] != " "):
        return False
    # A sentence has spaces after its commas, and a spreadsheet pads a comment with empty cells.
    is_sentence = all(cell[:1] == " " and not is_number_or_date(cell) for cell in others)
    is_padded = width > 2 and not any(others)
    return not allows_hash_rows or (line.startswith("# ") and (is_sentence or is_padded))


def _split_commented_header(cells: list[str], dialect: Dialect, known: set[str]) -> list[str]:
    """NumPy writes its header as a comment."""
    names = [cells[0].lstrip("# "), *cells[1:]]
    if dialect.separator != " ":
        return names
    # Any comment may have as many words as there are columns.
    names = " ".join(names).split()
    return names if (LABEL_NAMES | WEAK_LABEL_NAMES | known).intersection(names) else []


def _fit_header(header: list[str], rows: list[list[str]], width: int) -> list[str]:
    if rows and all(len(row) == width == len(header) + 1 for row in rows):
        # R writes no name above its row names. Otherwise the rows end in a separator.
        first = {row[0] for row in rows if row[0].isdigit() or not is_number_or_date(row[0])}
        if len(first) == len(rows) and all(row[-1] for row in rows):
            return ["", *header]
    while len(header) > width and not header[-1].strip():
        header = header[:-1]
    return header
