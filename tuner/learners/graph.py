"""Label propagation over the k-nearest-neighbor graph."""

from typing import NamedTuple

import numpy as np

from tuner.compiled import compile_kernel
from tuner.learners.simd import LANES, allocate_aligned, load, pad_columns, splat, store
from tuner.preprocessing.neighbors import Neighbors

_POISSON_DAMPING = 0.995
_POISSON_ITERATIONS = 35
_POISSON_RELAXATION = 1.8  # Second-order over-relaxation: equals about 300 Jacobi iterations.


class Graph(NamedTuple):
    """A row-stochastic transition matrix in CSR form, and each node's weighted degree."""

    row_offsets: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray


def build_graph(neighbors: Neighbors) -> Graph:
    """Use a Gaussian kernel with a per-row bandwidth, and give mutual neighbors most weight."""
    indices, distances = neighbors
    row_count, neighbor_count = indices.shape
    sources, targets = np.arange(row_count).repeat(neighbor_count), indices.ravel().astype(np.int64)
    keys = np.concatenate([sources * row_count + targets, targets * row_count + sources])
    order = np.argsort(keys)
    weights = np.tile(np.exp(-4 * distances / (distances[:, -1:] + 1e-6)).ravel(), 2)[order]
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    is_mutual = np.diff(starts, append=len(keys)) > 1
    mutual_weights = is_mutual * np.minimum.reduceat(weights, starts)
    weights = mutual_weights + 0.1 * np.add.reduceat(weights, starts)
    sources, targets = np.divmod(keys[order[starts]], row_count)
    degrees = np.bincount(sources, weights).astype(np.float32)
    row_offsets = np.searchsorted(sources, np.arange(row_count + 1))
    return Graph(row_offsets, targets.astype(np.int32), weights / degrees[sources], degrees)


def compute_poisson_scores(graph: Graph, one_hot: np.ndarray) -> np.ndarray:
    """Poisson learning (Calder et al. 2020): labels are source terms that sum to zero per class."""
    sources = one_hot / np.maximum(one_hot.sum(axis=0), 1) / graph.degrees[:, None]
    sources -= graph.degrees @ sources / graph.degrees.sum()
    damping = np.full(len(sources), _POISSON_DAMPING, np.float32)
    system = _LinearSystem(graph, pad_columns(sources), damping, _POISSON_RELAXATION)
    return _solve_system(system, pad_columns(sources), _POISSON_ITERATIONS)[:, : one_hot.shape[1]]


def propagate_labels(
    graph: Graph, probabilities: np.ndarray, labels: np.ndarray, iteration_count: int
) -> np.ndarray:
    """Average `probabilities` over neighbors, with the labeled rows clamped to their labels."""
    labeled, values = np.flatnonzero(labels >= 0), pad_columns(probabilities)
    one_hot = allocate_aligned(*values.shape)
    one_hot[labeled, labels[labeled]] = 1
    values[labeled] = one_hot[labeled]
    system = _LinearSystem(graph, one_hot, (labels < 0).astype(np.float32), 1.0)
    return _solve_system(system, values, iteration_count)[:, : probabilities.shape[1]]


class _LinearSystem(NamedTuple):
    """values = sources + damping * (graph @ values), iterated with the factor `relaxation`."""

    graph: Graph
    sources: np.ndarray
    damping: np.ndarray
    relaxation: float


def _solve_system(system: _LinearSystem, values: np.ndarray, iteration_count: int) -> np.ndarray:
    previous = pad_columns(values)
    for _ in range(iteration_count):
        _run_iteration(system, values, previous)
        values, previous = previous, values
    return values


@compile_kernel
def _run_iteration(system: _LinearSystem, values: np.ndarray, previous: np.ndarray) -> None:
    """Overwrite `previous` with the next iterate."""
    graph, sources, damping, relaxation = system
    for row in range(len(values)):
        for column in range(0, values.shape[1], LANES):
            mean = splat(0)
            for edge in range(graph.row_offsets[row], graph.row_offsets[row + 1]):
                mean = mean + splat(graph.weights[edge]) * load(values, graph.columns[edge], column)
            old = load(previous, row, column)
            target = splat(damping[row]) * mean + load(sources, row, column)
            store(previous, row, column, splat(1 - relaxation) * old + splat(relaxation) * target)
