"""Teachers and projections, each on data that it is designed for."""

import numpy as np
import pytest

from tests.support.datasets import make_blobs, make_dataset, make_rings, mask_labels
from tests.support.trials import make_fold, make_problem, run_trial
from tuner.cache import ThreadSafeCache
from tuner.hyperparameters import FOCUSES, SCALINGS, TEACHERS
from tuner.learners.projection import fit_discriminant_projection
from tuner.learners.teachers import Teachers
from tuner.preprocessing.operations import apply_operations


def compute_teacher_accuracy(teacher, rows, true_labels, labels_per_class):
    fold = make_fold(rows, mask_labels(true_labels, [labels_per_class] * 2))
    return np.mean(
        Teachers(fold, ThreadSafeCache()).predict_proba(teacher).argmax(1) == true_labels
    )


def test_graph_teacher_separates_concentric_rings():
    rows, true_labels = make_rings(np.random.default_rng(0))
    assert compute_teacher_accuracy("graph", rows, true_labels, 3) > 0.95
    assert compute_teacher_accuracy("linear", rows, true_labels, 3) < 0.75


def test_gaussian_teacher_separates_classes_by_variance():
    rng = np.random.default_rng(0)
    true_labels = rng.integers(2, size=1500)
    rows = rng.normal(size=(1500, 12)) * (1 + 1.5 * true_labels[:, None])
    assert compute_teacher_accuracy("gaussians", rows, true_labels, 20) > 0.95


def test_tree_teacher_learns_an_interaction():
    rows = np.random.default_rng(0).uniform(-1, 1, (1000, 3))
    true_labels = (rows[:, 0] * rows[:, 1] > 0).astype(int)
    assert compute_teacher_accuracy("trees", rows, true_labels, 100) > 0.9


@pytest.mark.parametrize("focus", ["columns", "directions"])
def test_projection_amplifies_the_informative_column(focus):
    rng = np.random.default_rng(0)
    true_labels, rows = rng.integers(2, size=1000), rng.normal(size=(1000, 8))
    rows[:, 5] += 3 * true_labels
    view = make_dataset(rows, true_labels).compute_view("standard")
    projection = fit_discriminant_projection(focus, view, np.eye(2)[true_labels])
    norms = np.linalg.norm(projection.matrix, axis=1)
    assert norms[5] > 3 * np.delete(norms, 5).max()


@pytest.mark.parametrize("focus", FOCUSES)
@pytest.mark.parametrize("teacher", TEACHERS)
def test_fold_models_need_only_the_scaler_to_predict_new_rows(focus, teacher):
    rows, true_labels = make_blobs(np.random.default_rng(0), [1 / 3] * 3)
    problem = make_problem(rows[:400], mask_labels(true_labels[:400], [5, 5, 5]))
    _, model = run_trial(problem, focus=focus, teacher=teacher, steps=150)
    inputs = apply_operations(problem.dataset.fit_scaler("standard"), rows[400:].astype(np.float32))
    accuracies = np.mean(model.compute_logits(inputs).argmax(axis=2) == true_labels[400:], axis=1)
    assert len(accuracies) == 4
    assert accuracies.min() > 0.93


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("kind", ["three rows", "two values", "one outlier", "constant", "wide"])
def test_degenerate_datasets_are_fitted_as_well_as_they_allow(scaling, kind):
    rng = np.random.default_rng(0)
    row_count = {"three rows": 3, "two values": 3000, "wide": 14}.get(kind, 80)
    true_labels = np.arange(row_count) % 2
    signal = true_labels[:, None].astype(float)
    rows = {
        "three rows": signal + rng.normal(0, 0.05, (row_count, 2)),
        "two values": signal,
        "one outlier": np.column_stack([signal, np.append(rng.normal(size=row_count - 1), 1e30)]),
        "constant": np.zeros((row_count, 2)),
        "wide": 4 * signal + rng.normal(size=(row_count, 400)),
    }[kind]
    labels = np.where(np.arange(row_count) < min(10, row_count - 1), true_labels, -1)
    problem = make_problem(rows, labels)
    for focus, teacher in zip(FOCUSES, TEACHERS[1:], strict=True):
        result, _ = run_trial(problem, scaling=scaling, focus=focus, teacher=teacher, steps=60)
        probabilities = result.validation_probabilities
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, 1e-5)
        if kind == "constant":
            np.testing.assert_allclose(probabilities, 0.5, atol=0.2)
        elif (kind, scaling) != ("wide", "whitened"):  # Whitening makes 14 wide rows equidistant.
            np.testing.assert_array_equal(probabilities.argmax(axis=1), labels[labels >= 0])
