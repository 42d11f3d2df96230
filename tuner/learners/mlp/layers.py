"""The compiled network: forward pass, backward pass and SGD step."""

from typing import NamedTuple

import numpy as np

from tuner.compiled import compile_internal_function
from tuner.learners.mlp.matmul import multiply_matrices, transpose_block
from tuner.learners.mlp.network import Network
from tuner.learners.simd import (
    LANES,
    allocate_aligned,
    exp,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    round_up_to_lanes,
    splat,
    store,
    where_positive,
)

MAX_LAYERS = 3


class LayerBuffers(NamedTuple):
    """A network's buffers. Every tuple has MAX_LAYERS items, so Numba compiles once.

    Row 0 of a weight matrix is the bias. A layer's inputs start at column LANES, after a column
    of ones, so that the matrix products include the bias and its gradient.
    """

    depth: int
    tanh: bool
    sizes: np.ndarray
    weights: tuple[np.ndarray, ...]
    velocities: tuple[np.ndarray, ...]
    inputs: tuple[np.ndarray, ...]
    gradients: tuple[np.ndarray, ...]
    transposed: np.ndarray
    outputs: np.ndarray
    is_class: np.ndarray


def allocate_buffers(network: Network, row_count: int) -> LayerBuffers:
    """Return buffers that hold `network`, for batches of at most `row_count`."""
    depth, row_count = len(network.weights), round_up_to_lanes(row_count)
    sizes = [len(weight) for weight in network.weights] + [len(network.biases[-1])]
    shapes = [(sizes[i], sizes[i + 1]) if i < depth else (0, 0) for i in range(MAX_LAYERS)]
    weights = tuple(
        allocate_aligned(round_up_to_lanes(m) + LANES, round_up_to_lanes(n)) for m, n in shapes
    )
    # The extra row is read, and multiplied into padding, when a tile overruns the last column.
    inputs = tuple(allocate_aligned(row_count + 1, LANES + round_up_to_lanes(m)) for m, _ in shapes)
    for layer, (m, n) in enumerate(shapes[:depth]):
        weights[layer][0, :n] = network.biases[layer]
        weights[layer][1 : m + 1, :n] = network.weights[layer]
        inputs[layer][:, LANES - 1] = 1
    padded_class_count = round_up_to_lanes(sizes[-1])
    return LayerBuffers(
        depth=depth,
        tanh=network.activation == "tanh",
        sizes=np.array(sizes),
        weights=weights,
        velocities=tuple(allocate_aligned(*weight.shape) for weight in weights),
        inputs=inputs,
        gradients=tuple(allocate_aligned(row_count, round_up_to_lanes(n)) for _, n in shapes),
        transposed=allocate_aligned(round_up_to_lanes(max(sizes[1:])), round_up_to_lanes(sizes[1])),
        outputs=allocate_aligned(row_count, padded_class_count),
        is_class=(np.arange(padded_class_count)[None] < sizes[-1]).astype(np.float32),
    )


def extract_network(layers: LayerBuffers) -> Network:
    layer_shapes = list(zip(layers.weights, layers.sizes[:-1], layers.sizes[1:], strict=False))
    return Network(
        tuple(weight[1 : m + 1, :n].copy() for weight, m, n in layer_shapes),
        tuple(weight[0, :n].copy() for weight, _, n in layer_shapes),
        "tanh" if layers.tanh else "relu",
    )


@compile_internal_function
def _apply_activation(values: np.ndarray, row_count: int, tanh: bool) -> None:
    zero, one = splat(0), splat(1)
    for row in range(row_count):
        for column in range(LANES, values.shape[1], LANES):
            x = load(values, row, column)
            if tanh:
                exponential = exp(maximum(x, zero - x) * splat(-2))
                size = (one - exponential) / (one + exponential)
                store(values, row, column, where_positive(x, size, zero - size))
            else:
                store(values, row, column, maximum(x, zero))


