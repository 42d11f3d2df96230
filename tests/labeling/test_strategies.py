"""Which rows each query strategy selects."""

import numpy as np
import pytest

from tests.support.datasets import make_dataset
from tuner.labeling.coverage import select_representatives
from tuner.labeling.strategies import RANDOM, select_queries


def make_unlabeled(rows):
    return make_dataset(rows, np.full(len(rows), -1), 3)


def make_clusters(cluster_count, size=40):
    """Row i belongs to cluster i // size."""
    centers = 20 * np.eye(cluster_count).repeat(size, axis=0)
    return make_unlabeled(np.random.default_rng(0).normal(centers))


def get_queries(dataset, probabilities, count, strategy, seed=0):
    return select_queries(dataset, probabilities, count, strategy, np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("strategy", "expected"), [("margin", [1, 2, 0]), ("least-confidence", [2, 1, 0])]
)
def test_uncertainty_strategies_follow_their_definitions(strategy, expected):
    probabilities = np.array([[0.9, 0.05, 0.05], [0.49, 0.48, 0.03], [0.4, 0.3, 0.3]])
    queries = get_queries(make_unlabeled(np.eye(3)), probabilities, 3, strategy)
    assert [query.row_index for query in queries] == expected


@pytest.mark.parametrize("strategy", ["auto", "margin", "least-confidence", "random"])
@pytest.mark.parametrize("has_model", [True, False])
def test_no_query_duplicates_another_or_a_labeled_row(strategy, has_model):
    rng, prototypes = np.random.default_rng(0), np.arange(120) % 12
    labels = np.where(np.arange(120) < 3, prototypes, -1)
    dataset = make_dataset(rng.normal(size=(12, 4))[prototypes], labels, 3)
    probabilities = rng.dirichlet(np.ones(3), 12)[prototypes] if has_model else None
    rows = [query.row_index for query in get_queries(dataset, probabilities, 50, strategy)]
    assert sorted(prototypes[rows]) == list(range(3, 12))


@pytest.mark.parametrize(("strategy", "expected"), [("margin", {0}), ("auto", {0, 1, 2, 3})])
def test_auto_covers_all_uncertain_clusters_and_margin_only_one(strategy, expected):
    confidences = np.repeat([0.50, 0.52, 0.54, 0.56, 0.99, 0.99], 40)
    probabilities = np.column_stack([confidences, 1 - confidences, 0 * confidences])
    queries = get_queries(make_clusters(6), probabilities, 5, strategy)
    assert {query.row_index // 40 for query in queries if query.reason != RANDOM} == expected


def test_cold_start_queries_cover_every_cluster():
    queries = get_queries(make_clusters(8), None, 10, "auto")
    assert {query.row_index // 40 for query in queries} == set(range(8))


def test_a_fifth_of_single_queries_are_random():
    dataset, probabilities = make_clusters(2, 10), np.full((20, 3), 1 / 3)
    reasons = [get_queries(dataset, probabilities, 1, "auto", s)[0].reason for s in range(300)]
    assert 40 < reasons.count(RANDOM) < 80


def test_random_queries_are_independent_of_the_model():
    dataset, rng = make_clusters(3), np.random.default_rng(0)
    first, second = (get_queries(dataset, rng.dirichlet([1] * 3, 120), 20, "auto") for _ in "ab")
    assert first != second
    assert (
        [q for q in first if q.reason == RANDOM] == [q for q in second if q.reason == RANDOM] != []
    )


def test_each_representative_adds_the_most_coverage():
    rng = np.random.default_rng(0)
    rows, labeled, weights = rng.normal(size=(30, 3)), rng.normal(size=(4, 3)), rng.random(30)
    distances = ((rows[:, None] - np.vstack([rows, labeled])) ** 2).sum(axis=2)
    similarities = np.exp(-distances / np.median(np.sort(distances[:, :30])[:, 5]))
    selected = [30, 31, 32, 33]
    for _ in range(10):
        totals = [weights @ similarities[:, [*selected, row]].max(axis=1) for row in range(30)]
        selected.append(int(np.argmax(totals)))
    assert list(select_representatives(rows, weights, labeled, 5))[:10] == selected[4:]
