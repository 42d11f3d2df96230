"""The compiled training loop. The PyTorch engine calls its batch kernels too."""

from typing import NamedTuple

import numpy as np

from tuner.compiled import compile_kernel
from tuner.learners.mlp.batches import (
    AugmentationConfig,
    BatchSampler,
    augment_inputs,
    gather_rows,
    sample_batch,
)
from tuner.learners.mlp.layers import LayerBuffers, run_forward_pass, run_sgd_step
from tuner.learners.mlp.pseudo_labels import PseudoLabeler, assign_pseudo_labels
from tuner.learners.simd import LANES, load, splat, store
from tuner.learners.splitmix import sample_integer

LOSS_INTERVAL_STEPS = 8


class TrainingState(NamedTuple):
    """The data, schedules and buffers of one fit.

    Row k of `class_targets` is the smoothed target of class k. For each trace period,
    `accepted_counts` counts the pseudo-labels by class, and `loss_sums` holds the labeled loss,
    the pseudo-label loss and the number of steps summed.
    """

    matrix: np.ndarray
    labels: np.ndarray
    row_weights: np.ndarray
    class_targets: np.ndarray
    labeled_sampler: BatchSampler
    unlabeled_sampler: BatchSampler
    neighbors: np.ndarray
    neighbor_probability: float
    augmentation: AugmentationConfig
    labeler: PseudoLabeler
    alphas: np.ndarray
    learning_rates: np.ndarray
    momentum: float
    weight_decay: float
    rng_state: np.ndarray
    batch: np.ndarray
    pseudo_labels: np.ndarray
    targets: np.ndarray
    accepted_counts: np.ndarray
    loss_sums: np.ndarray


@compile_kernel
def load_unlabeled_batch(state: TrainingState, inputs: np.ndarray) -> None:
    """Sample unlabeled rows into `inputs`, without augmentation."""
    sample_batch(state.unlabeled_sampler, state.rng_state, state.batch, np.int64(0))
    gather_rows(state.matrix, state.batch, state.unlabeled_sampler.batch_size, inputs)


@compile_kernel
def load_training_batch(
    state: TrainingState, step: int, probabilities: np.ndarray, inputs: np.ndarray
) -> int:
    """Fill `inputs` and `state.targets` with pseudo-labeled, then labeled rows; return the count.

    The targets include the row weights, so the loss is -sum(targets * log(probabilities)).
    """
    batch, pseudo_labels, alpha = state.batch, state.pseudo_labels, state.alphas[step]
    labeled_size = state.labeled_sampler.batch_size
    unlabeled_size = state.unlabeled_sampler.batch_size
    accepted_count, rng_state, hop = np.int64(0), state.rng_state, state.neighbor_probability
    if alpha > 0:
        assign_pseudo_labels(state.labeler, probabilities, batch, unlabeled_size, pseudo_labels)
        period = step * len(state.accepted_counts) // len(state.alphas)
        for slot in range(unlabeled_size):
            row, label = batch[slot], pseudo_labels[slot]
            if label >= 0:
                if hop > 0 and sample_integer(rng_state, 1024) < 1024 * hop:
                    row = state.neighbors[row, sample_integer(rng_state, state.neighbors.shape[1])]
                batch[accepted_count], pseudo_labels[accepted_count] = row, label
                state.accepted_counts[period, label] += 1
                accepted_count += 1
    sample_batch(state.labeled_sampler, rng_state, batch, accepted_count)
    row_count = int(accepted_count) + labeled_size
    for slot in range(row_count):
        if slot < accepted_count:
            label, weight = pseudo_labels[slot], alpha / unlabeled_size
        else:
            label = state.labels[batch[slot]]
            weight = state.row_weights[batch[slot]] / labeled_size
        for column in range(0, state.targets.shape[1], LANES):
            target = splat(weight) * load(state.class_targets, label, column)
            store(state.targets, slot, column, target)
    gather_rows(state.matrix, batch, row_count, inputs)
    augment_inputs(state.augmentation, rng_state, row_count, inputs)
    return row_count


@compile_kernel
def record_losses(
    state: TrainingState, step: int, probabilities: np.ndarray, row_count: int
) -> None:
    """Add the batch's cross-entropies, without label smoothing, to `state.loss_sums`."""
    period = step * len(state.loss_sums) // len(state.alphas)
    accepted_count = row_count - state.labeled_sampler.batch_size
    for slot in range(row_count):
        is_pseudo = slot < accepted_count
        label = state.pseudo_labels[slot] if is_pseudo else state.labels[state.batch[slot]]
        size = state.unlabeled_sampler.batch_size if is_pseudo else state.labeled_sampler.batch_size
        state.loss_sums[period, int(is_pseudo)] -= np.log(probabilities[slot, label]) / size
    state.loss_sums[period, 2] += 1


@compile_kernel
def run_training_loop(state: TrainingState, layers: LayerBuffers, stop_flag: np.ndarray) -> None:
    inputs = layers.inputs[0]
    for step in range(len(state.alphas)):
        if stop_flag[0]:
            return
        if state.alphas[step] > 0:
            load_unlabeled_batch(state, inputs)
            run_forward_pass(layers, state.unlabeled_sampler.batch_size)
        row_count = load_training_batch(state, step, layers.outputs, inputs)
        run_forward_pass(layers, row_count)
        if step % LOSS_INTERVAL_STEPS == 0:
            record_losses(state, step, layers.outputs, row_count)
        sgd = (state.learning_rates[step], state.momentum, state.weight_decay)
        run_sgd_step(layers, state.targets, row_count, sgd)
