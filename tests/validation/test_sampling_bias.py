"""Labels that are not a random sample of the rows."""

import numpy as np
import pytest

import tuner
from tests.support.datasets import make_blobs, mask_labels
from tests.support.trials import QUICK_RUN, make_problem
from tuner.validation.task import TaskConfig
from tuner.validation.validation_set import PriorEstimator


@pytest.mark.parametrize("seed", range(20))
def test_random_labeled_subset_has_no_sampling_bias(seed):
    rows, true_labels = make_blobs(np.random.default_rng(seed), [0.85, 0.1, 0.05], separation=2)
    problem = make_problem(rows, np.where(np.arange(600) < 70, true_labels, -1), class_count=3)
    assert not problem.validation_set.has_sampling_bias


@pytest.mark.parametrize(
    ("counts", "rest"), [([25, 25], None), ([3, 25], None), ([0, 25], "usual")]
)
def test_oversampled_rare_class_is_predicted_at_its_true_rate(counts, rest):
    rows, true_labels = make_blobs(np.random.default_rng(0), [0.96, 0.04], row_count=3000)
    labels = mask_labels(true_labels, counts)
    result = tuner.run(rows, np.array(["usual", "rare", ""])[labels], rest=rest, **QUICK_RUN)
    is_flagged = result.model.predict(rows) == "rare"
    assert result.summary["unfair"]
    assert 0.02 < result.summary["shares"]["rare"] < 0.07
    assert is_flagged.mean() < 0.06
    assert is_flagged[(true_labels == 1) & (labels < 0)].mean() > 0.8


def test_rest_needs_enough_unlabeled_rows():
    with pytest.raises(tuner.TuneError, match="at least 20 unlabeled rows"):
        tuner.run(np.random.default_rng(0).normal(size=(30, 2)), ["a"] * 12 + [""] * 18, rest="b")


def make_biased_sample(separation, seed=0):
    """Class 1 has 25% of the rows and 70% of the labels."""
    rows, true_labels = make_blobs(np.random.default_rng(seed), [0.75, 0.25], 3000, 5, separation)
    return rows, true_labels, mask_labels(true_labels, [15, 35])


@pytest.mark.parametrize("seed", range(5))
def test_prior_is_recovered_from_biased_labels_of_separated_classes(seed):
    rows, _, labels = make_biased_sample(2, seed)
    problem = make_problem(rows, labels)
    assert problem.validation_set.has_sampling_bias
    assert problem.validation_set.prior.fractions[1] == pytest.approx(0.25, abs=0.13)


def test_fold_prior_ignores_the_held_out_labels():
    rows, _, labels = make_biased_sample(2)
    problem = make_problem(rows, labels)
    fold, estimator = problem.splits[0][0], PriorEstimator(problem.dataset, TaskConfig(), 0)
    assert (fold.labels[problem.validation_set.rows[fold.is_held_out]] < 0).all()
    assert (fold.prior.fractions == estimator.estimate_prior(fold.labels).fractions).all()
    assert (fold.prior.fractions != problem.validation_set.prior.fractions).all()


def test_interval_covers_the_score_under_bias_and_the_summary_names_the_remedy():
    rows, true_labels, labels = make_biased_sample(1)
    result = tuner.run(rows, labels, **QUICK_RUN)
    accuracy = np.mean(result.model.predict(rows) == true_labels)
    assert result.expected["low"] < accuracy < result.expected["high"]
    assert "--class-prior" in " ".join(result.summary["warnings"])


@pytest.mark.parametrize("class_prior", [{1: 0.25}, {0: 0.75, 1: 0.25}, ["1=25%"]])
def test_stated_prior_sets_the_predicted_class_fractions(class_prior):
    rows, true_labels, labels = make_biased_sample(0.5)
    result = tuner.run(rows, labels, class_prior=class_prior, **QUICK_RUN)
    assert result.summary["shares"] == pytest.approx({"0": 0.75, "1": 0.25})
    assert np.mean(result.model.predict(rows) == true_labels) > 0.68
    assert "--class-prior" not in repr(result)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["ant"], "CLASS=FRACTION"),
        (["ant=40"], "from 0 to 1"),
        (["dog=0.5"], "is not a class"),
        (["ant=0.7", "bee=0.7"], "sum to 1.4"),
        (["ant=0.2", "bee=0.2", "cat=0.2"], "sum to 0.6"),
        (["ant=0.2", "Ant=0.3"], "two fractions"),
    ],
)
def test_invalid_class_prior_is_rejected(run_cli, blobs_csv, values, message):
    result = run_cli("run", blobs_csv, *(f"--class-prior={value}" for value in values))
    assert result.status == 2
    assert message in result.stderr


def test_new_class_prior_starts_a_round(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 2)
    summary = run_cli("run", "--class-prior", "ant=0.5", "--trials", 2, "--json").json
    assert (summary["round"], summary["shares"]["ant"]) == (2, pytest.approx(0.5))
    assert run_cli("run", "--trials", 2, "--json").json["round"] == 2


def test_rest_prior_is_plausible_when_each_labeled_row_is_of_another_kind():
    rng = np.random.default_rng(0)
    kinds = np.where(rng.random(2000) < 0.07, rng.integers(6, size=2000), rng.integers(6, 40, 2000))
    rows = rng.normal(size=(40, 12))[kinds] + rng.normal(0, 0.05, (2000, 12))
    labels = np.full(2000, "", object)
    for kind, count in enumerate([2, 2, 1, 1, 1, 1]):
        labels[np.flatnonzero(kinds == kind)[:count]] = "alert"
    result = tuner.run(rows, labels, rest="normal", trials=2)
    assert 0.02 < result.summary["shares"]["alert"] < 0.15
