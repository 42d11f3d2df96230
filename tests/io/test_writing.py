"""Written tables: exact values, and failures without a traceback."""

import resource
import signal
import tempfile
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest

from tuner.errors import TuneError
from tuner.io.writing import write_table

TEXT_CELLS = ["1.10", "2024.10", "123456789012345.67", "007", "-0", " 5", "<r><t>x</t></r>", "1e5"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((text, text) for text in TEXT_CELLS),
        *[("1.1", 1.1), ("-12", -12), ("0.000123456789012345", 0.000123456789012345)],
        *[(1e-6, 1e-6), (2.0, 2), (0.1 + 0.2, "0.30000000000000004"), (2**60, str(2**60))],
    ],
)
def test_excel_cell_is_a_number_only_if_that_preserves_it(tmp_path, cell, expected):
    write_table([pl.DataFrame({"value": [cell]})], tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"].value == expected


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
@pytest.mark.parametrize("row_count", [200, 5000])
def test_a_full_disk_gives_one_error_and_leaves_no_file(tmp_path, monkeypatch, name, row_count):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = pl.DataFrame({"value": np.random.default_rng(0).random(row_count)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(TuneError, match="too large"):
            write_table([table], tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(tmp_path.iterdir())


def test_a_workbook_may_exceed_the_zip32_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    write_table([pl.DataFrame({"value": range(500)})], tmp_path / "out.xlsx")
    assert openpyxl.load_workbook(tmp_path / "out.xlsx").active["A501"].value == 499


def test_the_gzip_header_holds_the_final_name(tmp_path):
    write_table([pl.DataFrame({"value": [1]})], tmp_path / "out.csv.gz")
    assert (tmp_path / "out.csv.gz").read_bytes()[10:].startswith(b"out.csv\0")
