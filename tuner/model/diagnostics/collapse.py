"""Detection of pseudo-label collapse."""

from typing import NamedTuple

import numpy as np

from tuner.validation.trial import TrialResult

_MIN_ACCEPTANCE_RATE = 0.05
_MIN_PRIOR_RATIO = 0.2  # A class with less than this fraction of its prior is underrepresented.
_COLLAPSE_PRIOR_MASS = 0.25  # The total prior of the underrepresented classes.


class PseudoLabelBalance(NamedTuple):
    """`top_class` exceeds its prior the most, in any fold: it has `top_fraction` of that fold's
    pseudo-labels, and `underrepresented_count` classes there have almost none.

    `neglected_classes` are underrepresented in at least half of the folds.
    """

    has_collapsed: bool
    top_class: int
    top_fraction: float
    underrepresented_count: int
    neglected_classes: list[int]


def analyze_pseudo_labels(trial: TrialResult, prior: np.ndarray) -> PseudoLabelBalance | None:
    """Return None if `trial` accepted too few pseudo-labels, or did not record them.

    Folds are tested separately: if each collapses onto another class, their mean is balanced.
    """
    counts = trial.trace.get("ending")
    if counts is None or trial.acceptance_rate < _MIN_ACCEPTANCE_RATE or not counts.any():
        return None
    counts = counts[counts.any(axis=1)]
    fractions = counts / counts.sum(axis=1, keepdims=True)
    is_underrepresented = fractions < _MIN_PRIOR_RATIO * prior
    fold, top_class = np.unravel_index((fractions - prior).argmax(), fractions.shape)
    return PseudoLabelBalance(
        bool((is_underrepresented @ prior).mean() >= _COLLAPSE_PRIOR_MASS),
        int(top_class),
        float(fractions[fold, top_class]),
        int(is_underrepresented[fold].sum()),
        np.flatnonzero(is_underrepresented.mean(axis=0) >= 0.5).tolist(),
    )
