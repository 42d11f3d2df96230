"""Scalers, nearest neighbors, and the sample of rows that is tuned on."""

import numpy as np
import pytest

from tests.support.datasets import make_dataset
from tuner.hyperparameters import SCALINGS
from tuner.preprocessing.dataset import MIN_UNLABELED_SAMPLE_SIZE, sample_tuning_rows
from tuner.preprocessing.neighbors import find_nearest_neighbors


@pytest.mark.parametrize("scaling", SCALINGS)
def test_scaling_is_invariant_to_units(scaling):
    rows, labels = np.random.default_rng(0).lognormal(size=(300, 4)), np.arange(300) % 2
    original, rescaled = (
        make_dataset(rows * unit, labels).compute_view(scaling).rows
        for unit in (1, [1e-9, 1, 1000, 1e12])
    )
    np.testing.assert_allclose(original, rescaled, atol=2e-3)


def test_wide_table_is_reduced_to_its_principal_axes():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(500, 3))
    rows = factors @ rng.normal(size=(3, 1500)) + rng.normal(size=(500, 1500))
    reduced = make_dataset(rows, np.arange(500) % 2).compute_view("standard").rows
    assert reduced.shape[1] == 64
    residuals = np.linalg.lstsq(reduced[:, :3], factors - factors.mean(axis=0))[1]
    assert residuals.sum() < 0.01 * factors.size


@pytest.mark.parametrize(("row_count", "recall"), [(12, 1), (900, 1), (4000, 0.97)])
def test_neighbors_match_an_exhaustive_search(row_count, recall):
    rows = np.random.default_rng(0).normal(size=(row_count, 5)).astype(np.float32)
    indices, distances = (array[:200] for array in find_nearest_neighbors(rows))
    exact = ((rows[:200, None] - rows) ** 2).sum(axis=2)
    assert np.mean(exact.argsort(axis=1)[:, 1:11, None] == indices[:, None]) * 10 >= recall - 1e-9
    np.testing.assert_allclose(distances, np.take_along_axis(exact, indices, 1), atol=1e-4)


def test_large_dataset_is_sampled_uniformly_and_keeps_its_labels():
    labels = np.where(np.arange(200_000) < 50, np.arange(200_000) % 2, -1)
    rows = sample_tuning_rows(labels)
    assert len(rows) == 50 + MIN_UNLABELED_SAMPLE_SIZE
    assert (rows[:50] == np.arange(50)).all()
    assert abs(np.median(rows) - 100_000) < 3000
