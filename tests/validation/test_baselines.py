"""Baselines, and the score on rows without a near-duplicate."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import tuner
from tests.support.datasets import make_blobs, make_dataset, make_rings
from tests.support.trials import QUICK_RUN, make_problem
from tuner.validation.baselines import score_baselines
from tuner.validation.near_duplicates import cluster_near_duplicates


def test_baselines_agree_with_scikit_learn():
    rows, true_labels = make_rings(np.random.default_rng(0))
    rows[:, 0] += true_labels
    labels = np.where(np.arange(len(rows)) < 200, true_labels, -1)
    baselines = score_baselines(make_problem(rows, labels))
    assert baselines["majority"] == pytest.approx(np.bincount(labels[:200]).max() / 200)
    for name, model in (
        ("logistic", LogisticRegression()),
        ("forest", RandomForestClassifier(30, random_state=0)),
    ):
        expected = cross_val_score(model, rows[:200], labels[:200], cv=4).mean()
        assert baselines[name] == pytest.approx(expected, abs=0.05)


def test_summary_says_when_the_model_does_not_beat_the_majority_class():
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(300) < 60, np.arange(300) % 6 == 0, -1)
    summary = tuner.run(rng.normal(size=(300, 4)), labels, unlabeled_marker=-1, **QUICK_RUN).summary
    assert summary["baselines"]["majority"] == pytest.approx(5 / 6)
    assert any("does not beat" in warning for warning in summary["warnings"])


def test_no_verdict_without_a_supervised_only_trial(run_cli, blobs_csv):
    assert run_cli("run", blobs_csv, "--trials", 1, "--json").json["verdict"] is None
    assert "Too few trials" in run_cli("export-best").stdout
    assert run_cli("report").status == run_cli("list").status == 0


def test_near_duplicates_with_random_classes_get_a_score_near_chance():
    rng = np.random.default_rng(0)
    clusters = np.arange(600) % 40
    rows = rng.normal(size=(40, 8))[clusters] + rng.normal(0, 0.01, (600, 8))
    labels = np.where(np.arange(600) < 160, rng.integers(2, size=40)[clusters], -1)
    summary = tuner.run(rows, labels, unlabeled_marker=-1, **QUICK_RUN).summary
    assert summary["expected"]["value"] > 0.9
    assert summary["without_near_duplicates"] < 0.72
    assert any("near-duplicate" in warning for warning in summary["warnings"])


@pytest.mark.parametrize("width", [1, 2, 10])
@pytest.mark.parametrize("separation", [1, 100])
def test_dense_or_well_separated_classes_are_not_near_duplicates(width, separation):
    rows, labels = make_blobs(np.random.default_rng(0), (0.5, 0.5), 200, width, separation)
    assert cluster_near_duplicates(make_dataset(rows, labels)) is None
