"""Linear projections, fitted on soft labels, that amplify discriminative features."""

from typing import NamedTuple

import numpy as np

from tuner.learners.protocol import FoldData
from tuner.learners.relevance import compute_relevance
from tuner.preprocessing.dataset import FeatureView

_MAX_SELECTED_FEATURES = 96
_RELEVANCE_EXPONENT = 0.75


class Projection(NamedTuple):
    matrix: np.ndarray
    feature_groups: np.ndarray


def fit_discriminant_projection(
    focus: str, view: FeatureView, soft_labels: np.ndarray
) -> Projection:
    """`columns` scales each feature by its correlation ratio; `directions` is regularized LDA."""
    rows, class_fractions = view.rows, soft_labels.mean(axis=0) + 1e-9
    class_means = (soft_labels.T @ rows).astype(float) / (len(rows) * class_fractions[:, None])
    between_covariance = (class_means.T * class_fractions) @ class_means
    covariance = view.compute_gram_matrix() / len(rows)
    if focus == "columns":
        explained = between_covariance.diagonal() / (covariance.diagonal() + 1e-6)
        selected = np.sort(np.argsort(-explained, kind="stable")[:_MAX_SELECTED_FEATURES])
        matrix, groups = np.diag(np.sqrt(explained))[:, selected], view.feature_groups[selected]
    else:
        variances, axes = np.linalg.eigh(covariance - between_covariance)
        whitening = axes / np.sqrt(np.maximum(variances, 0) + 0.02 * abs(variances.mean()) + 1e-6)
        ratios, axes = np.linalg.eigh(whitening.T @ between_covariance @ whitening)
        ratios = np.maximum(ratios, 0)
        matrix = whitening @ axes * np.sqrt(ratios / (ratios + 1) + 0.1)
        groups = np.arange(len(matrix))
    # Preserve the total variance.
    scale = np.sqrt(covariance.trace() / max(np.sum(covariance @ matrix * matrix), 1e-12))
    return Projection((matrix * scale).astype(np.float32), groups)


def fit_relevance_projection(fold: FoldData) -> Projection:
    """Scale each source column by a power of its relevance, preserving the total variance."""
    view, is_labeled = fold.view, fold.labels >= 0
    one_hot, variances = np.eye(fold.class_count)[fold.labels[is_labeled]], view.compute_variances()
    sources = np.arange(len(variances)) if view.source_indices is None else view.source_indices
    scales = compute_relevance(view.rows[is_labeled], one_hot, sources, variances)
    scales **= _RELEVANCE_EXPONENT
    scales *= np.sqrt(variances.sum() / max(variances @ scales**2, 1e-12))
    return Projection(np.diag(scales.astype(np.float32)), view.feature_groups)
