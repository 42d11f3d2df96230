"""Delimited text, parsed by Polars in batches.

Polars pads short rows and can lose rows to a stray quote, so each line that is not a well-formed
record is first dropped, rewritten, or rejected with its row number.
"""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import starmap, takewhile
from pathlib import Path

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.errors import Option, TuneError
from tuner.formatting import format_count, quote_text
from tuner.io import limits
from tuner.io.dialect import Dialect, split_records
from tuner.io.layout import FileLayout, infer_file_layout, is_blank_row, is_comment
from tuner.io.rows import MAX_FOOTER_ROWS, drop_non_data_rows, is_footnote
from tuner.io.writing import unescape_formulas
from tuner.schema.cells import TRAILING_COMMENT
from tuner.schema.dates import is_number_or_date
from tuner.schema.table import Table

BATCH_CHARACTERS = 1 << 22
# The record pattern for more columns would exceed the size limit of Polars' regex engine.
_MAX_PATTERN_WIDTH = 2000

type LineBatches = Iterator[tuple[list[str], bool]]


def read_delimited(
    source: str, batches: LineBatches, options: ReadOptions, expected_names: Sequence[str]
) -> Iterator[Table]:
    lines, is_last = next(batches)
    layout = infer_file_layout(source, lines, options, expected_names)
    parser = _BatchParser(layout, layout.first_row_number, options.keep_empty_rows)
    yield parser.parse_lines(lines[layout.first_line :], is_last)
    yield from starmap(parser.parse_lines, batches)


