"""Columns given to --ignore stay off sheets and out of the database."""

from pathlib import Path

import polars as pl
import pytest


@pytest.fixture
def table_path(blobs_csv):
    table = pl.read_csv(blobs_csv)
    emails = pl.Series("email", [f"person{index}@secret.example" for index in range(len(table))])
    table.insert_column(0, emails).write_csv(blobs_csv)
    return blobs_csv


def database_contains(text):
    files = filter(Path.is_file, Path("studies").iterdir())
    return any(text.encode() in path.read_bytes() for path in files)


def record_answers(run_cli):
    pl.read_csv("sheet.csv").with_columns(label=pl.lit("ant")).write_csv("sheet.csv")
    assert run_cli("label", "sheet.csv", "--json").json["new"] == 10


@pytest.mark.parametrize(("role", "is_kept"), [(None, False), ("--group", False), ("--id", True)])
def test_an_ignored_column_is_withheld_unless_it_is_the_id(run_cli, table_path, role, is_kept):
    options = ["--ignore", "email", *([role, "email"] if role else [])]
    run_cli("suggest", table_path, *options, "--out", "sheet.csv")
    assert ("email" in pl.read_csv("sheet.csv").columns) == is_kept
    record_answers(run_cli)
    Path("unasked.csv").write_text("row,label\n2,ant\n")
    assert run_cli("label", "unasked.csv").status == 0
    pl.read_csv(table_path).reverse().write_csv(table_path)
    assert run_cli("run", "--trials", 1, "--json").json["data"]["labeled"] == 34
    assert database_contains("@secret") == is_kept


@pytest.mark.parametrize("command", [("run", "--trials", 1), ("suggest", "--out", "next.csv")])
def test_cells_stored_before_a_column_was_ignored_are_erased(run_cli, table_path, command):
    run_cli("suggest", table_path, "--out", "sheet.csv")
    record_answers(run_cli)
    assert database_contains("@secret")
    assert run_cli(*command, "--ignore", "email").status == 0
    assert not database_contains("@secret")
    assert run_cli("label", "sheet.csv", "--json").json["unchanged"] == 10


def test_answers_never_become_labels_of_a_formerly_ignored_column(run_cli, blobs_csv):
    pl.read_csv(blobs_csv).with_columns(other="label").write_csv(blobs_csv)
    run_cli("suggest", blobs_csv, "--label", "label", "--ignore", "other", "--out", "sheet.csv")
    record_answers(run_cli)
    assert (
        "labeled another column" in run_cli("run", "--label", "other", "--ignore", "label").stderr
    )
