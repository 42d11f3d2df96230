"""Writing of tables that may be opened in a spreadsheet, with their formulas escaped."""

import gzip
import io
import math
import os
import re
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from tuner.errors import TuneError
from tuner.files import write_atomically

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_MAX_COLUMN_WIDTH = 60
_EXCEL_DIGITS = 15
_CANONICAL_NUMBER = re.compile(r"(?!-0$)-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?")
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".xlsb", ".ods", ".npz", ".json", ".jsonl", ".zip")
_FORMULA = r"(?:\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^\s*(?:[+-]+|[+-] ?[$€£]?[0-9.,][0-9.,' ]*(?:[eE][+-]?[0-9]+)? ?[%€]?)?\s*$"


def write_table(batches: Iterable[pl.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write Excel, Parquet, TSV or CSV atomically, according to the suffix of `path`."""
    name = Path(path).name.lower()
    if name.endswith(_UNSUPPORTED_SUFFIXES):
        raise TuneError(f"cannot write {path}. End its name in .csv, .tsv, .xlsx or .parquet.")
    separator = "\t" if name.removesuffix(".gz").endswith((".tsv", ".tab")) else ","
    chunks = (chunk.encode() for chunk in format_csv_chunks(batches, separator))
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if name.endswith(".xlsx"):
            file.write(_serialize_excel(batches, str(path)))
        elif name.endswith(".parquet"):
            # Polars would report a failed write as a ComputeError, without its errno.
            pl.concat(batches, rechunk=False).write_parquet(buffer := io.BytesIO())
            file.write(buffer.getbuffer())
        elif name.endswith(".gz"):
            with gzip.GzipFile(Path(path).name, "wb", 3, file) as compressed:
                compressed.writelines(chunks)
        else:
            file.writelines(chunks)


def format_csv_chunks(batches: Iterable[pl.DataFrame], separator: str = ",") -> Iterator[str]:
    for index, batch in enumerate(batches):
        if index == 0:
            names = escape_formulas(pl.DataFrame({"name": batch.columns})).transpose()
            yield names.write_csv(include_header=False, separator=separator)
        # An empty string would be written as a pair of quotes.
        cells = escape_formulas(batch).with_columns(pl.col(pl.String).replace("", None))
        yield cells.write_csv(include_header=False, separator=separator)


def _serialize_excel(batches: Iterable[pl.DataFrame], name: str) -> memoryview:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    buffer, options = io.BytesIO(), {"constant_memory": True, "use_zip64": True}
    try:
        # After a failure, XlsxWriter leaves its temporary files, which hold the cells.
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,
            Workbook(buffer, options | {"tmpdir": directory}) as book,
        ):
            _write_worksheet(book, batches, name)
    except FileCreateError as error:
        # Release its open ZipFile now, while `buffer` is open, and raise the wrapped OSError.
        traceback.clear_frames(error.args[0].__traceback__)
        raise error.args[0] from None
    return buffer.getbuffer()


def _write_worksheet(book: Any, batches: Iterable[pl.DataFrame], name: str) -> None:
    sheet, row = book.add_worksheet(), 0
    sheet.freeze_panes(1, 0)
    for batch in batches:
        lengths = batch.select(pl.col(pl.String).str.len_chars().max().fill_null(0))
        if (
            row + len(batch) + (row == 0) > _MAX_ROWS
            or batch.width > _MAX_COLUMNS
            or any(size > _MAX_CELL_CHARACTERS for sizes in lengths.rows() for size in sizes)
        ):
            raise TuneError(f"{name} would exceed what an Excel sheet holds. Write a .csv.")
        if row == 0:
            wrapped, bold = book.add_format({"text_wrap": True}), book.add_format({"bold": True})
            for index, column in enumerate(batch.columns):
                size = max(len(column), 10, lengths[column][0] if column in lengths else 0)
                cell_format = wrapped if size > _MAX_COLUMN_WIDTH else None
                sheet.set_column(index, index, min(size, _MAX_COLUMN_WIDTH) + 2, cell_format)
                sheet.write_string(0, index, column, bold)
            row = 1
        for cells in batch.iter_rows():
            for index, cell in enumerate(cells):
                if _is_exact_in_excel(cell):
                    sheet.write_number(row, index, float(cell))
                elif cell not in (None, "") and cell == cell:
                    sheet.write_string(row, index, str(cell))
            row += 1


def _is_exact_in_excel(cell: Any) -> bool:
    """Return whether a number cell preserves `cell`. It does not for 007, 1.10 or 16 digits."""
    if isinstance(cell, float):
        return math.isfinite(cell) and float(f"{cell:.{_EXCEL_DIGITS}g}") == cell
    text = str(cell)
    digits = text.replace(".", "").lstrip("-0")
    return len(digits) <= _EXCEL_DIGITS and _CANONICAL_NUMBER.fullmatch(text) is not None


def escape_formulas(cells: pl.DataFrame) -> pl.DataFrame:
    """Prefix each formula with an apostrophe. Signed numbers are unchanged."""
    escaped = []
    for column in cells.select(pl.col(pl.String)):
        # Most columns hold only numbers, which a cast detects faster than a pattern.
        if column.cast(pl.Float64, strict=False).null_count() > column.null_count():
            is_formula = column.str.contains(f"^{_FORMULA}") & ~column.str.contains(_SIGNED_NUMBER)
            if is_formula.any():
                escaped.append(("'" + column).zip_with(is_formula, column).alias(column.name))
    return cells.with_columns(escaped)


def unescape_formulas(cells: pl.DataFrame) -> pl.DataFrame:
    names = [column.name for column in cells if column.str.starts_with("'").any()]
    return cells.with_columns(pl.col(names).str.replace(f"^'({_FORMULA})", "${1}"))


def unescape_names(names: list[str]) -> list[str]:
    return [re.sub(f"^'(?={_FORMULA})", "", name) for name in names]
