"""The overwrite policy, for every command that writes."""

import shutil
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

import tuner

COMMANDS = {
    "predict": "out.csv",
    "label": "out.csv",
    "suggest": "out.csv",
    "report": "out.html",
    "export-best": "out",
    "Result.export": "out",
}


def read_files(path):
    paths = path.iterdir() if path.is_dir() else [path]
    return {file.name: file.read_bytes() for file in paths}


@pytest.fixture
def run_successfully(run_cli, blobs_csv):
    """Run a command that must succeed."""

    def run(*arguments):
        result = run_cli(*arguments)
        assert result.status == 0, result.stderr
        return result

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_only_an_unchanged_own_output_is_replaced_without_force(
    run_cli, run_successfully, blobs_csv, command
):
    def run_study(study, **options):
        results[study] = tuner.run(blobs_csv, study=study, trials=1, **options)
        run_successfully("export-best", "--study", study)

    def write(out, study="first", force=False):
        """Return the error message, or "" after a successful write."""
        if command == "Result.export":
            try:
                results[study].export(out, force=force)
            except tuner.TuneError as error:
                return str(error)
            return ""
        source = [f"models/{study}", blobs_csv] if command == "predict" else ["--study", study]
        result = run_cli(command, *source, "--out", out, *["--force"] * force)
        return result.stderr if result.status else ""

    def assert_needs_force(study="first"):
        before = read_files(out)
        assert "force" in write(out, study)
        assert read_files(out) == before
        assert not write(out, study, force=True)

    results, out = {}, Path(COMMANDS[command])
    run_study("first")
    run_study("second", hide_labels=0.2)
    file = out / "README.md" if command.endswith(("export", "best")) else out

    assert not write(out)
    assert not write(out)
    run_study("first", seed=1)  # A new round.
    assert not write(out)

    file.write_text(file.read_text() + "edited\n")
    assert_needs_force()
    assert "edited" not in file.read_text()

    assert_needs_force("second")
    assert_needs_force("first")

    shutil.rmtree(out) if out.is_dir() else out.unlink()
    file.parent.mkdir(exist_ok=True)
    file.write_text("a,b\n1,2\n")
    assert_needs_force()

    Path("link.csv").symlink_to(blobs_csv)
    for source in (blobs_csv, Path("link.csv"), Path("studies/studies.db")):
        before = source.read_bytes()
        assert write(source, force=True)
        assert source.read_bytes() == before


def test_predict_never_replaces_the_training_table_or_the_model(
    run_cli, run_successfully, blobs_csv
):
    run_successfully("run", blobs_csv, "--trials", 1)
    run_successfully("export-best", "--out", "model")
    shutil.copy(blobs_csv, "new.csv")
    for path in (blobs_csv, *Path("model").iterdir()):
        result = run_cli("predict", "model", "new.csv", "--out", path, "--force")
        assert "is an input" in result.stderr


@pytest.mark.parametrize("command", ["suggest", "label", "predict"])
@pytest.mark.parametrize("column", ["label", "guess", "my answer"])
def test_a_sheet_with_unrecorded_answers_is_kept(
    run_cli, run_successfully, blobs_csv, command, column
):
    run_successfully("run", blobs_csv, "--trials", 1)
    run_successfully("export-best", "--out", "model")
    run_successfully("suggest", "--out", "sheet.csv")
    sheet = pl.read_csv("sheet.csv").with_columns(pl.lit("dog").alias(column))
    sheet.write_csv("sheet.csv")
    source = ["model", blobs_csv] * (command == "predict")
    assert run_cli(command, *source, "--out", "sheet.csv").status == 2
    assert Path("sheet.csv").read_text() == sheet.write_csv()


@pytest.mark.parametrize("addition", [None, "column", "worksheet"])
def test_a_recorded_sheet_is_replaced_unless_it_holds_more(
    run_cli, run_successfully, blobs_csv, addition
):
    run_successfully("suggest", blobs_csv, "--out", "sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    book.active["H2"] = "ant"
    if addition == "column":
        book.active["I1"], book.active["I3"] = "second opinion", "bee"
    elif addition:
        book.create_sheet("notes")["A1"] = "row 7 is a wasp"
    book.save("sheet.xlsx")
    assert run_successfully("label", "sheet.xlsx", "--json").json["new"] == 1
    assert run_cli("label", "sheet.xlsx", "--out", "sheet.xlsx", "--force").status == 2
    assert run_cli("suggest", "--out", "sheet.xlsx").status == (2 if addition else 0)


def test_user_files_in_a_model_directory_are_kept(run_successfully, blobs_csv):
    run_successfully("run", blobs_csv, "--trials", 1)
    run_successfully("export-best", "--out", "model")
    user_files = dict.fromkeys(["weights-finetune.safetensors", "model.pt", "notes.txt"], b"mine")
    for name, content in user_files.items():
        Path("model", name).write_bytes(content)
    for seed, flags in ((1, []), (2, ["--force"])):
        run_successfully("run", "--trials", 1, "--seed", seed)
        run_successfully("export-best", "--out", "model", *flags)
        files = read_files(Path("model"))
        assert user_files.items() <= files.items()
        assert len(files) == len(user_files) + 3


def test_a_study_of_the_same_name_in_another_database_is_another_study(
    run_cli, run_successfully, blobs_csv
):
    for storage in ("a.db", "b.db"):
        run_successfully("run", blobs_csv, "--trials", 1, "--storage", storage)
    tuner.run(blobs_csv, trials=1, storage="a.db").export("model")
    run_successfully("export-best", "--storage", "a.db", "--out", "model")
    assert run_cli("export-best", "--storage", "b.db", "--out", "model").status == 2


def test_in_memory_studies_are_distinguished_by_their_columns(tmp_path):
    features, labels = np.random.default_rng(0).normal(size=(40, 3)), np.arange(40) % 2
    for seed in (0, 1):
        tuner.run(features, labels, trials=1, seed=seed).export(tmp_path)
    with pytest.raises(tuner.TuneError, match="force"):
        tuner.run(features[:, :2], labels, trials=1).export(tmp_path)


def test_outputs_are_recognized_after_the_project_moves(
    run_successfully, blobs_csv, tmp_path, monkeypatch
):
    for directory in ("before", "after"):
        if directory == "before":
            (tmp_path / directory).mkdir()
            shutil.copy(blobs_csv, directory)
        else:
            (tmp_path / "before").rename(tmp_path / directory)
        monkeypatch.chdir(tmp_path / directory)
        run_successfully("run", "blobs.csv", "--trials", 1)
        run_successfully("export-best")
        run_successfully("report")


def test_an_unwritable_log_does_not_fail_the_command(run_successfully, blobs_csv, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(blobs_csv))
    run_successfully("suggest", blobs_csv, "--out", "sheet.csv")
