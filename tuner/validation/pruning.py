"""Pruning by a paired comparison with the best trials' per-row losses."""

from collections.abc import Sequence

import numpy as np

from tuner.validation.trial import TrialRecord, sort_by_loss

_REFERENCE_TRIAL_COUNT = 12
_MIN_COMPARED_ROWS = 8


def compute_reference_losses(trials: Sequence[TrialRecord]) -> np.ndarray | None:
    """Average the best trials' per-row losses. None, for too few trials, disables pruning."""
    ranked = sort_by_loss(trials)
    if len(ranked) < 2 * _REFERENCE_TRIAL_COUNT:
        return None
    return np.mean([trial.validation_losses for trial in ranked[:_REFERENCE_TRIAL_COUNT]], axis=0)


def should_prune(losses: np.ndarray, reference_losses: np.ndarray) -> bool:
    """Return whether the mean excess loss is above one standard error."""
    excess = losses - reference_losses
    if len(excess) < _MIN_COMPARED_ROWS:
        return False
    return bool(excess.mean() > excess.std() / np.sqrt(len(excess)))
