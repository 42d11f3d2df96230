"""Simulations of the labeling loop."""

from pathlib import Path

import polars as pl
import pytest

from tuner.model.diagnostics.learning_curves import compare_strategies
from tuner.report.summary import format_simulation

QUICK_SCHEDULE = ("--start", 9, "--batch", 5, "--rounds", 3, "--seeds", 1, "--trials", 2)


@pytest.fixture
def full_csv(blobs_csv):
    header, *lines = blobs_csv.read_text().splitlines()
    lines = [f"{line.rpartition(',')[0]},{'abc'[index % 3]}" for index, line in enumerate(lines)]
    blobs_csv.write_text("\n".join([header, *lines]))
    return blobs_csv


def test_strategies_share_their_first_round_and_nothing_is_stored(run_cli, full_csv):
    curves = run_cli("simulate", full_csv, *QUICK_SCHEDULE, "--json").json["strategies"]
    auto, random = (curves[name]["runs"][0] for name in ("auto", "random"))
    assert auto[0] == random[0]
    assert [(p["labels"], p["fair"]) for p in auto] == [(9, 9), (14, 10), (19, 11)]
    assert [(p["labels"], p["fair"]) for p in random] == [(9, 9), (14, 14), (19, 19)]
    assert auto[-1]["test"] > 0.8
    assert list(Path().iterdir()) == [Path(full_csv.name)]


def test_a_class_without_a_label_yet_counts_as_errors(run_cli, full_csv):
    pl.read_csv(full_csv).with_columns(pl.col("x") + 0.01).write_csv("test.csv")
    arguments = ("--test", "test.csv", "--start", 2, "--rounds", 1, "--trials", 2, "--json")
    runs = run_cli("simulate", full_csv, *arguments).json["strategies"]["random"]["runs"]
    assert all(run[0]["test"] <= 2 / 3 for run in runs)


@pytest.mark.parametrize("arguments", [("--batch", 0), ("--start", 1), ("--rounds", 99)])
def test_an_invalid_schedule_is_rejected(run_cli, full_csv, arguments):
    result = run_cli("simulate", full_csv, *arguments)
    assert result.status == 2 and arguments[0] in result.stderr


def test_a_partly_labeled_table_is_rejected(run_cli, blobs_csv):
    assert "fully labeled" in run_cli("simulate", blobs_csv).stderr


def test_labels_are_saved_only_from_where_a_curve_stays_ahead():
    def make_run(*scores):
        return [[{"labels": 10 * (1 + index), "test": score} for index, score in enumerate(scores)]]

    runs = {"auto": make_run(0.5, 0.8, 0.625, 0.875), "margin": make_run(0.5, 0.9, 0.9, 0.7)}
    actual = compare_strategies(
        "t.csv", "accuracy", runs | {"random": make_run(0.5, 0.6, 0.7, 0.75)}
    )
    assert "auto saves 5 of 40 labels: it reaches random's 75.0% with 35." in format_simulation(
        actual
    )
    assert "margin saves no labels" in format_simulation(actual)
