"""One fit with the projection (`focus`) and the `teacher` that its hyperparameters name."""

from collections.abc import Callable

import numpy as np

from tuner.cache import ThreadSafeCache
from tuner.hyperparameters import Params
from tuner.learners.projection import (
    Projection,
    fit_discriminant_projection,
    fit_relevance_projection,
)
from tuner.learners.protocol import FitContext, FitResult, FoldData, Learner
from tuner.learners.teachers import Teachers
from tuner.preprocessing.dataset import FeatureView

# The teacher whose soft labels each focus is fitted on.
_FOCUS_TEACHERS = {"columns": "trees_and_linear", "directions": "blend"}


def fit_with_teacher(
    learner: Learner,
    params: Params,
    fold: FoldData,
    get_cache: Callable[[str], ThreadSafeCache],
    context: FitContext,
) -> FitResult:
    """`get_cache(focus)` returns the cache shared by all fits with this `fold` and focus."""
    focus, teacher = params["focus"], params["teacher"]
    projection, cache, supervised_only = None, get_cache(focus), context.supervised_only
    if focus != "none":
        projection, feature_groups = cache.get_or_compute(
            ("projection", supervised_only),
            lambda: _fit_projection(focus, fold, get_cache("none"), supervised_only),
        )
        view_cache = cache.get_or_compute(("view", supervised_only), ThreadSafeCache)
        view = FeatureView(fold.view.rows @ projection, feature_groups, view_cache)
        fold = fold._replace(view=view)
    if teacher != "none" and not supervised_only:
        fold = fold._replace(teacher_probabilities=Teachers(fold, cache).predict_proba(teacher))
    result = learner.fit(params, fold, context)
    if projection is None:
        return result
    return result._replace(model=result.model.prepend_projection(projection))


def _fit_projection(
    focus: str, fold: FoldData, cache: ThreadSafeCache, supervised_only: bool
) -> Projection:
    if focus == "relevance":
        return fit_relevance_projection(fold)
    if not supervised_only:
        soft_labels = Teachers(fold, cache).compute_soft_labels(_FOCUS_TEACHERS[focus])
        return fit_discriminant_projection(focus, fold.view, soft_labels)
    # Without a projection of their own, supervised-only trials would bias the verdict.
    is_labeled = fold.labels >= 0
    rows, one_hot = fold.view.rows[is_labeled], np.eye(fold.class_count, dtype=np.float32)
    labeled_view = FeatureView(rows - rows.mean(axis=0), fold.view.feature_groups)
    return fit_discriminant_projection(focus, labeled_view, one_hot[fold.labels[is_labeled]])
