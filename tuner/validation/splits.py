"""Stratified, grouped k-fold splits of the labeled rows."""

from collections.abc import Sequence

import numpy as np

from tuner.preprocessing.dataset import EncodedDataset, hash_rows

FOLD_COUNT = 4


def get_split_count(label_count: int) -> int:
    """Trials alternate between this many splits, since one split of few labels is too noisy."""
    return 2 if label_count < 300 else 1


def compute_group_ids(dataset: EncodedDataset, rows: np.ndarray) -> np.ndarray:
    """Return the connected components of `rows`, linked by `dataset.groups` or by duplication.

    If most unlabeled rows duplicate a labeled one then so will new rows, and duplicates are not
    linked.
    """
    hashes = np.array(hash_rows(dataset.matrix))
    is_duplicate = np.isin(hashes[dataset.unlabeled_indices], hashes[dataset.labeled_indices])
    hashes = np.arange(len(rows)) if 2 * is_duplicate.sum() > len(is_duplicate) else hashes[rows]
    return find_connected_components(
        [link_equal_keys(hashes), link_equal_keys(dataset.groups[rows])]
    )


def link_equal_keys(keys: np.ndarray) -> np.ndarray:
    """Return, for each of `keys`, the index of its first occurrence."""
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices[inverse]


def find_connected_components(links: Sequence[np.ndarray]) -> np.ndarray:
    """Return each node's component. In each array of `links`, node i is linked to `link[i]`."""
    components = np.arange(len(links[0]))
    while True:
        previous = components
        for link in links:
            components = np.minimum(components, components[link])
            np.minimum.at(components, link, components.copy())
        if (components == previous).all():
            return np.unique(components, return_inverse=True)[1]


def find_single_group_classes(group_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    pairs = np.unique(np.column_stack([labels, group_ids]), axis=0)
    return np.flatnonzero(np.bincount(pairs[:, 0]) == 1)


def find_validated_rows(group_ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return a mask without the only group of any class, which every fold needs for training."""
    is_required = np.isin(labels, find_single_group_classes(group_ids, labels))
    return ~np.isin(group_ids, group_ids[is_required])


def assign_folds(group_ids: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold, or -1 for a row that is never held out."""
    class_counts = np.zeros((group_ids.max() + 1, labels.max() + 1))
    np.add.at(class_counts, (group_ids, labels), 1)
    order = rng.permutation(np.unique(group_ids[find_validated_rows(group_ids, labels)]))
    order = order[np.lexsort((class_counts[order].argmax(1), -class_counts[order].sum(1)))]
    fold_counts = np.zeros((FOLD_COUNT, class_counts.shape[1]))
    folds = np.full(len(class_counts), -1)
    for group in order:
        tie_breakers = fold_counts.sum(axis=1) / (len(group_ids) + 1)
        folds[group] = (fold_counts @ class_counts[group] + tie_breakers).argmin()
        fold_counts[folds[group]] += class_counts[group]
    return folds[group_ids]
