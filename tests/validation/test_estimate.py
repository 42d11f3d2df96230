"""Ensemble selection, the expected score and the verdict."""

import numpy as np
import pytest

import tuner
from tests.support.datasets import make_blobs, make_rings, mask_labels
from tests.support.trials import QUICK_RUN, make_problem, make_record, run_trial
from tuner.hyperparameters import SCALINGS, TEACHERS
from tuner.model.builder import assess_trials
from tuner.validation.calibration import compute_brier_scores
from tuner.validation.selection import MAX_MEMBERS, select_members


def make_scored_record(number, probabilities, labels, **fields):
    losses = compute_brier_scores(probabilities, labels)
    arrays = {"held_out": probabilities, "losses": losses}
    return make_record(
        number, {"scaling": str(number)}, loss=losses.mean(), arrays=arrays, **fields
    )


def test_trial_that_leaves_the_ensemble_never_returns():
    rng, trials, dropped, members = np.random.default_rng(0), [], set(), set()
    for number in range(200):
        params = {"scaling": rng.choice(SCALINGS[:3]), "teacher": rng.choice(TEACHERS)}
        trials.append(
            make_record(number, params, loss=rng.random(), arrays={"losses": np.zeros(9)})
        )
        dropped |= (members | {number}) - (members := set(select_members(trials, MAX_MEMBERS)))
        assert not dropped & members
    assert min(trials, key=lambda trial: trial.loss).number in members


def test_estimate_is_unbiased_by_selection_among_random_predictors():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    problem = make_problem(rng.normal(size=(90, 2)), np.append(labels, [-1] * 30))
    trials = [
        make_scored_record(n, rng.dirichlet([0.3, 0.3], 60), labels, supervised_only=n % 4 == 1)
        for n in range(200)
    ]
    assessment = assess_trials(problem, trials)
    mean = sum(trials[number].validation_probabilities for number in assessment.member_weights)
    assert np.mean(mean.argmax(axis=1) == labels) > 0.75
    assert assessment.expected.low < 0.5 < assessment.expected.high
    assert assessment.verdict.outcome == "no clear gain"


def test_verdict_is_helped_if_unlabeled_rows_reveal_the_class_covariances():
    rng = np.random.default_rng(0)
    true_labels = rng.integers(2, size=2000)
    rows = rng.normal(size=(2000, 16)) * (1 + 1.2 * true_labels[:, None])
    result = tuner.run(rows[:1500], mask_labels(true_labels[:1500], [25, 25]), trials=48)
    accuracy = np.mean(result.model.predict(rows[1500:]) == true_labels[1500:])
    assert result.verdict == "helped"
    assert accuracy > 0.9
    assert result.expected["low"] < accuracy < result.expected["high"]


def test_interval_is_uninformative_with_one_validated_class():
    rows, true_labels = make_blobs(np.random.default_rng(0))
    labels = mask_labels(true_labels, [9, 1])
    result = tuner.run(rows, labels, metric="balanced_accuracy", **QUICK_RUN)
    assert (result.expected["low"], result.expected["high"]) == pytest.approx((0, 1), abs=1e-6)
    assert result.verdict == "no clear gain"


def test_poor_trial_assessed_alone_does_not_get_the_ensemble_score():
    rows, true_labels = make_rings(np.random.default_rng(0))
    problem = make_problem(rows, mask_labels(true_labels, [20, 20]))
    trials = [
        make_record(number, **vars(run_trial(problem, number, hidden_layers=layer_count)[0]))
        for number, layer_count in enumerate([2, 2, 2, 0])
    ]
    assert assess_trials(problem, trials).expected.value > 0.95
    assert assess_trials(problem, trials, trial_number=3).expected.value < 0.8


def test_verdict_does_not_credit_a_method_for_an_easier_split():
    rng, labels = np.random.default_rng(0), np.arange(60) % 2
    problem = make_problem(rng.normal(size=(200, 2)), np.append(labels, [-1] * 140))
    # Every trial is right on split 0 and wrong on a third of the rows on split 1.
    by_split = [np.eye(2)[labels], np.eye(2)[labels ^ (np.arange(60) < 20)]]
    roles = [(False, 0), (False, 1), (True, 1)] * 6
    trials = [
        make_scored_record(
            n, 0.1 + 0.8 * by_split[split], labels, supervised_only=only, split_index=split
        )
        for n, (only, split) in enumerate(roles)
    ]
    assert assess_trials(problem, trials).verdict == ("no clear gain", 0)
