"""The label-free selection and weighting of source columns."""

import numpy as np
import pytest

from tuner.hyperparameters import COLUMN_SETS, SCALINGS
from tuner.preprocessing.dataset import EncodedDataset
from tuner.preprocessing.layout import EMBEDDING, NUMERIC, ONE_HOT, FeatureLayout
from tuner.preprocessing.operations import apply_operations

ROW_COUNT = 800


def make_table(*columns):
    """Each column is a kind and a block of features."""
    widths = [block.shape[1] for _, block in columns]
    kinds = np.repeat([kind for kind, _ in columns], widths)
    layout = FeatureLayout(kinds, np.repeat(range(len(columns)), widths), np.zeros(len(kinds)))
    matrix = np.hstack([block for _, block in columns])
    return EncodedDataset(matrix, layout, np.full(len(matrix), -1), 2)


def make_column(rng, kind, width, factor=0):
    if kind == ONE_HOT:
        return kind, np.eye(width)[rng.integers(width, size=ROW_COUNT)]
    return kind, rng.normal(size=(ROW_COUNT, width)) + factor


def compute_view(dataset, column_set, scaling="standard"):
    return dataset.compute_view(dataset.resolve_scaler_name(scaling, column_set))


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(
    ("column_set", "expected_columns"), [("compact", {1, 2, 4, 5}), ("dependent", {1, 4})]
)
def test_independent_columns_are_excluded(scaling, column_set, expected_columns):
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(ROW_COUNT, 1))
    dataset = make_table(
        make_column(rng, EMBEDDING, 128),
        make_column(rng, NUMERIC, 1, factor),
        make_column(rng, NUMERIC, 1),
        make_column(rng, ONE_HOT, 90),
        make_column(rng, NUMERIC, 1, factor),
        make_column(rng, ONE_HOT, 3),
    )
    view = compute_view(dataset, column_set, scaling)
    assert set(view.source_indices) == expected_columns
    is_read = np.isin(dataset.layout.source_indices, list(expected_columns))
    scaler = dataset.fit_scaler(dataset.resolve_scaler_name(scaling, column_set))
    np.testing.assert_array_equal(apply_operations(scaler, dataset.matrix * is_read), view.rows)


@pytest.mark.parametrize("scaling", ["standard", "whitened", "binned"])
def test_a_dependent_text_column_weighs_less_than_five_numbers(scaling):
    rng = np.random.default_rng(0)
    factor = 0.3 * rng.normal(size=(ROW_COUNT, 1))
    numbers = [make_column(rng, NUMERIC, 1, factor) for _ in range(5)]
    view = compute_view(
        make_table(make_column(rng, EMBEDDING, 64, factor), *numbers), "compact", scaling
    )
    text_variance, *number_variances = np.bincount(view.source_indices, view.compute_variances())
    assert 0.02 * sum(number_variances) < text_variance < sum(number_variances)


def test_weights_apply_before_a_wide_table_is_reduced():
    rng = np.random.default_rng(0)
    factor = rng.normal(size=(ROW_COUNT, 1))
    numbers = [make_column(rng, NUMERIC, 1, factor) for _ in range(1200)]
    dataset = make_table(make_column(rng, EMBEDDING, 64), *numbers)
    scaler = dataset.fit_scaler(dataset.resolve_scaler_name("standard", "compact"))
    outputs = apply_operations(scaler, dataset.matrix * (dataset.layout.source_indices > 0))
    assert outputs.shape[1] == 64
    np.testing.assert_array_equal(outputs, compute_view(dataset, "compact").rows)


@pytest.mark.parametrize(
    "columns", [[(NUMERIC, 1), (ONE_HOT, 4), (NUMERIC, 1)], [(EMBEDDING, 64)], [(ONE_HOT, 1)]]
)
def test_column_sets_that_change_nothing_share_one_view(columns):
    rng = np.random.default_rng(0)
    dataset = make_table(*(make_column(rng, *column) for column in columns))
    assert {dataset.resolve_scaler_name("log", name) for name in COLUMN_SETS} == {"log"}
