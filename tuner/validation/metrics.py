"""The metrics, and the class weights of the decision rule that suits each."""

import numpy as np

from tuner.validation.task import RANKING_METRICS, TaskConfig


def compute_score(
    task: TaskConfig,
    labels: np.ndarray,
    probabilities: np.ndarray,
    predicted: np.ndarray,
    weights: np.ndarray | None = None,
) -> float:
    """Return `task.metric`. Ranking metrics are one-vs-rest for the positive class."""
    weights = np.ones(len(labels)) if weights is None else weights
    if not weights.any():
        return 1 / probabilities.shape[1]  # Chance level, since no row can be scored.
    class_count = max(probabilities.shape[1], labels.max() + 1)
    support = np.bincount(labels, weights, class_count)
    if task.metric in RANKING_METRICS:
        positive = get_positive_class(task, support[: probabilities.shape[1]])
        is_positive = labels == positive
        if not support[positive]:
            return 0.5 if task.metric == "roc_auc" else 0.0
        scores = compute_rank_scores(task.metric, is_positive, probabilities[:, positive], weights)
        return float(np.average(scores[is_positive], weights=weights[is_positive]))
    correct = np.bincount(labels, weights * (predicted == labels), class_count)
    if task.metric == "accuracy":
        return float(correct.sum() / support.sum())
    if task.metric == "f1_macro":
        support = (support + np.bincount(predicted, weights, class_count)) / 2
    return float(np.mean(correct[support > 0] / support[support > 0]))


def get_positive_class(task: TaskConfig, class_sizes: np.ndarray) -> int:
    if task.positive is not None:
        return task.positive
    return int(np.where(class_sizes > 0, class_sizes, np.inf).argmin())


def compute_decision_weights(task: TaskConfig, class_fractions: np.ndarray) -> np.ndarray:
    """Return class weights; the predicted class maximizes probability times weight."""
    exponent = {"accuracy": 0, "balanced_accuracy": 1}.get(task.metric, 0.5)
    return class_fractions**-exponent / (class_fractions ** (1 - exponent)).sum()


def compute_rank_scores(
    metric: str, is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each row's contribution to `metric`, which is the mean over the positive rows."""
    _, ranks = np.unique(-scores, return_inverse=True)
    positives = np.bincount(ranks, weights * is_positive)
    negatives = np.bincount(ranks, weights * ~is_positive)
    if metric == "roc_auc":
        return 1 - ((negatives.cumsum() - negatives / 2)[ranks] + 1e-30) / (negatives.sum() + 2e-30)
    return (positives.cumsum() / ((positives + negatives).cumsum() + 1e-30))[ranks]


def compute_majority_score(task: TaskConfig, fractions: np.ndarray) -> float:
    """Return the score of a constant prediction, given the class `fractions`."""
    task = task._replace(positive=get_positive_class(task, fractions))
    classes, probabilities = np.arange(len(fractions)), np.tile(fractions, (len(fractions), 1))
    predicted = np.full_like(classes, fractions.argmax())
    return compute_score(task, classes, probabilities, predicted, fractions)
