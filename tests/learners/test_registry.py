"""A learner is one class and one registration."""

import csv
from typing import ClassVar

import numpy as np
import pytest

import tuner
from tests.support.docs import load_documented_function
from tuner.hyperparameters import ParameterRange
from tuner.learners.fitted_model import FittedModel
from tuner.learners.protocol import FitResult
from tuner.learners.registry import LEARNERS
from tuner.preprocessing.operations import make_operation


class NearestCentroid:
    search_space: ClassVar = {"sharpness": ParameterRange("sharpness", "logit scale", 1, 3)}
    defaults: ClassVar = {}

    def fit(self, params, fold, context):
        rows = fold.view.rows
        centroids = np.array([rows[fold.labels == k].mean(axis=0) for k in range(fold.class_count)])
        weight, bias = centroids.T, -0.5 * (centroids**2).sum(axis=1)
        dense = make_operation("dense", params["sharpness"] * weight, params["sharpness"] * bias)
        return FitResult(FittedModel((dense,)))


@pytest.fixture
def centroid_trial_number(run_cli, blobs_csv, load_optuna_trials, monkeypatch):
    monkeypatch.setitem(LEARNERS, "centroid", NearestCentroid())
    search = {"learner": ["mlp", "centroid"], "steps": 20}
    tuner.run(blobs_csv, trials=48, search=search, pruning=False)
    params = {number: params for number, _, _, params, _ in load_optuna_trials()}
    centroid = {n: p for n, p in params.items() if p["learner"] == "centroid"}
    assert 0 < len(centroid) < 48
    assert all(p.keys() == {"learner", "sharpness"} for p in centroid.values())
    assert len({p["sharpness"] for p in centroid.values()}) > 1
    return min(centroid)


def test_registered_learner_is_searched_stored_exported_and_predicts(
    run_cli, blobs_csv, centroid_trial_number
):
    assert run_cli("report").status == 0
    formats = ("--format", "torch", "--format", "onnx")
    exported = run_cli("export-best", "--trial", centroid_trial_number, "--out", "model", *formats)
    assert exported.status == 0, exported.stderr
    model = tuner.load("model")
    assert np.mean(model.predict(blobs_csv) == ["ant", "bee", "cat"] * 50) > 0.9
    with blobs_csv.open() as file:
        rows = [{name: float(row[name]) for name in "xyz"} for row in csv.DictReader(file)]
    expected = model.predict_proba(blobs_csv)
    predict_with_torch = load_documented_function("models.md", "torch_probabilities")
    np.testing.assert_allclose(predict_with_torch("model", rows), expected, atol=1e-4)
    pytest.importorskip("onnxruntime")
    predict_with_onnx = load_documented_function("models.md", "onnx_probabilities")
    np.testing.assert_allclose(predict_with_onnx("model", rows), expected, atol=1e-4)
