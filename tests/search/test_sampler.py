"""The configurations that the sampler gives each trial."""

from collections import Counter

import numpy as np

from tests.support.datasets import make_blobs, mask_labels
from tests.support.trials import make_problem
from tuner.search.config import SearchConfig
from tuner.search.sampler import TrialSampler
from tuner.search.space import get_search_space


def test_every_role_uses_both_splits_equally():
    rows, true_labels = make_blobs(np.random.default_rng(0))
    config = SearchConfig(space=get_search_space("default"), trial_count=64)
    sampler = TrialSampler(make_problem(rows, mask_labels(true_labels, [10, 10])), config)
    trials = [sampler.sample_trial(number) for number in range(64)]
    counts = Counter((t.supervised_only, t.non_adaptive, t.split_index) for t in trials)
    assert len(counts) == 8
    assert all(
        counts[only, non_adaptive, 0] == counts[only, non_adaptive, 1]
        for only, non_adaptive, _ in counts
    )
