"""The searched scalings of the encoded matrix. They are fitted on all rows, without labels."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tuner.preprocessing.layout import EMBEDDING, NUMERIC, ONE_HOT, FeatureLayout
from tuner.preprocessing.operations import Operation, apply_operations, make_operation

_ONE_HOT_SCALE = 1.4
_CLIP_LIMIT = 6.0
_MAX_UNREDUCED_WIDTH = 200
_REDUCED_WIDTH = 64
_MAX_FIT_ROWS = 8000


class Scaler(NamedTuple):
    """`FeatureView` describes `feature_groups` and `source_indices`, which are of the outputs."""

    operations: tuple[Operation, ...]
    feature_groups: np.ndarray
    source_indices: np.ndarray | None


def fit_scaler(
    scaling: str, matrix: np.ndarray, layout: FeatureLayout, column_weights: np.ndarray
) -> Scaler:
    """`column_weights` has a factor for each source column; 0 excludes the column."""
    if scaling == "raw":
        restoration = make_operation("affine", np.ones(matrix.shape[1]), layout.centers)
        return Scaler((restoration,), _group_features(layout, matrix.shape[1]), None)
    operations, weights = [], column_weights.astype(np.float32)
    included = np.flatnonzero(weights[layout.source_indices])
    is_wide = len(included) > _MAX_UNREDUCED_WIDTH
    if not is_wide and len(included) < matrix.shape[1]:
        operations.append(
            make_operation("project", np.arange(matrix.shape[1])[:, None] == included)
        )
        matrix, layout = matrix[:, included], FeatureLayout(*(array[included] for array in layout))
    steps, sources = _fit_column_scaler(scaling, matrix, layout), layout.source_indices
    if is_wide and (weights != 1).any():
        steps.append(make_operation("affine", weights[sources], np.zeros(len(sources))))
    rows = apply_operations(steps, _subsample_rows(matrix, _MAX_FIT_ROWS))
    if scaling == "binned" and not is_wide:
        binning, features = _fit_piecewise_linear_encoding(rows, layout.kinds == NUMERIC)
        steps, rows, sources = steps + binning, apply_operations(binning, rows), sources[features]
    mean = rows.mean(axis=0)
    rows -= mean
    projection = _fit_principal_projection(scaling, rows, is_wide)
    if projection is not None:
        rows = rows @ projection.astype(np.float32)
    # Whitening would undo the weights, so they come last unless the features are reduced.
    scales = np.ones(rows.shape[1], np.float32) if is_wide else weights[sources]
    # The ranges of `learning_rate` and `noise` assume inputs of this magnitude.
    scales *= min(1, (48 / len(scales)) ** 0.25) / (np.sqrt(np.mean((rows * scales) ** 2)) or 1)
    if projection is None:
        steps.append(make_operation("affine", scales, -mean * scales))
    else:
        steps.append(make_operation("affine", np.ones(len(mean)), -mean))
        steps.append(make_operation("project", projection * scales))
    groups = _group_features(layout, len(scales))
    return Scaler((*operations, *steps), groups, None if is_wide else sources)


def standardize_sample(matrix: np.ndarray, layout: FeatureLayout) -> np.ndarray:
    """Return at most `_MAX_FIT_ROWS` rows as the scaling `standard` has them before reduction."""
    rows = _subsample_rows(matrix, _MAX_FIT_ROWS)
    return apply_operations(_fit_column_scaler("standard", rows, layout), rows)


def _group_features(layout: FeatureLayout, output_count: int) -> np.ndarray:
    groups = np.arange(output_count)
    if output_count != len(layout.kinds):
        return groups
    return np.where(layout.kinds == ONE_HOT, output_count + layout.source_indices, groups)


def _subsample_rows(matrix: np.ndarray, max_rows: int) -> np.ndarray:
    return matrix[:: -(-len(matrix) // max_rows)]


def _fit_principal_projection(scaling: str, rows: np.ndarray, is_wide: bool) -> np.ndarray | None:
    """Return a matrix that reweights the principal axes, and truncates them if `is_wide`."""
    if not is_wide and scaling not in ("whitened", "principal"):
        return None
    variances, axes = _compute_principal_axes(rows, _REDUCED_WIDTH if is_wide else rows.shape[1])
    if scaling == "whitened":
        weights = (variances + 0.01 * variances.mean()) ** (-0.25 if is_wide else -0.5)
    elif scaling == "principal":
        # Wiener filter, with the noise floor at the Marchenko-Pastur edge of the median variance.
        noise_variance = np.median(variances[variances >= 1e-6 * variances[0]])
        noise_floor = noise_variance * (1 + np.sqrt(len(variances) / len(rows))) ** 2
        weights = np.maximum(1 - noise_floor / variances, 0.05)
    else:
        weights = np.ones(len(variances))
    return axes * weights if is_wide else axes * weights @ axes.T


def _compute_principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` largest variances of the centered `rows`, and their axes as columns."""
    basis = None
    if rows.shape[1] > 4 * count:
        basis = np.random.default_rng(0).standard_normal((rows.shape[1], count + 16), np.float32)
        for _ in range(3):
            basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
        rows = rows @ basis
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(float) / len(rows))
    variances, axes = np.maximum(variances[::-1][:count], 1e-12), axes[:, ::-1][:, :count]
    return variances, axes if basis is None else basis @ axes


