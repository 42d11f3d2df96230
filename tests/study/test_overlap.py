"""Rows of --test that are also labeled training rows."""

from pathlib import Path

import polars as pl
import pytest


@pytest.fixture
def table(blobs_csv):
    """Every row of blobs.csv with its true label. The file itself labels the first 24."""
    return pl.read_csv(blobs_csv).with_columns(label=pl.Series(["ant", "bee", "cat"] * 50))


def test_labeled_rows_and_answered_rows_are_left_out_of_the_test_score(run_cli, blobs_csv, table):
    table[:40].reverse().write_csv("test.csv", separator=";", decimal_comma=True, float_precision=5)
    summary = run_cli("run", blobs_csv, "--test", "test.csv", "--trials", 1, "--json").json
    assert summary["test"]["rows"] == 16
    Path("sheet.csv").write_text("row,label\n26,ant\n")
    run_cli("label", "sheet.csv")
    assert "leaves out 25 rows of the 40 in test.csv" in run_cli("run", "--trials", 1).stdout


def test_the_training_file_as_test_file_gives_no_test_score(run_cli, blobs_csv):
    assert (
        "test" not in run_cli("run", blobs_csv, "--test", blobs_csv, "--trials", 1, "--json").json
    )


def test_equal_features_under_another_id_are_another_row(run_cli, table):
    table.with_row_index("key").write_csv("train.csv")
    table.with_row_index("key", 1000).write_csv("test.csv")
    assert (
        "150 test rows"
        in run_cli("inspect", "train.csv", "--test", "test.csv", "--id", "key").stdout
    )


def test_simulate_leaves_out_the_same_rows(run_cli, table):
    table[:100].write_csv("train.csv")
    table[90:].write_csv("test.csv")
    command = ("simulate", "train.csv", "--rounds", 1, "--seeds", 1, "--trials", 1, "--test")
    assert "leaves out 10 rows" in run_cli(*command, "test.csv").stdout
    assert "every --test row" in run_cli(*command, "train.csv").stderr
