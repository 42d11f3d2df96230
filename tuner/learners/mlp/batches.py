"""Minibatch sampling and input augmentation."""

from typing import NamedTuple

import numpy as np

from tuner.compiled import compile_internal_function
from tuner.learners.simd import LANES, load, splat, store, where_positive
from tuner.learners.splitmix import sample_integer


class BatchSampler(NamedTuple):
    """Samples `rows` without replacement, and restarts when fewer than `batch_size` remain."""

    rows: np.ndarray
    cursor: np.ndarray
    batch_size: int


class AugmentationConfig(NamedTuple):
    """Swap noise and Gaussian noise, drawn from precomputed `uniforms` and `normals`.

    A feature is replaced with that of a random row of `donor_rows` where a random row of
    `uniforms` is below `swap_probability`. The features of one group have equal uniforms.
    """

    donor_rows: np.ndarray
    uniforms: np.ndarray
    normals: np.ndarray
    swap_probability: float
    noise_scale: float


@compile_internal_function
def sample_batch(
    sampler: BatchSampler, rng_state: np.ndarray, batch: np.ndarray, start: int
) -> None:
    """Write the next batch's row indices to `batch[start:]`."""
    rows, cursor = sampler.rows, sampler.cursor[0]
    if cursor + sampler.batch_size > len(rows):
        cursor = 0
    for slot in range(start, start + sampler.batch_size):
        if cursor == len(rows):
            cursor = 0
        # One Fisher-Yates step per row makes the cost independent of `len(rows)`.
        other = cursor + sample_integer(rng_state, len(rows) - cursor)
        rows[cursor], rows[other] = rows[other], rows[cursor]
        batch[slot] = rows[cursor]
        cursor += 1
    sampler.cursor[0] = cursor


@compile_internal_function
def gather_rows(matrix: np.ndarray, batch: np.ndarray, row_count: int, inputs: np.ndarray) -> None:
    for slot in range(row_count):
        for column in range(0, matrix.shape[1], LANES):
            store(inputs, slot, LANES + column, load(matrix, batch[slot], column))


@compile_internal_function
def augment_inputs(
    config: AugmentationConfig, rng_state: np.ndarray, row_count: int, inputs: np.ndarray
) -> None:
    if config.swap_probability == 0 and config.noise_scale == 0:
        return
    width = config.donor_rows.shape[1]
    for slot in range(row_count):
        donor = sample_integer(rng_state, len(config.donor_rows))
        uniform_row = sample_integer(rng_state, len(config.uniforms))
        offset = sample_integer(rng_state, config.normals.shape[1] - width)
        for column in range(0, width, LANES):
            uniforms = load(config.uniforms, uniform_row, column)
            values = where_positive(
                splat(config.swap_probability) - uniforms,
                load(config.donor_rows, donor, column),
                load(inputs, slot, LANES + column),
            )
            # Padding lanes have a uniform of zero, and get no noise.
            scale = where_positive(uniforms, splat(config.noise_scale), splat(0))
            noise = load(config.normals, 0, offset + column)
            store(inputs, slot, LANES + column, values + scale * noise)
