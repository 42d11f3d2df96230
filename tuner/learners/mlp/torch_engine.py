"""The reference implementation of the training loop: the same batches, with autograd."""

import numpy as np
import torch

from tuner.learners.mlp.loop import (
    LOSS_INTERVAL_STEPS,
    TrainingState,
    load_training_batch,
    load_unlabeled_batch,
    record_losses,
)
from tuner.learners.mlp.network import Network
from tuner.learners.simd import LANES, allocate_aligned


def train_with_torch(state: TrainingState, network: Network, stop_flag: np.ndarray) -> Network:
    weights = [torch.tensor(weight, requires_grad=True) for weight in network.weights]
    biases = [torch.tensor(bias, requires_grad=True) for bias in network.biases]
    optimizer = torch.optim.SGD(
        weights + biases, momentum=state.momentum, weight_decay=state.weight_decay
    )
    feature_count, class_count = len(weights[0]), len(biases[-1])
    inputs = allocate_aligned(len(state.targets), LANES + state.matrix.shape[1])
    outputs = allocate_aligned(*state.targets.shape)

    def compute_log_probabilities(row_count: int) -> torch.Tensor:
        values = torch.from_numpy(inputs[:row_count, LANES : LANES + feature_count])
        for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            if layer:
                values = getattr(torch, network.activation)(values)
            values = torch.addmm(bias, values, weight)
        log_probabilities = values.log_softmax(dim=1)
        outputs[:row_count, :class_count] = log_probabilities.detach().exp().numpy()
        return log_probabilities

    for step, learning_rate in enumerate(state.learning_rates):
        if stop_flag[0]:
            break
        if state.alphas[step] > 0:
            load_unlabeled_batch(state, inputs)
            with torch.no_grad():
                compute_log_probabilities(state.unlabeled_sampler.batch_size)
        row_count = load_training_batch(state, step, outputs, inputs)
        targets = torch.from_numpy(state.targets[:row_count, :class_count])
        loss = -(targets * compute_log_probabilities(row_count)).sum()
        if step % LOSS_INTERVAL_STEPS == 0:
            record_losses(state, step, outputs, row_count)
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return network._replace(
        weights=tuple(weight.detach().numpy() for weight in weights),
        biases=tuple(bias.detach().numpy() for bias in biases),
    )
