"""Studies and models of every format open with the results that their version recorded.

Version 0.1.0 wrote formats/1-annotated: a study of two rounds with labels from a sheet, a second
sheet that is filled in but not imported, and in expected.json its output for these commands.
"""

import gzip
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.support.permissions import make_read_only, run_unprivileged
from tuner.storage.migrations import FORMAT_VERSION, upgrade_record

FORMATS = Path(__file__).parents[1] / "formats"
EXPECTED = json.loads((FORMATS / "1-annotated" / "expected.json").read_text())
# The current format has a directory once it is released.
RELEASED_VERSIONS = range(1, FORMAT_VERSION + (FORMATS / str(FORMAT_VERSION)).exists())
DATABASE_PATH = Path("studies/studies.db")


def copy_study(name):
    shutil.copytree(FORMATS / name, ".", dirs_exist_ok=True)
    DATABASE_PATH.parent.mkdir()
    DATABASE_PATH.write_bytes(gzip.decompress(Path("studies.db.gz").read_bytes()))


def execute_sql(statement):
    with closing(sqlite3.connect(DATABASE_PATH, autocommit=True)) as connection:
        return connection.execute(statement).fetchall()


def assert_contains(actual, expected):
    """Later versions may add keys, at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == pytest.approx(expected, abs=1e-6)


def export_and_predict(run_cli, arguments):
    """Return the first class's probabilities, and those that 0.1.0 recorded."""
    assert run_cli("export-best", "--out", "exported", *arguments.split()).status == 0
    actual = tuner.load("exported").predict_proba(Path("new.csv"))[:, 0]
    return actual, np.array(EXPECTED["probabilities"][arguments])


def compute_logit_correlation(*probabilities):
    """Calibration is affine in the logits of two classes, so it leaves this at 1."""
    is_precise = probabilities[1] < 0.999995  # The recorded values have six decimals.
    return np.corrcoef([np.log(p[is_precise] / (1 - p[is_precise])) for p in probabilities])[0, 1]


@pytest.fixture
def format_1_study(run_cli):
    copy_study("1-annotated")


@pytest.mark.parametrize("version", RELEASED_VERSIONS)
def test_a_stored_study_and_model_give_their_recorded_predictions(run_cli, version):
    copy_study(str(version))
    assert run_cli("list", "--json").json["studies"][0]["trials"] == 4
    assert run_cli("export-best", "--trial", "best", "--out", "one").status == 0
    assert run_cli("export-best", "--out", "all").status == 0
    expected = json.loads(Path("probabilities.json").read_text())
    for directory in ("model", "all"):
        actual = tuner.load(directory).predict_proba(Path("new.csv"))
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("number", [1, 2])
def test_format_1_exports_each_round(run_cli, format_1_study, number):
    np.testing.assert_allclose(*export_and_predict(run_cli, f"--round {number}"), atol=1e-5)


@pytest.mark.parametrize("number", range(4))
def test_format_1_exports_each_trial_with_a_new_temperature(run_cli, format_1_study, number):
    assert compute_logit_correlation(*export_and_predict(run_cli, f"--trial {number}")) > 0.99


@pytest.mark.parametrize("number", [0, 1])
def test_a_format_1_trial_is_retrained_on_its_original_split(run_cli, format_1_study, number):
    execute_sql("DELETE FROM tuner_blobs WHERE name LIKE 'networks %'")
    # The class prior and the temperature are estimated anew, so only the classes must agree.
    actual, expected = export_and_predict(run_cli, f"--trial {number}")
    np.testing.assert_array_equal(actual > 0.5, expected > 0.5)
    splits = [
        upgrade_record("trial", {"number": number}, label_count=count).document["split_index"]
        for count in (299, 300)
    ]
    assert splits == [number, 0]


def test_format_1_is_listed_and_reported_without_being_modified(run_cli, format_1_study):
    content = DATABASE_PATH.read_bytes()
    assert_contains(run_cli("list", "--json").json, EXPECTED["list"])
    assert run_cli("report").stderr == ""
    text = " ".join(re.sub("<[^>]+>", " ", Path("reports/tickets.html").read_text("utf-8")).split())
    for phrase in ("80 rows, 23 labeled", "77.0% and 100.0%", "access 14 hardware 9", "1 16 3 100"):
        assert phrase in text
    assert DATABASE_PATH.read_bytes() == content


def test_format_1_opens_in_a_read_only_directory(format_1_study):
    with make_read_only(DATABASE_PATH.parent):
        for command in (["report"], ["export-best", "--trial", "0"]):
            result = run_unprivileged(*command)
            assert result.returncode == 0, result.stderr


def test_format_1_trials_inform_the_adaptive_trials(format_1_study):
    summary = tuner.run(trials=80).summary
    assert (summary["round"], summary["trials"]) == (2, 80)


def test_format_1_resumes_its_round_and_its_labeling(run_cli, format_1_study):
    summary, recomputed = run_cli("run", "--json").json, ("expected", "gain", "shares")
    assert_contains(summary, {k: v for k, v in EXPECTED["run"].items() if k not in recomputed})
    assert summary["expected"]["value"] == pytest.approx(EXPECTED["run"]["expected"]["value"])
    assert execute_sql("SELECT version FROM tuner_format") == [(FORMAT_VERSION,)]
    trials = []
    assert tuner.run(trials=6, progress=trials.append).summary["round"] == 2
    assert [trial.number for trial in trials] == [4, 5]
    networks = [trial.params for trial in trials if trial.params["learner"] == "mlp"]
    assert {(params["hidden_width"], params["steps"]) for params in networks} == {(4, 40)}
    np.testing.assert_allclose(*export_and_predict(run_cli, "--round 1"), atol=1e-5)
    assert_contains(run_cli("label", "pending.csv", "--json").json, EXPECTED["label"])
    summary = run_cli("run", "--trials", 1, "--json").json
    assert (summary["round"], summary["data"]["labeled"]) == (3, 26)
