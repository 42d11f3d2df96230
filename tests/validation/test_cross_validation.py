"""Splits, and the cross-validation of one trial."""

import numpy as np
import pytest

import tuner
from tests.support.datasets import make_blobs, make_dataset, make_rings, mask_labels
from tests.support.trials import QUICK_RUN, make_problem, make_record, run_trial
from tuner.hyperparameters import TEACHERS
from tuner.validation.cross_validation import revalidate_stale_trials
from tuner.validation.splits import assign_folds, compute_group_ids


def test_folds_are_stratified_and_never_hold_out_a_class_with_one_row():
    labels = np.repeat([0, 1, 2, 3], [16, 8, 2, 1])
    folds = assign_folds(np.arange(27), labels, np.random.default_rng(0))
    assert np.bincount(folds[labels == 0]).tolist() == [4] * 4
    assert np.bincount(folds[labels == 1]).tolist() == [2] * 4
    assert len(set(folds[labels == 2])) == 2
    assert folds[-1] == -1


def test_duplicates_and_groups_stay_in_one_fold():
    rng = np.random.default_rng(0)
    rows, groups = rng.normal(size=(50, 3))[rng.integers(50, size=60)], rng.integers(90, size=60)
    dataset = make_dataset(rows, np.arange(60) % 2, groups=groups)
    folds = assign_folds(compute_group_ids(dataset, dataset.labeled_indices), dataset.labels, rng)
    is_linked = (rows[:, None] == rows).all(axis=2) | (groups[:, None] == groups)
    assert (folds[:, None] == folds)[is_linked].all()
    assert set(folds) == {0, 1, 2, 3}


def test_duplicates_are_split_if_new_rows_duplicate_labeled_rows():
    rows = np.random.default_rng(0).integers(2, size=(300, 1))
    result = tuner.run(rows, np.where(np.arange(300) < 30, rows[:, 0], -1), **QUICK_RUN)
    assert result.expected["value"] == 1


@pytest.mark.parametrize("teacher", TEACHERS)
def test_held_out_labels_do_not_leak_into_model_teacher_or_projection(teacher):
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(200) < 120, rng.integers(2, size=200), -1)
    problem = make_problem(rng.normal(size=(200, 60)), labels)
    result, model = run_trial(
        problem, teacher=teacher, teacher_weight=0.9, focus="directions", steps=200
    )
    logits = model.compute_logits(problem.dataset.compute_view("standard").rows[:120])[0]
    assert np.mean(logits.argmax(axis=1) == labels[:120]) > 0.78
    assert result.accuracy < 0.66


def test_trial_far_behind_the_reference_is_pruned():
    rows, true_labels = make_rings(np.random.default_rng(0))
    problem, reference = make_problem(rows, mask_labels(true_labels, [20, 20])), np.full(40, 0.05)
    assert "1 of 4" in run_trial(problem, 0, reference, hidden_layers=0)[0].pruned_reason
    assert run_trial(problem, 0, reference, teacher="graph")[0].pruned_reason is None


def test_model_with_diverged_weights_is_discarded():
    rows, true_labels = make_blobs(np.random.default_rng(0))
    problem = make_problem(rows, mask_labels(true_labels, [10, 10]))
    outputs = [run_trial(problem, learning_rate=r, steps=40) for r in np.geomspace(0.1, 100, 60)]
    models = [model for _, model in outputs if model]
    assert models
    assert any(result.has_diverged for result, _ in outputs)
    hidden_layers = [op for model in models for op in model.operations[:-1] if op.kind == "dense"]
    assert max(np.abs(layer.arrays[0]).max() for layer in hidden_layers) < 1e6


def test_trial_scored_on_another_validation_set_is_validated_again():
    rows, true_labels = make_blobs(np.random.default_rng(0))
    problem = make_problem(rows, mask_labels(true_labels, [10, 10]))
    result, _ = run_trial(problem, steps=40)
    stale, current = (
        make_record(0, {"steps": 40}, loss=9.0, arrays={"losses": np.zeros(n)}) for n in (320, 20)
    )
    revalidated = revalidate_stale_trials(problem, [stale, current], "default")
    assert [trial.loss for trial in revalidated] == [result.loss, 9.0]
