"""Comparison of labeled and unlabeled rows, through out-of-fold forest predictions."""

from typing import NamedTuple

import numpy as np

from tuner.learners.trees import predict_with_extra_trees
from tuner.preprocessing.dataset import EncodedDataset
from tuner.validation.splits import FOLD_COUNT

_BACKGROUND_SIZE = 500
_PSEUDO_MEMBER_SCORE = 0.1  # Keeps a useful threshold if no held-out member is recognized.


class FoldPredictions(NamedTuple):
    """The last class is the background: a sample of unlabeled rows that the forest trained on."""

    held_out_indices: np.ndarray
    held_out: np.ndarray
    unlabeled_indices: np.ndarray
    unlabeled: np.ndarray


def compute_reference_view(dataset: EncodedDataset) -> np.ndarray:
    """Return the scaled rows on which labeled and unlabeled rows are compared."""
    return dataset.compute_view(dataset.resolve_scaler_name("log", "compact")).rows


def predict_out_of_fold(
    dataset: EncodedDataset, folds: np.ndarray, seed: int
) -> list[FoldPredictions]:
    columns, rng = compute_reference_view(dataset).T.copy(), np.random.default_rng(seed)
    predictions = []
    for fold in range(FOLD_COUNT):
        labels, held_out = dataset.labels.copy(), dataset.labeled_indices[folds == fold]
        unlabeled = rng.permutation(dataset.unlabeled_indices)
        background, rows = np.split(unlabeled, [min(_BACKGROUND_SIZE, len(unlabeled) // 2)])
        labels[held_out], labels[background] = -1, dataset.class_count
        votes = predict_with_extra_trees(columns, labels, dataset.class_count + 1)
        held_out = held_out[dataset.is_random_sample[held_out]]
        predictions.append(FoldPredictions(held_out, votes[held_out], rows, votes[rows]))
    return predictions


def has_covariate_shift(predictions: list[FoldPredictions]) -> bool:
    """Test whether held-out labeled rows resemble the background less than unlabeled rows do."""
    pairs = [(fold.held_out[:, -1], fold.unlabeled[:, -1]) for fold in predictions]
    shortfall = sum((rest.mean() - held).sum() for held, rest in pairs)
    variance = sum(
        len(held) * (1 + FOLD_COUNT * len(held) / len(rest)) * np.append(held, rest).var()
        for held, rest in pairs
    )
    return bool(shortfall > max(4 * np.sqrt(variance), 0.05 * sum(len(held) for held, _ in pairs)))


def estimate_mixture_proportions(
    predictions: list[FoldPredictions], labels: np.ndarray, rest: int
) -> np.ndarray:
    """Estimate each class's fraction of the unlabeled rows, from the rows with `labels >= 0`.

    At any threshold, the fraction of unlabeled rows that score above it, divided by the fraction
    of a class's members that do, bounds the class's fraction from above. Like best bin estimation,
    this takes the threshold with the lowest upper confidence bound. `rest` gets the remainder.
    """
    held_out_labels = np.concatenate([labels[fold.held_out_indices] for fold in predictions])
    held_out = np.vstack([fold.held_out for fold in predictions])
    unlabeled = np.sort(np.vstack([fold.unlabeled for fold in predictions])[:, :-1], axis=0)
    fractions = np.zeros(unlabeled.shape[1])
    for label, scores in enumerate(unlabeled.T):
        own = np.sort(np.append(held_out[held_out_labels == label, label], _PSEUDO_MEMBER_SCORE))
        member_counts = len(own) - np.searchsorted(own, own)
        ratios = (1 - np.searchsorted(scores, own) / len(scores)) * len(own) / member_counts
        # A threshold that few members pass can give a low ratio by chance.
        bounds = (ratios + 0.03) * np.exp(2 * np.sqrt(1 / member_counts - 1 / len(own)))
        best = bounds[member_counts >= len(own) // 4].argmin()
        fractions[label] = ratios[best] + (1 + np.sum(labels == label)) / len(labels)
    others = fractions.sum() - fractions[rest]
    fractions[rest] = max(others, 1 - others)
    return fractions / fractions.sum()


def compute_minority_scores(
    predictions: list[FoldPredictions], rest: int, row_count: int
) -> np.ndarray:
    """Return each unlabeled row's mean probability of being neither `rest` nor background."""
    sums, counts = np.zeros(row_count), np.zeros(row_count)
    for fold in predictions:
        sums[fold.unlabeled_indices] += 1 - fold.unlabeled[:, rest] - fold.unlabeled[:, -1]
        counts[fold.unlabeled_indices] += 1
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
