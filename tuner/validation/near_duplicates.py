"""The score on rows without a labeled near-duplicate, where near-duplicates are common."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from tuner.preprocessing.dataset import EncodedDataset, compute_squared_distances
from tuner.preprocessing.neighbors import find_nearest_neighbors
from tuner.validation.cross_validation import cross_validate
from tuner.validation.problem import Problem, build_problem
from tuner.validation.splits import find_connected_components, link_equal_keys
from tuner.validation.trial import TrialConfig

# Candidate radii, as fractions of the root mean square distance between two rows.
_RADII = (0.2, 0.1, 0.05, 0.02, 0.005)
_MIN_AFFECTED_FRACTION = 0.2
_MIN_CLUSTERS_PER_CLASS = 3
_MAX_TRIAL_COUNT = 3
_MAX_QUERY_ROWS = 300


def cluster_near_duplicates(dataset: EncodedDataset) -> np.ndarray | None:
    """Return a cluster id for each labeled row, or None if few have a near-duplicate.

    Rows are near-duplicates within a radius whose doubling adds hardly any neighbors. In a dense
    region with even one dimension, it would double their number.
    """
    view = dataset.compute_view("standard")
    rows = view.rows[dataset.labeled_indices]
    indices, squared_distances = find_nearest_neighbors(rows)
    unit = np.sqrt(2 * view.compute_variances().sum()) + 1e-30
    distances = np.sqrt(squared_distances) / unit
    # Neighbor lists saturate in dense regions, so pairs are counted on a sample of whole rows.
    queries = rows[:: -(-len(rows) // _MAX_QUERY_ROWS)]
    pair_distances = np.sqrt(compute_squared_distances(queries, rows)) / unit
    distances[indices == np.arange(len(rows))[:, None]] = np.inf
    for radius in _RADII:
        is_near = distances <= radius
        is_common = is_near.any(axis=1).mean() >= _MIN_AFFECTED_FRACTION
        inner, outer = ((pair_distances <= r).sum() - len(queries) for r in (radius, 2 * radius))
        if is_common and outer <= 1.25 * inner:
            links = [
                np.where(near, column, np.arange(len(rows)))
                for near, column in zip(is_near.T, indices.T, strict=True)
            ]
            clusters = find_connected_components(links)
            if clusters.max() + 1 >= _MIN_CLUSTERS_PER_CLASS * dataset.class_count:
                return clusters
    return None


def score_without_near_duplicates(
    problem: Problem, trials: Sequence[TrialConfig], method: str
) -> float | None:
    """Cross-validate the first of `trials` again, with each cluster kept in one fold."""
    dataset, labeled = problem.dataset, problem.dataset.labeled_indices
    if (clusters := cluster_near_duplicates(dataset)) is None:
        return None
    links = [link_equal_keys(dataset.groups[labeled]), link_equal_keys(clusters)]
    groups = np.arange(len(dataset)) + len(labeled)
    groups[labeled] = find_connected_components(links)
    if len(np.unique(groups[labeled])) > 0.9 * len(np.unique(problem.validation_set.group_ids)):
        return None  # The study's own folds already keep these rows together.
    regrouped = copy(dataset)  # It shares the scaled views, which do not depend on the groups.
    regrouped.groups = groups
    grouped = build_problem(regrouped, problem.task, problem.seed)
    results = [cross_validate(grouped, trial, method)[0] for trial in trials[:_MAX_TRIAL_COUNT]]
    scores = [result.score for result in results if not result.pruned_reason]
    return float(np.mean(scores)) if scores and grouped.validation_set.score_weights.any() else None
