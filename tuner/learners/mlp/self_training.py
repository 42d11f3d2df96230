"""Self-training: add confident predictions to the labels, and fit again."""

import numpy as np

from tuner.learners.mlp.config import MlpConfig
from tuner.learners.mlp.training import fit_mlp
from tuner.learners.prior import compute_label_fractions
from tuner.learners.protocol import UNLABELED, FitContext, FitResult, FoldData


def fit_self_training(
    config: MlpConfig, max_iterations: int, fold: FoldData, context: FitContext
) -> FitResult:
    """Stop after `max_iterations`, or when an iteration adds no label."""
    labels, class_count, fractions = fold.labels.copy(), fold.class_count, fold.prior.fractions
    context = context._replace(supervised_only=True)
    added_counts = np.zeros((max_iterations, class_count), np.int64)
    result = fit_mlp(config, fold, context)
    for iteration in range(max_iterations):
        candidates = np.flatnonzero(labels == UNLABELED)
        probabilities = result.model.predict_proba(fold.view.rows[candidates])
        is_confident = probabilities.max(axis=1) >= config.threshold
        predicted = np.where(is_confident, probabilities.argmax(axis=1), UNLABELED)
        if config.is_balanced:
            quotas = fractions * (len(candidates) / (max_iterations - iteration + 1))
            predicted = _apply_class_quotas(predicted, probabilities, quotas)
        added_counts[iteration] = np.bincount(predicted[predicted >= 0], minlength=class_count)
        if not added_counts[iteration].any():
            break
        labels[candidates] = predicted
        class_weights = fractions / compute_label_fractions(labels, class_count)
        prior = fold.prior._replace(class_weights=class_weights)
        result = fit_mlp(config, fold._replace(labels=labels, prior=prior), context)
    acceptance_rate = float(added_counts.sum() / max(1, (fold.labels == UNLABELED).sum()))
    return FitResult(result.model, acceptance_rate, {**result.trace, "adopted": added_counts})


def _apply_class_quotas(
    predicted: np.ndarray, probabilities: np.ndarray, quotas: np.ndarray
) -> np.ndarray:
    """Keep the `quotas[k]` most confident predictions of each class k."""
    accepted = np.full_like(predicted, UNLABELED)
    for label, quota in enumerate(quotas):
        rows = np.flatnonzero(predicted == label)
        accepted[rows[np.argsort(-probabilities[rows, label])[: int(np.ceil(quota))]]] = label
    return accepted