@compile_internal_function
def _apply_softmax(logits: np.ndarray, is_class: np.ndarray, row_count: int) -> None:
    width, negative_infinity = logits.shape[1], splat(-np.inf)
    for row in range(row_count):
        maxima, sums = negative_infinity, splat(0)
        for column in range(0, width, LANES):
            masked = where_positive(
                load(is_class, 0, column), load(logits, row, column), negative_infinity
            )
            maxima = maximum(masked, maxima)
        top = splat(reduce_max(maxima))
        for column in range(0, width, LANES):
            exponential = exp(load(logits, row, column) - top)
            exponential = where_positive(load(is_class, 0, column), exponential, splat(0))
            store(logits, row, column, exponential)
            sums = sums + exponential
        scale = splat(np.float32(1) / reduce_sum(sums))
        for column in range(0, width, LANES):
            store(logits, row, column, load(logits, row, column) * scale)


@compile_internal_function
def run_forward_pass(layers: LayerBuffers, row_count: int) -> None:
    """Fill `outputs` with the probabilities of `inputs[0][:row_count]`."""
    for layer in range(layers.depth):
        inputs, weights = layers.inputs[layer], layers.weights[layer]
        last = layer == layers.depth - 1
        out = layers.outputs if last else layers.inputs[layer + 1]
        size = (row_count, weights.shape[1], layers.sizes[layer] + 1)
        multiply_matrices(inputs, (LANES - 1, inputs.shape[1], 1), weights, out, size, 0.0)
        if not last:
            _apply_activation(out, row_count, layers.tanh)
    _apply_softmax(layers.outputs, layers.is_class, row_count)


@compile_internal_function
def _backpropagate_layer(layers: LayerBuffers, layer: int, row_count: int) -> None:
    """Compute `gradients[layer - 1]` from `gradients[layer]`."""
    weights, transposed = layers.weights[layer], layers.transposed
    output_gradient, input_gradient = layers.gradients[layer], layers.gradients[layer - 1]
    for row in range(0, input_gradient.shape[1], LANES):
        for column in range(0, weights.shape[1], LANES):
            transpose_block(weights, row, column, transposed)
    size = (row_count, input_gradient.shape[1], layers.sizes[layer + 1])
    multiply_matrices(
        output_gradient, (0, output_gradient.shape[1], 1), transposed, input_gradient, size, 0.0
    )
    activations = layers.inputs[layer]
    for row in range(row_count):
        for column in range(0, input_gradient.shape[1], LANES):
            y, gradient = load(activations, row, LANES + column), load(input_gradient, row, column)
            if layers.tanh:
                store(input_gradient, row, column, gradient * (splat(1) - y * y))
            else:
                store(input_gradient, row, column, where_positive(y, gradient, splat(0)))


@compile_internal_function
def run_sgd_step(
    layers: LayerBuffers, targets: np.ndarray, row_count: int, sgd: tuple[float, ...]
) -> None:
    """Take one step on the loss -sum(targets * log(outputs))."""
    learning_rate, momentum, weight_decay = sgd
    top = layers.gradients[layers.depth - 1]
    for row in range(row_count):
        sums = splat(0)
        for column in range(0, top.shape[1], LANES):
            sums = sums + load(targets, row, column)
        weight = splat(reduce_sum(sums))
        for column in range(0, top.shape[1], LANES):
            error = weight * load(layers.outputs, row, column) - load(targets, row, column)
            store(top, row, column, error)
    for layer in range(layers.depth - 1, -1, -1):
        if layer:
            _backpropagate_layer(layers, layer, row_count)
        inputs, weights = layers.inputs[layer], layers.weights[layer]
        velocity = layers.velocities[layer]
        size = (layers.sizes[layer] + 1, weights.shape[1], row_count)
        strides = (LANES - 1, 1, inputs.shape[1])
        multiply_matrices(inputs, strides, layers.gradients[layer], velocity, size, momentum)
        for offset in range(0, size[0] * size[1], LANES):
            update = load(velocity, 0, offset) + splat(weight_decay) * load(weights, 0, offset)
            store(velocity, 0, offset, update)
            store(weights, 0, offset, load(weights, 0, offset) - splat(learning_rate) * update)
