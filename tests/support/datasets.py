"""Small generated datasets with known classes."""

import numpy as np

from tuner.preprocessing.dataset import EncodedDataset
from tuner.preprocessing.layout import NUMERIC, FeatureLayout


def make_dataset(rows, labels, class_count=None, **options):
    width = rows.shape[1]
    layout = FeatureLayout(np.full(width, NUMERIC), np.arange(width), np.zeros(width))
    return EncodedDataset(rows, layout, labels, class_count or labels.max() + 1, **options)


def make_blobs(rng, class_priors=(0.5, 0.5), row_count=600, width=5, separation=4.0):
    true_labels = rng.choice(len(class_priors), row_count, p=class_priors)
    return rng.normal(separation * np.eye(len(class_priors), width)[true_labels]), true_labels


def make_rings(rng, row_count=800):
    true_labels, angles = rng.integers(2, size=row_count), rng.uniform(0, 2 * np.pi, row_count)
    radii = 1 + 1.5 * true_labels + rng.normal(0, 0.12, row_count)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None], true_labels


def mask_labels(true_labels, label_counts):
    """Keep the labels of the first `label_counts[k]` rows of each class k."""
    labels = np.full(len(true_labels), -1)
    for label, count in enumerate(label_counts):
        labels[np.flatnonzero(true_labels == label)[:count]] = label
    return labels
