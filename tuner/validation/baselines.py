"""Cross-validated scores of untuned supervised models, on the study's own splits."""

import numpy as np

from tuner.learners.prior import ClassPrior
from tuner.learners.protocol import FitContext, FoldData
from tuner.learners.registry import LEARNERS
from tuner.learners.trees import predict_with_extra_trees
from tuner.preprocessing.dataset import FeatureView
from tuner.validation.metrics import compute_majority_score, compute_score
from tuner.validation.problem import Problem


def score_baselines(problem: Problem) -> dict[str, float]:
    """Return the task's metric by baseline name, or nothing if no row can be held out."""
    validation, class_count = problem.validation_set, problem.dataset.class_count
    labels, weights = validation.labels, validation.score_weights
    if not weights.any():
        return {}
    fractions = np.bincount(labels, weights, class_count) / weights.sum()
    scores = {"majority": compute_majority_score(problem.task, fractions)}
    rows = problem.dataset.compute_view("standard").rows[validation.rows]
    for name, predict in (("logistic", _predict_with_logistic), ("forest", _predict_with_forest)):
        split_scores = []
        for folds in problem.splits:
            probabilities = np.zeros((len(rows), class_count))
            for is_held_out, _, _ in folds:
                training_labels = np.where(is_held_out, -1, labels)
                probabilities[is_held_out] = predict(rows, training_labels, class_count)[
                    is_held_out
                ]
            predicted = (probabilities * validation.decision_weights).argmax(axis=1)
            split_scores.append(
                compute_score(problem.task, labels, probabilities, predicted, weights)
            )
        scores[name] = float(np.mean(split_scores))
    return scores


def _predict_with_logistic(rows: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    learner, ones = LEARNERS["linear"], np.ones(class_count)
    view = FeatureView(rows, np.arange(rows.shape[1]))
    fold = FoldData(view, labels, ClassPrior(ones / class_count, ones, ones))
    context = FitContext(True, np.random.default_rng(0), "numba", np.zeros(1, np.uint8))
    return learner.fit(learner.defaults, fold, context).model.predict_proba(rows)


def _predict_with_forest(rows: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    return predict_with_extra_trees(rows.T.copy(), labels, class_count)
