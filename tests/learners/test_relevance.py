"""The supervised weighting of source columns."""

import numpy as np

from tests.support.trials import make_problem, run_trial
from tuner.learners.relevance import compute_relevance


def compute_binary_relevance(rows, labels, source_indices):
    rows = rows.astype(np.float32)
    return compute_relevance(rows, np.eye(2)[labels], np.array(source_indices), rows.var(axis=0))


def test_a_category_is_weighed_as_one_column():
    rng = np.random.default_rng(0)
    levels = rng.integers(4, size=60)
    rows = np.hstack([1.4 * np.eye(4)[levels], rng.normal(size=(60, 8))])
    relevance = compute_binary_relevance(rows, (levels == 0) * 1, [0] * 4 + [*range(1, 9)])
    assert np.ptp(relevance[:4]) == 0
    assert relevance[0] > 0.9
    assert relevance[4:].max() < 0.2


def test_a_column_earns_nothing_for_what_another_explains():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=200)
    rows = np.column_stack([cause, 0.7 * (cause + rng.normal(size=200))])
    cause_relevance, proxy_relevance = compute_binary_relevance(rows, (cause > 0) * 1, [0, 1])
    assert cause_relevance > 0.9
    assert proxy_relevance < 0.3


def test_relevance_lowers_the_cost_of_random_columns():
    rows = np.random.default_rng(0).normal(size=(400, 30))
    labels = np.where(np.arange(400) < 60, rows[:, 0] + rows[:, 1] > 0, -1)
    problem = make_problem(rows, labels)
    unweighted, weighted = (
        run_trial(problem, learner="linear", focus=focus)[0].accuracy
        for focus in ("none", "relevance")
    )
    assert weighted > max(0.9, unweighted + 0.03)
