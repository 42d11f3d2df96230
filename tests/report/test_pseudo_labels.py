"""The description of a trial's pseudo-labels."""

import numpy as np
import pytest

from tests.support.trials import make_record
from tuner.report.pseudo_labels import describe_pseudo_labels


@pytest.mark.parametrize(
    ("counts", "prior", "acceptance_rate", "expected"),
    [
        ([[99, 1], [98, 2]], [0.5, 0.5], 0.9, 'collapsed. In the worst fold, "a" took 99%'),
        ([[99, 1], [0, 100]], [0.5, 0.5], 0.9, 'collapsed. In the worst fold, "b" took 100%'),
        ([[99, 1], [98, 2]], [0.98, 0.02], 0.9, "spread over all"),
        ([[100, 0], [100, 0]], [0.9, 0.1], 0.9, 'almost none for "b"'),
        ([[0, 0], [0, 0]], [0.5, 0.5], 0.0, "lower threshold"),
    ],
)
def test_the_description_names_collapsed_and_neglected_classes(
    counts, prior, acceptance_rate, expected
):
    trial = make_record(0, acceptance_rate=acceptance_rate, arrays={"ending": np.array(counts)})
    summary = {"shares": dict(zip("ab", prior, strict=True)), "data": {"classes": ["a", "b"]}}
    assert expected in describe_pseudo_labels(trial, summary)
