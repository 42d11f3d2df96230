"""One training step on one core, beside JAX's and beside the core's matrix-product rate.

python benchmarks/step.py
"""

# ruff: noqa: E402
import os
import timeit

os.environ.pop("OPENBLAS_CORETYPE", None)  # It would hold BLAS below the core's real rate.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import numpy as np
from peers import compile_jax_trainer

from tuner.learners.mlp.config import MlpConfig
from tuner.learners.mlp.network import initialize_network
from tuner.learners.mlp.training import build_training_state, train_network
from tuner.learners.prior import ClassPrior
from tuner.learners.protocol import FitContext, FoldData
from tuner.preprocessing.dataset import FeatureView

# Inputs, width, classes, batch and steps.
SHAPES = (
    (6, 10, 3, 4, 20_000),
    (64, 64, 10, 32, 4000),
    (64, 128, 10, 64, 1000),
    (200, 96, 26, 48, 1000),
    (784, 256, 10, 128, 100),
)


def time_function(function):
    return min(timeit.repeat(function, number=1, repeat=6))


def compare_steps(inputs, width, classes, batch, steps, peak):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((2000, inputs), np.float32)
    labels = np.where(np.arange(2000) < 100, np.arange(2000) % classes, -1)
    fold = FoldData(
        FeatureView(rows, np.arange(inputs)),
        labels,
        ClassPrior(np.full(classes, 1 / classes), np.ones(classes), np.ones(classes)),
    )
    # Every pseudo-label is accepted in every step, so that the operations can be counted.
    full = {"alpha_start": 0, "alpha_end": 0, "threshold": 0}
    config = MlpConfig(
        hidden_width=width, batch_size=batch, steps=steps, learning_rate=0.01, **full
    )
    context = FitContext(False, rng, "numba", np.zeros(1, np.uint8))
    state = build_training_state(config, fold, context)
    network = initialize_network(config, inputs, classes, rng)
    ours = time_function(lambda: train_network(state, network, context)) / steps
    arguments = (rows[:100], labels[:100], 100, rows, 0.01, np.ones(steps, np.float32), 0.0)
    trainer = compile_jax_trainer(width, batch, classes)
    theirs = time_function(lambda: jax.block_until_ready(trainer(*arguments))) / steps
    later_weights = width * width + width * classes
    weights, trained_rows = inputs * width + later_weights, batch + batch // 2
    rate = 2 * (batch * weights + trained_rows * (2 * weights + later_weights)) / ours
    print(
        f"({inputs}, {width}, {classes}, {batch}): {1e6 * ours:.2f} us, JAX {1e6 * theirs:.2f} us "
        f"({theirs / ours:.1f}x), {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the core's rate"
    )


def main() -> None:
    square = np.random.default_rng(0).random((2048, 2048), np.float32)
    peak = 2 * 2048**3 / time_function(lambda: square @ square)
    print(f"2048-square product: {peak / 1e9:.0f} GFLOP/s")
    for shape in SHAPES:
        compare_steps(*shape, peak)


if __name__ == "__main__":
    main()
