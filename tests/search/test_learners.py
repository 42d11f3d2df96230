"""How the search divides its trials among the learners and the column sets."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

import tuner
from tests.support.datasets import make_blobs, mask_labels
from tests.support.trials import make_problem
from tuner.hyperparameters import COLUMN_SETS, get_initial_configurations
from tuner.search.config import SearchConfig
from tuner.search.sampler import TrialSampler
from tuner.search.space import get_search_space, is_in_range


def sample_trials(space, count):
    rows, true_labels = make_blobs(np.random.default_rng(0), row_count=100)
    problem = make_problem(rows, mask_labels(true_labels, [10, 10]))
    sampler = TrialSampler(problem, SearchConfig(space=space, trial_count=count))
    return [sampler.sample_trial(number) for number in range(count)]


def test_most_pseudo_label_trials_are_mlps_and_each_learner_has_both_kinds():
    trials = sample_trials(get_search_space("default"), 200)
    counts = Counter((trial.params["learner"], trial.supervised_only) for trial in trials)
    assert len(counts) == 6
    assert counts["mlp", False] > 90
    assert {trial.params["column_set"] for trial in trials[:8]} >= {"all", "compact"}
    assert {trial.params["column_set"] for trial in trials[:16]} == set(COLUMN_SETS)


def test_a_study_file_can_restrict_the_learners():
    space = get_search_space("default")
    space["learner"] = space["learner"]._replace(choices=("boosting",))
    for trial in sample_trials(space, 24):
        assert trial.params["learner"] == "boosting"
        assert not {"l2_penalty", "hidden_width"} & trial.params.keys()


@pytest.mark.parametrize("supervised_only", [False, True])
def test_initial_configurations_lie_in_the_default_space(supervised_only):
    space = get_search_space("default")
    for params in get_initial_configurations(supervised_only):
        assert all(is_in_range(space[name], value) for name, value in params.items())


@pytest.mark.parametrize("informative_column", ["number", "text"])
def test_the_labels_decide_between_a_text_and_an_independent_number(informative_column):
    rng = np.random.default_rng(0)
    numbers, topics = rng.normal(size=500), rng.integers(2, size=500)
    words = [["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(40)] for _ in range(2)]
    texts = [" ".join(rng.choice(words[topic], 8)) for topic in topics]
    rows = pl.DataFrame({"number": numbers, "text": texts})
    true_labels = topics if informative_column == "text" else (numbers > 0).astype(int)
    labels = mask_labels(true_labels[:400], [15, 15])
    classifier = tuner.PseudoLabelClassifier(trials=16).fit(rows[:400], labels)
    assert np.mean(classifier.predict(rows[400:]) == true_labels[400:]) > 0.88
