"""Copying, deleting and renaming whole studies."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import optuna
import polars as pl
import pytest
from sqlalchemy import MetaData, func, select

import tuner
from tests.storage.test_formats import copy_study
from tuner.storage.database import Database

DATABASE_PATH = Path("studies/studies.db")


@pytest.fixture
def two_round_study(run_cli, blobs_csv):
    """Study "blobs" has a label from a sheet, and follows another study in its database."""
    run_cli("run", shutil.copy(blobs_csv, "other.csv"), "--trials", 1)
    blobs_csv.write_text(blobs_csv.read_text().replace("ant", "confidential"))
    run_cli("run", blobs_csv, "--trials", 2)
    run_cli("suggest", "--out", "sheet.csv", "-n", 1)
    pl.read_csv("sheet.csv").with_columns(label=pl.lit("bee")).write_csv("sheet.csv")
    run_cli("label", "sheet.csv")
    assert run_cli("run", "--trials", 2, "--json").json["round"] == 2


def count_rows(storage):
    def count_each_table(connection):
        metadata = MetaData()
        metadata.reflect(connection)
        return {
            name: connection.scalar(select(func.count()).select_from(table))
            for name, table in metadata.tables.items()
            if name.startswith(("stud", "trial", "tuner_")) and name != "tuner_format"
        }

    with Database(storage) as database:
        return database.read(count_each_table)


def test_a_copy_resumes_reports_and_exports_as_its_original(
    run_cli, two_round_study, storage, load_optuna_trials
):
    def collect_outputs(directory, database):
        flags = ("--study", "blobs", "--storage", database)
        summary = run_cli("run", "--trials", 3, "--json", *flags).json
        run_cli("export-best", "--out", directory, "--round", 1, *flags)
        run_cli("report", "--out", f"{directory}/report.html", *flags)
        files = {path.name: path.read_bytes() for path in Path(directory).iterdir()}
        trials = load_optuna_trials("blobs (round 2)", database)
        assert len(files) == 4 and len(trials) == 3 and trials[2][3]["noise"] == 0.5
        return summary | {"seconds": 0, "storage": ""}, files, trials

    study = optuna.load_study(study_name="blobs", storage=f"sqlite:///{DATABASE_PATH}")
    study.enqueue_trial({"noise": 0.5})
    assert run_cli("copy", "--study", "blobs", "--to", storage, "--json").json["rounds"] == 2
    tuner.copy_study("blobs", "a/b/back.db", storage)
    assert "already has" in run_cli("copy", "--study", "blobs", "--to", storage).stderr
    assert count_rows("a/b/back.db") == count_rows(storage)
    expected = collect_outputs("original", DATABASE_PATH)
    assert collect_outputs("copy", storage) == expected
    assert collect_outputs("back", "a/b/back.db") == expected
    tuner.delete_study("blobs", storage)
    assert set(count_rows(storage).values()) == {0}


def test_a_copy_of_format_1_exports_the_same_model(run_cli):
    copy_study("1-annotated")
    tuner.copy_study("tickets", "copy.db")
    run_cli("export-best", "--out", "original")
    run_cli("export-best", "--out", "copy", "--storage", "copy.db")
    assert Path("copy/model.json").read_bytes() == Path("original/model.json").read_bytes()


def test_delete_leaves_no_bytes_and_keeps_other_studies(run_cli, two_round_study):
    def read_files():
        return b"".join(path.read_bytes() for path in Path("studies").rglob("*") if path.is_file())

    tuner.copy_study("other", "expected.db")
    # An open connection keeps the write-ahead log from being removed.
    with closing(sqlite3.connect(DATABASE_PATH, autocommit=True)) as connection:
        connection.execute("PRAGMA secure_delete=OFF")
        connection.execute("CREATE TABLE scratch AS SELECT * FROM tuner_blobs")
        connection.execute("DROP TABLE scratch")
        for flags, expected_text in ((["blobs"], "--yes"), (["blobs (round 1)", "--yes"], "round")):
            assert expected_text in run_cli("delete", "--study", *flags).stderr
        with Database() as database, database.acquire_lock("blobs"):
            assert "is running" in run_cli("delete", "--study", "blobs", "--yes").stderr
        assert run_cli("delete", "--study", "blobs", "--yes", "--json").json["rounds"] == 2
        assert b"confidential" not in read_files() and b"blobs (round" not in read_files()
    assert count_rows(None) == count_rows("expected.db")
    assert run_cli("export-best", "--json").json["study"] == "other"


def test_copy_names_its_own_flag_and_modifies_no_other_file(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1)
    content = blobs_csv.read_bytes()
    for destination in (blobs_csv, "studies", ":memory:", "mysql://me@127.0.0.1/db"):
        assert "--to" in run_cli("copy", "--study", "blobs", "--to", destination).stderr
    assert blobs_csv.read_bytes() == content


def test_a_study_renamed_in_optuna_is_found_under_both_names(
    run_cli, blobs_csv, storage, load_optuna_trials
):
    run_cli("run", blobs_csv, "--storage", storage, "--trials", 1)
    url = Database(storage).location.url.render_as_string(hide_password=False)
    # These are the steps of the dashboard's "rename".
    trials = optuna.load_study(study_name="blobs", storage=url).trials
    optuna.create_study(study_name="renamed", storage=url).add_trials(trials)
    optuna.delete_study(study_name="blobs", storage=url)
    for name, count in (("blobs", 2), ("renamed", 3)):
        result = run_cli("run", "--storage", storage, "--study", name, "--trials", count)
        assert "Resuming" in result.stderr
        assert len(load_optuna_trials("renamed", storage)) == count
    optuna.delete_study(study_name="renamed", storage=url)
    for command in ("list", "report"):
        assert "deleted in Optuna" in run_cli(command, "--storage", storage).stderr
    tuner.delete_study("blobs", storage)
    assert set(count_rows(storage).values()) == {0}
