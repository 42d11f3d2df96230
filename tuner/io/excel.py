"""Reading of one worksheet of a workbook."""

import re
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import IO, Any

import fastexcel
import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.errors import Option, TuneError
from tuner.formatting import format_quoted_list, quote_text
from tuner.io import limits
from tuner.io.header import find_header
from tuner.io.rows import drop_filler_rows, drop_non_data_rows
from tuner.schema.cells import cast_to_text, make_unique_names, normalize_value
from tuner.schema.numbers import infer_file_decimal_mark
from tuner.schema.table import Table

_HEAD_ROWS = 200
_CELL_REFERENCE = re.compile(rb'<c [^>]*?\br="([A-Z]{1,3})([0-9]+)"')
_SHEET, _SETTINGS = Option("sheet"), "xl/workbook.xml"


def read_excel(path: Path, options: ReadOptions, expected_names: Sequence[str]) -> Table:
    try:
        is_1904 = _inspect_archive(path)
        book = fastexcel.read_excel(content := path.read_bytes())
        # `options.sheet` applies to a study's other workbooks only if they have several sheets.
        requested = None if expected_names and len(book.sheet_names) == 1 else options.sheet
        sheet, notes = _select_sheet(book, path.name, requested)
        grid = _load_cells(content, sheet, is_1904)
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise TuneError(
            f"{path.name} is not a readable workbook: it may be damaged, locked by a password"
            " or another kind of archive. Save the table as .xlsx or CSV."
        ) from error
    limits.check_column_count(path.name, grid.width)
    if not (filled := drop_filler_rows(Table(path.name, grid, np.arange(len(grid)) + 1), None)):
        raise TuneError(t"sheet {quote_text(sheet)} of {path.name} is empty. Give {_SHEET}.")
    head = filled.cells.head(_HEAD_ROWS).fill_null("").rows()
    header = find_header(head, options, expected_names)
    names, start = header.names, header.data_start
    # Skip empty columns, and those that only a title occupies.
    used = [
        index
        for index, column in enumerate(filled.cells[start:])
        if column.count() or (names and names[index].strip())
    ]
    names = names and [names[index] for index in used]
    notes += header.get_notes(path.name, filled.row_numbers[start]) if start < len(filled) else []
    offset = int(filled.row_numbers[start - 1] if start else filled.row_numbers[0] - 1)
    cells, row_numbers = grid[offset:, used], np.arange(offset, len(grid)) + 1
    cells.columns = make_unique_names(names, len(used))
    decimal_mark = infer_file_decimal_mark(head[start:], None)
    if decimal_mark == ",":
        # Number cells are formatted with a point. Only they, and not text, convert to booleans.
        flags = _load_sheet(content, sheet, "boolean")
        numbers = pl.concat(grid[flag.name].filter(flag.is_not_null()) for flag in flags)
        decimal_mark = "." if numbers.str.contains(r"^-?\d+\.\d{3}$").any() else ","
    table = Table(path.name, cells, row_numbers, bool(names), decimal_mark, tuple(notes))
    table = replace(table, epoch_serial_day=table.epoch_serial_day - 1462 * is_1904)
    return drop_non_data_rows(table, names, True, options.keep_empty_rows)


def _inspect_archive(path: Path) -> bool:
    """Return whether the workbook counts days from 1904, after checking each sheet's size."""
    if not zipfile.is_zipfile(path):
        return False
    # fastexcel holds a sheet as a dense rectangle, so one distant cell can exhaust memory.
    fix = "Delete any stray cell far from the table, or save it as CSV"
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                with archive.open(member) as sheet:
                    area = _measure_area(sheet)
                limits.check_limit(path.name, area, limits.MAX_SHEET_CELLS, "cells in a sheet", fix)
        settings = archive.read(_SETTINGS) if _SETTINGS in archive.namelist() else b""
    return bool(re.search(rb"date1904=.(1|true)", settings))


def _measure_area(sheet: IO[bytes]) -> int:
    """Cells are stored in order, so only the last filled cell of each row is examined."""
    letters, height = b"", 0
    while chunk := sheet.read(1 << 20):
        for row in chunk.split(b"</row>"):
            start = row.rfind(b"<c ", 0, max(row.rfind(b"</c>"), 0))
            if start >= 0 and (match := _CELL_REFERENCE.match(row, start)):
                letters, height = max(letters, match[1].rjust(3, b"@")), int(match[2])
    return height * sum((code - ord("@")) * 26**power for power, code in enumerate(letters[::-1]))


def _select_sheet(
    book: fastexcel.ExcelReader, source: str, requested: object
) -> tuple[str, list[str]]:
    names = book.sheet_names
    if requested is not None:
        by_key = {str(number): name for number, name in enumerate(names, 1)}
        by_key |= {normalize_value(name): name for name in names}
        if name := by_key.get(normalize_value(str(requested))):
            return name, []
        listing = format_quoted_list(names)
        raise TuneError(t"{source} has no sheet {quote_text(requested)}. {_SHEET} takes {listing}.")
    if len(names) == 1:
        return names[0], []
    sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
    sizes = {s.name: s.height * s.width * (s.visible == "visible") for s in sheets}
    # Sheets of notes and summaries are much smaller than the data.
    tables = [name for name in names if sizes[name] > max(sizes.values()) / 5] or names[:1]
    if len(tables) > 1:
        listing = format_quoted_list(tables)
        raise TuneError(t"{source} has tables on sheets {listing}. Choose with {_SHEET}.")
    return tables[0], [f"Read sheet {quote_text(tables[0])} of {source}; --sheet chooses another."]


def _load_sheet(content: bytes, sheet: str, dtype: Any) -> pl.DataFrame:
    book = fastexcel.read_excel(content)
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()


def _load_cells(content: bytes, sheet: str, is_1904: bool) -> pl.DataFrame:
    """Return every cell as text. fastexcel's own text rounds numbers to nine decimal places."""
    with ThreadPoolExecutor(2) as executor:
        texts, floats = executor.map(partial(_load_sheet, content, sheet), ("string", "float"))
    columns = []
    for text, value in zip(texts.cast(pl.String), floats, strict=True):
        if (is_rounded := (text.cast(pl.Float64, strict=False) != value).fill_null(False)).any():
            text = cast_to_text(value).zip_with(is_rounded, text)
        columns.append(_format_dates(text, is_1904) if text.str.contains(":").any() else text)
    return pl.DataFrame(columns)


def _format_dates(texts: pl.Series, is_1904: bool) -> pl.Series:
    """fastexcel formats a date with midnight, and a time or a duration as a date near day zero."""
    dates = texts.str.extract(r"^(\d{4}-\d\d-\d\d) \d\d:").str.to_date("%Y-%m-%d", strict=False)
    days = (dates - (date(1904, 1, 1) if is_1904 else date(1899, 12, 31))).dt.total_days()
    if not days.is_between(0, 1000).all():
        return texts.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
    days += (days >= 60) & (not is_1904)  # Excel counts 29 February 1900.
    durations = (days.cast(pl.String) + " days " + texts.str.slice(11)).str.strip_prefix("0 days ")
    return durations.fill_null(texts).alias(texts.name)
