"""The statistics that the report shows."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import confusion_matrix

from tests.support.trials import make_record
from tuner.learners.fitted_model import FittedModel
from tuner.model.builder import assess_trials
from tuner.model.diagnostics.held_out import (
    compute_calibration_bins,
    compute_confusion_matrix,
    find_suspect_labels,
    predict_out_of_fold,
)
from tuner.model.diagnostics.sensitivity import compute_effects, compute_score_grid
from tuner.model.ensemble import Ensemble, EnsembleMember
from tuner.storage.database import Database
from tuner.storage.studies import load_study
from tuner.study.results import load_predictor
from tuner.validation.problem import build_problem
from tuner.validation.task import TaskConfig


def make_random_params(rng, trials=75):
    params = {f"inert{i}": rng.random(trials).tolist() for i in range(10)}
    return params | {"kind": rng.choice(["a", "b", "c"], trials).tolist(), "fixed": [1] * trials}


def test_influential_hyperparameters_are_found_strongest_first():
    rng = np.random.default_rng(0)
    params = make_random_params(rng) | {"peaked": rng.uniform(-1, 1, 75).tolist()}
    scores = 2 * (np.array(params["kind"]) == "b") - np.square(params["peaked"])
    actual = compute_effects(params, scores + rng.normal(0, 0.1, 75))
    assert [effect.name for effect in actual if effect.is_significant] == ["kind", "peaked"]
    assert max(actual[0].groups, key=lambda group: group.score).values[0] == "b"
    # A group of fraction p that outranks all the rest explains 3p(1 - p) of the ranks' variance.
    p = params["kind"].count("b") / 75
    assert actual[0].explained_variance == pytest.approx(3 * p * (1 - p), abs=0.04)
    assert "fixed" not in [effect.name for effect in actual]


@pytest.mark.parametrize("spread", [0, 1])
def test_inert_hyperparameters_are_rarely_significant(spread):
    rng = np.random.default_rng(0)
    studies = [
        compute_effects(make_random_params(rng, 30), rng.normal(0.9, spread, 30)) for _ in range(20)
    ]
    assert sum(any(effect.is_significant for effect in actual) for actual in studies) <= 4 * spread


def test_the_ramp_grid_averages_the_trials_in_each_cell():
    xs, ys = np.tile([0.0, 1, 0, 1], 4), np.tile([0.0, 0, 1, 1], 4)
    cells = compute_score_grid(xs, ys, xs + 10 * ys + np.repeat([-1, 1, -1, 1], 4))
    actual = {(cell.x_range[0], cell.y_range[0]): (cell.score, cell.trial_count) for cell in cells}
    assert actual == {(0, 0): (0, 4), (0.5, 0): (1, 4), (0, 0.5): (10, 4), (0.5, 0.5): (11, 4)}


def test_the_confusion_matrix_is_scikit_learns():
    labels, predicted = np.random.default_rng(0).integers(4, size=(2, 50))
    assert (
        compute_confusion_matrix(labels, predicted, 4) == confusion_matrix(labels, predicted)
    ).all()


def test_calibration_shows_overconfidence_where_there_is_some():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.5, 1, 20_000)
    labels = (rng.random(20_000) > np.minimum(confidence, 0.7)).astype(int)
    low, *_, high = compute_calibration_bins(labels, np.column_stack([confidence, 1 - confidence]))
    assert (low.confidence, low.accuracy) == pytest.approx((0.55, 0.55), abs=0.02)
    assert (high.confidence, high.accuracy) == pytest.approx((0.95, 0.7), abs=0.02)


def test_the_only_row_of_a_class_is_not_called_mislabeled():
    probabilities = np.array([[0.9, 0.1, 0], [0.4, 0.6, 0], [0.02, 0.98, 0], [1, 0, 0]])
    actual = find_suspect_labels(np.array([0, 0, 0, 2]), probabilities, np.array([2, 3, 7, 9]))
    assert actual == [(7, 0, 1, 0.98)]


def test_out_of_fold_probabilities_equal_those_of_the_assessment(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 6)
    with Database() as database:
        round_ = load_study(database).get_round()
        trials, ensemble, dataset = (
            round_.load_trials(),
            load_predictor(round_).ensemble,
            round_.dataset,
        )
    assessment = assess_trials(build_problem(dataset, TaskConfig(), seed=0), trials)
    mean = sum(w * trials[n].validation_probabilities for n, w in assessment.member_weights.items())
    temperature, offsets = assessment.calibration
    expected = softmax(np.log(mean) / temperature + offsets, axis=1)
    np.testing.assert_allclose(predict_out_of_fold(ensemble, trials), expected, atol=1e-5)


def test_out_of_fold_probabilities_include_the_ensembles_offsets():
    member = EnsembleMember(0, "range", 1.0, FittedModel(()))
    ensemble = Ensemble({}, (member,), 1.0, np.log([1, 3]), np.ones(2))
    trial = make_record(0, arrays={"held_out": np.array([[0.5, 0.5]])})
    assert predict_out_of_fold(ensemble, [trial])[0] == pytest.approx([0.25, 0.75])