def _fit_column_scaler(scaling: str, matrix: np.ndarray, layout: FeatureLayout) -> list[Operation]:
    zeros, operations = np.zeros(matrix.shape[1]), []
    if scaling == "log":
        # The factor 1e-2 keeps non-numeric features in the linear region of asinh.
        factors = np.where(layout.kinds == NUMERIC, 1 / _compute_robust_scales(matrix), 1e-2)
        operations += [make_operation("affine", factors, zeros), make_operation("asinh")]
        matrix = apply_operations(operations, matrix)
    ranges = matrix.max(axis=0).astype(float) - matrix.min(axis=0).astype(float)
    means, deviations = matrix.mean(axis=0, dtype=float), matrix.std(axis=0, dtype=float)
    # Standardizing a wide table would amplify its many nearly constant columns.
    is_wide = matrix.shape[1] > _MAX_UNREDUCED_WIDTH
    use_range = scaling == "range" or (is_wide and scaling in ("whitened", "principal"))
    spreads = ranges / 3 if use_range else deviations.copy()
    spreads[layout.kinds == ONE_HOT] = ranges[layout.kinds == ONE_HOT] / _ONE_HOT_SCALE
    for source_index in np.unique(layout.source_indices[layout.kinds == EMBEDDING]):
        block = (layout.source_indices == source_index) & (layout.kinds == EMBEDDING)
        spreads[block] = np.sqrt(np.mean(deviations[block] ** 2))
    scales = np.divide(1, spreads, out=zeros.copy(), where=ranges > 0)
    return [
        *operations,
        make_operation("affine", scales, -means * scales),
        make_operation("clip", zeros - _CLIP_LIMIT, zeros + _CLIP_LIMIT),
    ]


def _fit_piecewise_linear_encoding(
    rows: np.ndarray, is_numeric: np.ndarray
) -> tuple[list[Operation], np.ndarray]:
    """Encode each numeric feature as one ramp per quantile bin. Return each ramp's feature too."""
    bin_count = int(np.clip(96 // max(1, is_numeric.sum()), 2, 6))
    bins = []
    for column, values in enumerate(rows.T):
        above_minimum = values[(values > values.min()) | (values == values.max())]
        quantiles = np.linspace(0, 1, bin_count + 1 if is_numeric[column] else 2)[1:-1]
        edges = np.unique([values.min(), *np.quantile(above_minimum, quantiles), values.max()])
        height = 2 / np.sqrt(max(1, len(edges) - 1)) if is_numeric[column] else _ONE_HOT_SCALE
        bins += [(column, low, high, height) for low, high in pairwise(edges)]
    if not bins:
        return [], np.arange(rows.shape[1])
    columns, lows, highs, heights = np.array(bins).T
    expansion = np.zeros((rows.shape[1], len(bins)))
    expansion[columns.astype(int), np.arange(len(bins))] = slopes = heights / (highs - lows)
    clipping = make_operation("clip", lows * slopes, highs * slopes)
    return [make_operation("project", expansion), clipping], columns.astype(int)


def _compute_robust_scales(matrix: np.ndarray) -> np.ndarray:
    """Return the lower quartile of each median-centered column's nonzero absolute values."""
    magnitudes = np.sort(np.abs(_subsample_rows(matrix, 2000)).T, axis=1)
    zero_counts, row_count = (magnitudes == 0).sum(axis=1), magnitudes.shape[1]
    indices = np.minimum(zero_counts + (row_count - zero_counts) // 4, row_count - 1)
    quartiles = magnitudes[np.arange(len(magnitudes)), indices]
    return np.where(quartiles > 1e-30, quartiles, 1)
