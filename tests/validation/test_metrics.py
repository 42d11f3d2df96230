"""Metrics and their decision rules."""

import numpy as np
import pytest
from sklearn import metrics

import tuner
from tests.support.datasets import make_blobs
from tests.support.trials import QUICK_RUN
from tuner.validation.metrics import compute_score
from tuner.validation.task import TaskConfig


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, weights = rng.choice(3, 80, p=[0.6, 0.15, 0.25]), rng.uniform(0.5, 2, 80)
    probabilities = rng.dirichlet(np.ones(3), 80).round(1)
    classes, ranking = (labels, probabilities.argmax(axis=1)), (labels == 1, probabilities[:, 1])
    for metric, expected in {
        "accuracy": metrics.accuracy_score(*classes, sample_weight=weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(*classes, sample_weight=weights),
        "f1_macro": metrics.f1_score(*classes, average="macro", sample_weight=weights),
        "roc_auc": metrics.roc_auc_score(*ranking, sample_weight=weights),
        "average_precision": metrics.average_precision_score(*ranking, sample_weight=weights),
    }.items():
        actual = compute_score(TaskConfig(metric, 1), labels, probabilities, classes[1], weights)
        assert actual == pytest.approx(expected), metric


def test_metric_sets_the_decision_rule():
    rows, true_labels = make_blobs(np.random.default_rng(0), [0.9, 0.1], 2000, separation=1)
    labels = np.where(np.arange(2000) < 200, true_labels, -1)
    plain, balanced = (
        tuner.run(rows, labels, metric=metric, **QUICK_RUN).model.predict(rows)
        for metric in ("accuracy", "balanced_accuracy")
    )
    assert np.mean(plain == true_labels) > np.mean(balanced == true_labels)
    recalls = [metrics.balanced_accuracy_score(true_labels, p) for p in (plain, balanced)]
    assert recalls[1] > recalls[0] + 0.05


def test_test_rows_without_the_positive_class_get_no_ranking_score():
    rows, true_labels = make_blobs(np.random.default_rng(0), [0.8, 0.2])
    labels = np.where(np.arange(600) < 50, true_labels, -1)
    test = (rows[true_labels == 0], true_labels[true_labels == 0])
    result = tuner.run(rows, labels, test=test, metric="roc_auc", **QUICK_RUN)
    assert "test" not in result.summary
    assert "no roc_auc" in repr(result)