def read_line_batches(path: Path, encoding: str) -> LineBatches:
    """Yield lists of lines, and whether each is the last. A short remainder joins the last list."""
    with path.open("rb") as file:
        opener = gzip.open if file.read(2) == b"\x1f\x8b" else open

    def read_text() -> str:
        text, limit = stream.read(BATCH_CHARACTERS), limits.MAX_LINE_CHARACTERS
        line_end, fix = stream.readline(limit + 1), "Check that it has one row on each line"
        limits.check_limit(path.name, len(line_end), limit, "characters in a line", fix)
        return text + line_end

    try:
        with opener(path, "rt", encoding=encoding) as stream:
            text = read_text().lstrip("\ufeff")
            # UTF-16 without a byte order mark decodes as UTF-8 with null characters.
            if text.count("\0", 0, 400) > len(text[:400]) / 10:
                raise UnicodeError
            while len(following := read_text()) >= BATCH_CHARACTERS / 2:
                yield text.split("\n")[:-1], False
                text = following
            yield (text + following).rstrip("\n").split("\n"), True
    except LookupError as error:
        raise TuneError(t"{Option('encoding', encoding)} is unknown. Try cp1252.") from error
    except UnicodeError as error:
        raise TuneError(
            t"{path.name} is not {encoding} text. Name its encoding: {Option('encoding', 'cp1252')}"
            t" for CSV from Excel on Windows, or {Option('encoding', 'utf-16')} for Unicode text."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise TuneError(f"{path.name} is truncated or damaged. Copy it again.") from error


@dataclass
class _BatchParser:
    """`pending` holds the lines of a quoted cell that the next batch may close."""

    layout: FileLayout
    row_number: int
    keep_empty_rows: bool
    pending: Sequence[str] = ()
    allows_short_rows: bool = False
    notes: tuple[str, ...] = ()

    def parse_lines(self, lines: list[str], is_last: bool) -> Table:
        layout, (separator, quote, width) = self.layout, self.layout.dialect
        lines = [*self.pending, *lines]
        if separator == " ":
            lines = [line if quote in line else " ".join(line.split()) or line for line in lines]
        lines, row_numbers = self._repair_lines(lines, is_last)
        # The leading line keeps Polars from taking the first bytes for a compression signature.
        text = "\n".join(["", *lines, ""])
        cells = pl.read_csv(
            text.encode(),
            has_header=False,
            skip_lines=1,
            separator=separator,
            quote_char=quote,
            schema=layout.template.cells.schema,
            raise_if_empty=False,
        )
        cells = unescape_formulas(cells) if "'" in text else cells
        notes = (*layout.template.notes, *self.notes)
        if self.allows_short_rows:
            notes += (f"Short rows of {layout.template.name} are read as ending in empty cells.",)
        table = replace(layout.template, cells=cells, row_numbers=row_numbers, notes=notes)
        return drop_non_data_rows(table, layout.header, is_last, self.keep_empty_rows or width == 1)

    def _repair_lines(self, lines: list[str], is_last: bool) -> tuple[list[str], np.ndarray]:
        """Return the text of each data record in well-formed CSV, and its row number."""
        layout, (separator, quote, width) = self.layout, (dialect := self.layout.dialect)
        is_final = is_last or sum(map(len, self.pending)) > 2 * limits.MAX_CELL_CHARACTERS
        starts_record, is_data = np.ones((2, len(lines)), bool)
        rows, self.pending = {}, ()
        for record in split_records(lines, dialect, _find_malformed(lines, dialect), is_final):
            cells, start, end = record
            starts_record[start + 1 : end] = is_data[start:end] = False
            if not cells:
                starts_record[start], self.pending = False, lines[start:]
            elif width > 1 and is_comment(record, lines, width, layout.allows_hash_rows):
                if len(cells) == width and cells[0][1:2].strip() and not self.notes:
                    rows_like = f"Rows of {layout.template.name} such as {quote_text(lines[start])}"
                    self.notes = (f"{rows_like} are read as comments.",)
            elif (self.keep_empty_rows or lines[start].strip()) and (
                len(cells) == width or not is_blank_row(cells)
            ):
                rows[start], is_data[start] = cells, True
        row_numbers = self.row_number + np.cumsum(starts_record) - 1
        self.row_number += int(starts_record.sum())
        indices = np.flatnonzero(is_data).tolist()
        if any(len(cells) != width for cells in rows.values()):
            others = split_records(lines, dialect, (i for i in indices if i not in rows))
            rows = dict(sorted((rows | {start: cells for cells, start, _ in others}).items()))
            self._fit_ragged_rows(rows, row_numbers, is_last)
        for index, cells in rows.items():
            quoted = (cell and quote + cell.replace(quote, 2 * quote) + quote for cell in cells)
            lines[index] = separator.join(quoted) or 2 * quote
        return [lines[index] for index in indices], row_numbers[is_data]

    def _fit_ragged_rows(
        self, rows: dict[int, list[str]], row_numbers: np.ndarray, is_last: bool
    ) -> None:
        """Pad or truncate each of `rows` to the table's width in place, or raise."""
        width = self.layout.dialect.width
        ragged = [index for index, cells in rows.items() if len(cells) != width]
        footer = set(takewhile(lambda index: is_footnote(rows[index]), reversed(rows)))
        footer = footer if is_last and len(footer) <= MAX_FOOTER_ROWS else set()
        if any(len(rows[index]) < width and index not in footer for index in ragged):
            self.allows_short_rows |= _omits_trailing_empty_cells(list(rows.values()), width)
        last_cells = {cells[-1].strip() for cells in rows.values() if len(cells) == width}
        for index in ragged:
            cells = rows[index]
            if not "".join(cells[width:]).strip():
                is_valid = len(cells) > width or self.allows_short_rows or index in footer
            elif is_valid := (last := _strip_comment(cells[width - 1 :], last_cells)) is not None:
                cells = [*cells[: width - 1], last or ""]
            if not is_valid:
                raise _make_ragged_row_error(self.layout, row_numbers[index], cells)
            rows[index] = cells[:width] + [""] * (width - len(cells))


def _find_malformed(lines: list[str], dialect: Dialect) -> Sequence[int]:
    """Return the indices of the lines that may not be one record of `dialect.width` cells."""
    if not 1 < dialect.width <= _MAX_PATTERN_WIDTH:
        return range(len(lines))
    separator, quote = pl.escape_regex(dialect.separator), dialect.quote
    unquoted = rf"[^\s{quote}]+" if separator == " " else f"[^{separator}{quote}]*"
    cell = f"(?:{unquoted}|{quote}(?:[^{quote}]|{quote}{quote})*{quote})"
    texts = pl.Series(lines, dtype=pl.String)
    is_record = texts.str.contains(f"^{cell}(?:{separator}{cell}){{{dialect.width - 1}}}$")
    return (~is_record | texts.str.contains(r"^ *#|^\s*$")).arg_true().to_list()


def _omits_trailing_empty_cells(rows: Sequence[list[str]], width: int) -> bool:
    """Whether many rows are short, none ends in an empty cell, and no short one looks shifted."""
    short_ends = [row[-1].strip() for row in rows if len(row) < width]
    last, previous = ({row[width - n].strip() for row in rows if len(row) >= width} for n in (1, 2))
    is_shifted = not all(map(is_number_or_date, (last - previous).intersection(short_ends)))
    are_common = not last or len(short_ends) >= max(3, len(rows) / 20)
    are_fragments = sum(2 * len(row) < width for row in rows) > len(short_ends) / 2
    return are_common and "" not in last and not (is_shifted or are_fragments)


def _strip_comment(cells: list[str], last_cells: set[str]) -> str | None:
    """Return a row's last cell, if the excess `cells` are a comment that contains separators."""
    if TRAILING_COMMENT.match(" ".join(cells[1:]).strip()):
        return cells[0]
    text = TRAILING_COMMENT.sub("", cells[0]).strip()
    return text if TRAILING_COMMENT.search(cells[0]) and (not text or text in last_cells) else None


def _make_ragged_row_error(layout: FileLayout, row_number: int, cells: list[str]) -> TuneError:
    count, width = len(cells), layout.dialect.width
    fix = "Add the missing cells" if count < width else "Quote any cell that holds the separator"
    if any(cell.lstrip().startswith(layout.dialect.quote) for cell in cells):
        fix = "Close its open quote"
    return TuneError(
        f"row {row_number} of {layout.template.name} has {format_count(count, 'cell')}, but the"
        f" table has {width} columns. {fix}, or remove the row."
    )
