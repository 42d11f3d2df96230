"""Unsupervised learning of a vector for each term.

TF-IDF is reduced by a randomized SVD, the texts are smoothed over their k-NN graph, and a ridge
regression approximates that smoothing. Being linear, it folds into the term vectors.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import sparse

from tuner.preprocessing.hashing import MIN_ROW_COUNT

_EMBEDDING_SIZE = 64
_MAX_TERMS = 20_000
_SVD_RANK = 256
_NGRAM_WEIGHT, _PAIR_WEIGHT = 0.5, 0.5
_NEIGHBOR_COUNT = 15
_SMOOTHING_WEIGHT, _SMOOTHING_STEPS = 0.9, 3
_RIDGE_PENALTY = 0.3


def learn_term_vectors(
    documents: Sequence[Sequence[str]], extract_terms: Callable[[str], list[str]]
) -> tuple[list[str], np.ndarray]:
    """Return the terms in at least `MIN_ROW_COUNT` `documents` (token lists), and their vectors."""
    no_terms = [""], np.zeros((1, 1), np.float32)
    if not documents:
        return no_terms
    tokens, document_tokens = _build_count_matrix(documents)
    terms, token_terms = _build_count_matrix(map(extract_terms, tokens))
    frequencies = np.minimum(document_tokens.sum(axis=0) @ token_terms, len(documents))
    # `frequencies` counts an n-gram once for each word that has it, and so is no row count.
    row_counts = (document_tokens @ token_terms).count_nonzero(axis=0)
    retained = np.argsort(-frequencies, kind="stable")
    retained = retained[row_counts[retained] >= MIN_ROW_COUNT][:_MAX_TERMS]
    if not len(retained):
        return no_terms
    terms = [terms[index] for index in retained]
    factors = [_NGRAM_WEIGHT if t[0] == "#" else _PAIR_WEIGHT if " " in t else 1 for t in terms]
    idf = np.log((len(documents) + 1) / frequencies[retained])
    weights = (np.sqrt(idf) * factors).astype(np.float32)
    token_terms = token_terms[:, retained] @ sparse.diags_array(weights)
    norms = np.sqrt(document_tokens @ token_terms.power(2).sum(axis=1) + 1e-9)
    document_tokens = sparse.diags_array(1 / norms) @ document_tokens
    components = _compute_components(document_tokens, token_terms)
    rows = document_tokens @ (token_terms @ components)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    gram = rows.T.astype(float) @ rows + _RIDGE_PENALTY * np.eye(rows.shape[1])
    coefficients = np.linalg.solve(gram, rows.T @ _smooth_over_knn_graph(rows))
    smoothed = rows @ coefficients
    axes = np.linalg.eigh(smoothed.T @ smoothed)[1][:, ::-1][:, :_EMBEDDING_SIZE]
    vectors = weights[:, None] * (components @ (coefficients @ axes).astype(np.float32))
    return terms, np.ascontiguousarray(vectors)


def _build_count_matrix(groups: Iterable[Sequence[str]]) -> tuple[list[str], sparse.csr_array]:
    """Return the distinct items, and their counts in each of `groups`."""
    indices: dict[str, int] = {}
    columns, ends = [], [0]
    for group in groups:
        columns += [indices.setdefault(item, len(indices)) for item in group]
        ends.append(len(columns))
    matrix = sparse.csr_array((np.ones(len(columns), np.float32), columns, ends))
    matrix.sum_duplicates()
    return list(indices), matrix


def _compute_components(left: sparse.csr_array, right: sparse.csr_array) -> np.ndarray:
    """Return the leading right singular subspace of `left @ right`, without forming it."""
    rank = min(_SVD_RANK, left.shape[0], right.shape[1])
    basis = np.random.default_rng(0).standard_normal((left.shape[0], rank), np.float32)
    for _ in range(4):
        basis = _orthonormalize_columns(left @ (right @ (right.T @ (left.T @ basis))))
    return _orthonormalize_columns(right.T @ (left.T @ basis))


def _orthonormalize_columns(matrix: np.ndarray) -> np.ndarray:
    """Unlike QR, this drops linearly dependent columns."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix.T.astype(float) @ matrix)
    nonzero = eigenvalues > 1e-11 * eigenvalues[-1]
    return (matrix @ (eigenvectors[:, nonzero] / np.sqrt(eigenvalues[nonzero]))).astype(np.float32)


def _smooth_over_knn_graph(rows: np.ndarray) -> np.ndarray:
    count = min(_NEIGHBOR_COUNT, len(rows) // 10 + 1)
    neighbors, affinities = [], []
    for start in range(0, len(rows), 1000):
        similarity = rows[start : start + 1000] @ rows.T
        neighbors.append(np.argpartition(similarity, -count, axis=1)[:, -count:].copy())
        affinities.append(np.maximum(np.take_along_axis(similarity, neighbors[-1], 1), 0) ** 2)
    weights = np.concatenate(affinities)
    weights /= weights.sum(axis=1, keepdims=True) + 1e-9
    starts = np.arange(len(rows) + 1) * count
    graph = sparse.csr_array(
        (weights.ravel(), np.concatenate(neighbors).ravel(), starts), shape=(len(rows), len(rows))
    )
    smoothed = rows
    for _ in range(_SMOOTHING_STEPS):
        smoothed = (1 - _SMOOTHING_WEIGHT) * rows + _SMOOTHING_WEIGHT * (graph @ smoothed)
    return smoothed
