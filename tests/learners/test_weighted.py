"""Logistic regression and boosted trees, with and without pseudo-labels."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.support.datasets import make_blobs, make_rings, mask_labels
from tests.support.trials import make_fold, make_problem, run_trial
from tuner.hyperparameters import FOCUSES
from tuner.learners.protocol import HELD_OUT, UNLABELED, FitContext, FitInterruptedError
from tuner.learners.registry import LEARNERS, resolve_params
from tuner.preprocessing.operations import apply_operations, make_operation

each_learner = pytest.mark.parametrize("learner", ["linear", "boosting"])


def fit_model(learner, fold, supervised_only=True, stop=0, **params):
    context = FitContext(supervised_only, np.random.default_rng(0), "numba", np.full(1, stop, "u1"))
    return (
        LEARNERS[learner]
        .fit(resolve_params("default", {"learner": learner, **params}), fold, context)
        .model
    )


@pytest.mark.parametrize("l2_penalty", [0.02, 0.5])
def test_logistic_regression_matches_scikit_learn(l2_penalty):
    rows, true_labels = make_blobs(np.random.default_rng(0), [0.5, 0.3, 0.2], 90, separation=1.5)
    fold = make_fold(rows, true_labels)
    inputs, weights = fold.view.rows, fold.prior.class_weights[true_labels]
    expected = LogisticRegression(alpha=l2_penalty * inputs.var(axis=0).sum(), tol=1e-8)
    expected.fit(inputs, true_labels, weights)
    actual = fit_model("linear", fold, l2_penalty=l2_penalty).predict_proba(inputs)
    np.testing.assert_allclose(actual, expected.predict_proba(inputs), atol=0.01)


def test_trees_learn_an_interaction_that_the_linear_model_cannot():
    rows = np.random.default_rng(0).uniform(-1, 1, (1000, 4))
    true_labels = (rows[:, 0] * rows[:, 1] > 0).astype(int)
    fold = make_fold(rows, mask_labels(true_labels, [100, 100]))
    linear, trees = (
        np.mean(fit_model(learner, fold).compute_logits(fold.view.rows).argmax(1) == true_labels)
        for learner in ("linear", "boosting")
    )
    assert linear < 0.65
    assert trees > 0.93


def test_tree_operation_reads_the_first_level_as_the_most_significant_digit():
    splits, leaves = [[[1, 0.5], [0, 0.5]], [[0, 9], [0, 9]]], np.arange(1, 9).reshape(2, 4, 1)
    inputs = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0.5]], np.float32)
    outputs = apply_operations([make_operation("trees", splits, leaves)], inputs)
    assert outputs.ravel().tolist() == [6, 7, 8, 9, 6]


def test_pseudo_labels_pass_the_teachers_knowledge_to_the_trees():
    rows, true_labels = make_rings(np.random.default_rng(0))
    teacher = np.eye(2, dtype=np.float32)[true_labels]
    fold = make_fold(rows, mask_labels(true_labels, [8, 8]), teacher_probabilities=teacher)
    models = (
        fit_model("boosting", fold, flag, teacher_weight=0.9, alpha_peak=2.5)
        for flag in (True, False)
    )
    supervised, taught = (
        np.mean(model.compute_logits(fold.view.rows).argmax(1) == true_labels) for model in models
    )
    assert taught > max(0.9, supervised + 0.1)


@each_learner
@pytest.mark.parametrize(
    ("supervised_only", "marker", "is_used"),
    [(False, UNLABELED, True), (False, HELD_OUT, False), (True, UNLABELED, False)],
)
def test_only_pseudo_label_fits_train_on_unlabeled_rows(learner, supervised_only, marker, is_used):
    rows, true_labels = make_blobs(np.random.default_rng(0), row_count=100, separation=2)
    labels = mask_labels(true_labels, [10, 10])
    labels[-30:] = marker
    folds = make_fold(rows, labels), make_fold(rows, labels)
    # Permuting each feature among these rows preserves the variances, which the learners read.
    permuted = folds[1].view.rows[-30:]
    np.random.default_rng(1).permuted(permuted, axis=0, out=permuted)
    first, second = (
        fit_model(learner, fold, supervised_only).compute_logits(folds[0].view.rows)
        for fold in folds
    )
    assert np.allclose(first, second, atol=1e-5) != is_used


@each_learner
@pytest.mark.parametrize("focus", FOCUSES)
def test_stacked_fold_models_predict_new_rows(learner, focus):
    rows, true_labels = make_blobs(np.random.default_rng(0), [1 / 3] * 3)
    problem = make_problem(rows[:400], mask_labels(true_labels[:400], [45, 45, 45]))
    _, model = run_trial(problem, learner=learner, focus=focus, teacher="trees")
    inputs = apply_operations(problem.dataset.fit_scaler("standard"), rows[400:].astype(np.float32))
    accuracies = np.mean(model.compute_logits(inputs).argmax(axis=2) == true_labels[400:], axis=1)
    assert len(accuracies) == 4
    assert accuracies.min() > 0.95


@each_learner
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("focus", ["none", "relevance"])
def test_constant_features_yield_the_class_prior(learner, focus):
    problem = make_problem(np.zeros((60, 2)), np.where(np.arange(60) < 20, np.arange(60) % 2, -1))
    result, _ = run_trial(problem, learner=learner, focus=focus, column_set="dependent")
    np.testing.assert_allclose(result.validation_probabilities, 0.5, atol=0.15)


@each_learner
def test_stop_flag_interrupts_the_fit(learner):
    with pytest.raises(FitInterruptedError):
        fit_model(learner, make_fold(*make_blobs(np.random.default_rng(0))), stop=1)


@pytest.mark.parametrize("learner", list(LEARNERS))
@pytest.mark.parametrize("heavy_class", [0, 1])
def test_sample_weights_decide_between_conflicting_labels(learner, heavy_class):
    rows, labels = np.random.default_rng(0).normal(size=(40, 2)).repeat(2, 0), np.arange(80) % 2
    weights = np.where(labels == heavy_class, 900.0, 100.0)
    fold = make_fold(rows, labels)._replace(sample_weights=weights)
    probabilities = fit_model(learner, fold).predict_proba(fold.view.rows)
    assert probabilities[:, heavy_class].mean() == pytest.approx(0.9, abs=0.05)
