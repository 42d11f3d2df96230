"""The scikit-learn estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tuner import LabeledKFold, PseudoLabelClassifier

TRUE_LABELS = np.arange(150) % 3
X = np.random.default_rng(0).normal(4 * np.eye(3)[TRUE_LABELS])
IS_LABELED = np.arange(150) % 5 == 0
Y = np.where(IS_LABELED, TRUE_LABELS, -1)


def make_classifier(**parameters) -> PseudoLabelClassifier:
    return PseudoLabelClassifier(trials=1, n_jobs=1, **parameters)


EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "repeated rows change the folds and batches"
}


@parametrize_with_checks([make_classifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_it_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_cloned_and_pickled_silently_and_leaves_no_file(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    pipeline = make_pipeline(StandardScaler(), make_classifier()).fit(X, Y)
    assert pipeline.classes_.tolist() == [0, 1, 2]
    assert (pipeline.predict(X) == TRUE_LABELS).mean() > 0.9
    assert pipeline[-1].expected_["low"] <= pipeline[-1].expected_["value"]
    for copy in (pickle.loads(pickle.dumps(pipeline)), clone(pipeline).fit(X, Y)):
        np.testing.assert_array_equal(copy.predict_proba(X), pipeline.predict_proba(X))
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("blank", [-1, None, np.nan])
def test_probabilities_follow_the_sorted_classes_however_unlabeled_rows_are_marked(blank):
    names = np.array(["bee", "Cat", "ant"], object)[TRUE_LABELS]
    fitted = make_classifier().fit(X, np.where(IS_LABELED, names, blank).tolist())
    assert fitted.classes_.tolist() == ["Cat", "ant", "bee"]
    assert (fitted.classes_[fitted.predict_proba(X).argmax(axis=1)] == names).mean() > 0.9


def test_minus_one_beside_one_is_a_class_and_beside_zero_and_one_is_unlabeled():
    signs = np.where(TRUE_LABELS == 0, -1, 1)
    fitted = make_classifier().fit(X, signs)
    assert fitted.classes_.tolist() == [-1, 1]
    assert fitted.score(X, np.full(150, -1)) == pytest.approx(1 / 3, abs=0.05)
    assert make_classifier().fit(X, TRUE_LABELS - 1).classes_.tolist() == [0, 1]
    assert make_classifier(unlabeled_marker="").fit(X, TRUE_LABELS - 1).classes_.tolist() == [
        -1,
        0,
        1,
    ]


@pytest.mark.parametrize("blank", ["unlabeled", "?", None])
def test_score_leaves_out_the_rows_that_fit_takes_for_unlabeled(blank):
    y = np.where(IS_LABELED, np.array(["ant", "bee", "cat"], object)[TRUE_LABELS], blank)
    fitted = make_classifier().fit(X, y)
    assert fitted.score(X, y) == np.mean(fitted.predict(X[IS_LABELED]) == y[IS_LABELED])


def test_cross_validation_scores_only_labeled_rows():
    assert cross_val_score(make_classifier(), X, Y, cv=2).min() > 0.8


@pytest.mark.parametrize("blank", [-1, None, np.nan])
def test_labeled_k_fold_tests_each_labeled_row_once_and_trains_on_all_others(blank):
    y = [label if label >= 0 else blank for label in Y.tolist()]
    folds = list(LabeledKFold(3).split(X, y))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(0, 150, 5))
    assert all(sorted([*train, *test]) == list(range(150)) for train, test in folds)
    scores = cross_val_score(make_classifier(), X, y, cv=LabeledKFold(2), scoring="accuracy")
    assert scores.min() > 0.8


def test_labeled_k_fold_trains_on_no_row_of_a_tested_group():
    groups = np.arange(150) // 10
    for train, test in LabeledKFold(3).split(X, Y, groups):
        assert set(groups[train]) == set(range(15)) - set(groups[test])


def test_groups_keep_near_duplicates_from_inflating_the_estimate():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 5)
    rows = rng.normal(size=(30, 20))[groups] + 0.01 * rng.normal(size=(150, 20))
    assert make_classifier().fit(rows, groups % 2).expected_["value"] > 0.8
    assert make_classifier().fit(rows, groups % 2, groups=groups).expected_["value"] < 0.7


def test_sample_weights_decide_between_conflicting_labels_and_zero_removes_a_row():
    rows, labels = np.random.default_rng(0).normal(size=(150, 2)), np.arange(150) % 2
    for favored in (0, 1):
        fitted = make_classifier().fit(rows, labels, np.where(labels == favored, 20, 1))
        assert (fitted.predict(rows) == favored).mean() > 0.9
    weighted = make_classifier().fit(X, Y, np.arange(150) >= 10)
    expected = make_classifier().fit(X[10:], Y[10:]).predict_proba(X)
    np.testing.assert_array_equal(weighted.predict_proba(X), expected)


def test_a_negative_n_jobs_counts_back_from_the_cores():
    assert PseudoLabelClassifier(trials=1, n_jobs=-2).fit(X, Y).score(X, Y) > 0.9


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_may_hold_categories_and_missing_cells(frame):
    size = np.where(np.arange(150) % 7, X[::-1, 0] % 1, np.nan)
    table = frame({"colour": np.array(["red", "green", "blue"])[TRUE_LABELS], "size": size})
    fitted = make_classifier().fit(table, Y)
    assert fitted.feature_names_in_.tolist() == ["colour", "size"]
    assert fitted.score(table, TRUE_LABELS) > 0.95


@pytest.mark.parametrize("kind", ["boolean", object, "category"])
def test_true_and_false_with_missing_values_come_back_as_true_and_false(kind):
    predicted = (
        make_classifier()
        .fit(X, pd.Series(TRUE_LABELS == 0, dtype=kind).where(IS_LABELED))
        .predict(X)
    )
    assert predicted.dtype == bool and (predicted == (TRUE_LABELS == 0)).mean() > 0.9
