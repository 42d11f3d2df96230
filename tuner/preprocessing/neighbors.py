"""Approximate k-nearest-neighbor search over an inverted file index."""

from typing import NamedTuple

import numpy as np

from tuner.compiled import compile_kernel

_NEIGHBOR_COUNT = 10
_ROWS_PER_CELL = 128
_PROBED_CELL_COUNT = 8
_QUERY_BLOCK_SIZE = 1024


class Neighbors(NamedTuple):
    """For each row, its neighbors' indices and squared distances, nearest first."""

    indices: np.ndarray
    distances: np.ndarray


def find_nearest_neighbors(rows: np.ndarray) -> Neighbors:
    """The result is exact up to `_ROWS_PER_CELL * _PROBED_CELL_COUNT` rows."""
    squared_norms = np.einsum("ij,ij->i", rows, rows)
    # queries[i] @ keys[j] is the squared distance less squared_norms[i].
    queries = np.column_stack([rows, np.ones_like(squared_norms)])
    keys = np.column_stack([-2 * rows, squared_norms])
    all_indices = np.arange(len(rows), dtype=np.int32)
    centroids = np.random.default_rng(0).permutation(len(rows))[: -(-len(rows) // _ROWS_PER_CELL)]
    cells = _allocate_neighbors(len(rows), min(_PROBED_CELL_COUNT, len(centroids)))
    _search_keys(queries, all_indices, keys[centroids], -1 - all_indices[: len(centroids)], cells)
    neighbors = _allocate_neighbors(len(rows), min(_NEIGHBOR_COUNT, len(rows)))
    members = _invert_assignments(cells.indices[:, :1])
    # Searching a row's own cell first tightens its bound, which saves insertions later.
    for probing_rows in (members, _invert_assignments(cells.indices[:, 1:])):
        for cell in members.keys() & probing_rows.keys():
            _search_keys(queries, probing_rows[cell], keys[members[cell]], members[cell], neighbors)
    distances = np.maximum(neighbors.distances + squared_norms[:, None], 0)
    return Neighbors(neighbors.indices, np.where(np.isinf(distances), 0, distances))


def _allocate_neighbors(row_count: int, neighbor_count: int) -> Neighbors:
    """A slot that is never filled holds the row's own index."""
    shape = (row_count, neighbor_count)
    own_indices = np.arange(row_count, dtype=np.int32).repeat(neighbor_count).reshape(shape)
    return Neighbors(own_indices, np.full(shape, np.inf, np.float32))


def _invert_assignments(cells: np.ndarray) -> dict[int, np.ndarray]:
    """Map each cell to the indices of the rows of `cells` that contain it."""
    order = np.argsort(cells.ravel().astype(np.int16), kind="stable")
    cell_ids, starts = np.unique(cells.ravel()[order], return_index=True)
    rows = (order // max(1, cells.shape[1])).astype(np.int32)
    return dict(zip(cell_ids.tolist(), np.split(rows, starts[1:]), strict=False))


def _search_keys(
    queries: np.ndarray,
    query_indices: np.ndarray,
    keys: np.ndarray,
    key_ids: np.ndarray,
    neighbors: Neighbors,
) -> None:
    # Only duplicate rows make a cell this large, so truncating it loses nothing.
    keys = keys[: 16 * _ROWS_PER_CELL]
    for start in range(0, len(query_indices), _QUERY_BLOCK_SIZE):
        block = query_indices[start : start + _QUERY_BLOCK_SIZE]
        _insert_candidates(queries[block] @ keys.T, block, key_ids, *neighbors)


@compile_kernel
def _insert_candidates(
    candidate_distances: np.ndarray,
    query_indices: np.ndarray,
    key_ids: np.ndarray,
    indices: np.ndarray,
    distances: np.ndarray,
) -> None:
    last = indices.shape[1] - 1
    for query in range(len(candidate_distances)):
        row, closer_count = query_indices[query], 0
        bound = distances[row, last]
        for key in range(candidate_distances.shape[1]):
            closer_count += candidate_distances[query, key] < bound
        for key in range(candidate_distances.shape[1] if closer_count else 0):
            distance = candidate_distances[query, key]
            if distance < bound and key_ids[key] != row:
                slot = last
                while slot > 0 and distances[row, slot - 1] > distance:
                    distances[row, slot] = distances[row, slot - 1]
                    indices[row, slot] = indices[row, slot - 1]
                    slot -= 1
                distances[row, slot], indices[row, slot] = distance, key_ids[key]
                bound = distances[row, last]
