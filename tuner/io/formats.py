"""Dispatch on the file format, which the first bytes determine, and the binary formats."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.errors import TuneError
from tuner.formatting import format_quoted_list
from tuner.io.delimited import LineBatches, read_delimited, read_line_batches
from tuner.io.frames import convert_to_table
from tuner.io.limits import MAX_UNPACKED_BYTES, check_column_count, check_limit
from tuner.schema.table import Table

_BATCH_CELLS = 2_000_000
_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_UNSUPPORTED_SIGNATURES = (
    *(b"%PDF", b"\x89PNG", b"\xff\xd8\xff", b"SQLite format", b"\x93NUMPY", b"\x89HDF"),
    *(b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"ARROW1"),
)
_JSON_COMMENT = "(?:#|//|```)"
_UNSUPPORTED_TEXT = {
    "markup": r"(?i)\A\s*<(?:\?xml|!doctype|html|table)",
    "an ARFF file": r"(?im)^\s*@relation\s",
    # Three lines of a label and index:value pairs, which are not all times of day.
    "a libsvm file": r"(?m)\A(?:#.*\n)*(?:[-+\d.,]*(?!(?: \d\d?:\d\d)+$)"
    r"(?: (?:qid|\d+):[-+.\de]+)+ *(?:#.*)?\n){3}",
}


def read_file(path: Path, options: ReadOptions, expected_names: Sequence[str]) -> Iterator[Table]:
    try:
        if (scan := scan_parquet(path)) is not None:
            yield from _read_parquet(scan, path.name)
            return
        if path.exists() and not path.is_file():
            raise TuneError(f"{path} is a pipe, or a directory without Parquet parts. Give a file.")
        signature = _read_signature(path)
        if signature.startswith(_UNSUPPORTED_SIGNATURES):
            raise TuneError(
                f"{path.name} is not in a supported format. Save it as CSV (optionally gzipped),"
                " Excel, Parquet, JSON Lines or .npz."
            )
        if is_workbook(path):
            from tuner.io.excel import read_excel

            yield read_excel(path, options, expected_names)
        elif signature.startswith(_ZIP_SIGNATURE):
            yield _read_npz(path)
        else:
            yield from _read_text(path, options, expected_names)
    except OSError as error:
        reason = error.strerror or error
        raise TuneError(f"cannot read {path}: {reason}. Check the path.") from error


def _read_signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def is_workbook(path: Path) -> bool:
    """Tell a workbook from an .npz. Raise if either exceeds `MAX_UNPACKED_BYTES`."""
    if not (path.is_file() and _read_signature(path)[:4] in (_ZIP_SIGNATURE, _XLS_SIGNATURE)):
        return False
    if not zipfile.is_zipfile(path):
        return path.suffix != ".npz"
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_limit(path.name, size, MAX_UNPACKED_BYTES, "bytes unpacked", "Save it as CSV")
        return not all(name.endswith(".npy") for name in archive.namelist())


def _read_text(path: Path, options: ReadOptions, expected_names: Sequence[str]) -> Iterator[Table]:
    batches = read_line_batches(path, options.encoding or "utf-8")
    lines, is_last = next(batches)
    batches = chain([(lines, is_last)], batches)
    head = "".join(f"{line[:2000]}\n" for line in lines[:200])
    for description, pattern in _UNSUPPORTED_TEXT.items():
        if re.search(pattern, head):
            raise TuneError(f"{path.name} is {description}, which is not read. Convert it to CSV.")
    if re.match(rf'(?:{_JSON_COMMENT}.*\n)*\s*(?:\[\s*)?\{{\s*"', head):
        return iter([_read_json(path.name, batches)])
    if head.startswith("#separator"):  # A Zeek log, whose other directives are comments.
        lines[:200] = [line.removeprefix("#fields\t") for line in lines[:200]]
    return read_delimited(path.name, batches, options, expected_names)


def _read_json(source: str, batches: LineBatches) -> Table:
    """Read JSON Lines or an array of records. The fields of a nested object become columns."""
    lines = chain.from_iterable(lines for lines, _ in batches)
    text = "\n".join(line for line in lines if not re.match(_JSON_COMMENT, line)).lstrip().encode()
    try:
        read_records = pl.read_json if text.startswith(b"[") else pl.read_ndjson
        cells = read_records(text, infer_schema_length=None)
        if {"annotations", "data"} <= set(cells.columns):
            raise TuneError(f"{source} is a nested Label Studio export. Export CSV or JSON-MIN.")
        while nested := [column.name for column in cells if column.dtype == pl.Struct]:
            cells = cells.unnest(nested, separator=".")
    except pl.exceptions.PolarsError as error:
        raise TuneError(f"{source} is not valid JSON records. Save it as CSV.") from error
    return replace(convert_to_table(cells, name=source), row_numbers=np.arange(len(cells)) + 1)


def scan_parquet(path: Path) -> pl.LazyFrame | None:
    """Return None unless `path` is a Parquet file or a directory of parts."""
    if not path.is_dir():
        is_parquet = path.is_file() and _read_signature(path).startswith(b"PAR1\x15")
        return pl.scan_parquet(path, glob=False) if is_parquet else None
    # Spark keeps unfinished parts and checksums under names that start with "_" or ".".
    files = (file for file in sorted(path.rglob("*.parquet")) if file.is_file())
    parts = [file for file in files if all(n[0] not in "._" for n in file.relative_to(path).parts)]
    return pl.scan_parquet(parts, glob=False, hive_partitioning=True) if parts else None


def _read_parquet(scan: pl.LazyFrame, source: str) -> Iterator[Table]:
    try:
        check_column_count(source, width := len(scan.collect_schema()))
        offset = 0
        for batch in scan.collect_batches(chunk_size=_BATCH_CELLS // max(width, 1)):
            table = convert_to_table(batch, name=source)
            yield replace(table, row_numbers=table.row_numbers + offset)
            offset += len(table)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise TuneError(f"{source} is damaged Parquet, or its parts differ. Resave it.") from error


def _read_npz(path: Path) -> Table:
    """Read the array `X`, and `y` if present."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            names = arrays.files
            loaded = {name.lower(): arrays[name] for name in names if name.lower() in ("x", "y")}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise TuneError(
            f"{path.name} is damaged or holds Python objects, which are never loaded."
            " Save arrays of numbers or of strings."
        ) from error
    if "x" not in loaded:
        raise TuneError(
            f"{path.name} holds {format_quoted_list(names)}, but no X."
            " Save it with numpy.savez(file, X=rows, y=labels)."
        )
    return convert_to_table(loaded["x"], loaded.get("y"), path.name)
