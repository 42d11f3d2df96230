"""A trial's configuration, result and stored record. Importing this module is cheap."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from tuner.hyperparameters import Params

if TYPE_CHECKING:
    import numpy as np

DIVERGED = "diverged: lower the learning rate"
_VALIDATION_KEYS = ("held_out", "losses")


@dataclass(frozen=True, kw_only=True)
class TrialConfig:
    """`number` seeds the fits, and `split_index` selects the cross-validation split.

    A `supervised_only` trial ignores the unlabeled rows. A `non_adaptive` trial has `params` that
    are independent of the labels and is never pruned, so it can estimate the score without bias.
    `enqueued` holds the values that a user fixed. They may reflect the labels, so it is adaptive.
    """

    number: int
    params: Params
    split_index: int = 0
    supervised_only: bool = False
    non_adaptive: bool = True
    enqueued: Params | None = None


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    """The search minimizes `loss`, which is None if `pruned_reason` is set.

    `score` (the task's metric) and `accuracy` are optimistic for the trials selected on them.
    `max_penalty_waiver` lets the nested estimate recompute the unsupervised penalty in `loss`.
    `intermediate_losses` has the mean validation loss so far after each fold, without that penalty.
    """

    loss: float | None = None
    score: float = 0.0
    accuracy: float = 0.0
    acceptance_rate: float = 0.0
    max_penalty_waiver: float = 0.0
    intermediate_losses: list[float] = field(default_factory=list)
    pruned_reason: str | None = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def validation_probabilities(self) -> np.ndarray:
        """The calibrated out-of-fold probabilities of the validation set."""
        return self.arrays["held_out"]

    @property
    def validation_losses(self) -> np.ndarray:
        return self.arrays["losses"]

    @property
    def trace(self) -> dict[str, np.ndarray]:
        """The training curves; empty if the learner has none or the trial diverged."""
        return {key: array for key, array in self.arrays.items() if key not in _VALIDATION_KEYS}

    @property
    def has_diverged(self) -> bool:
        return self.pruned_reason == DIVERGED


@dataclass(frozen=True, kw_only=True)
class TrialRecord(TrialConfig, TrialResult):
    """A finished trial. Times are naive UTC, as in Optuna's storage."""

    start_time: datetime
    end_time: datetime

    def to_dict(self) -> dict[str, Any]:
        """Return every field except `arrays`, for JSON."""
        stored = {key: getattr(self, name) for key, name in _STORED_FIELDS.items()}
        return stored | {"started": str(self.start_time), "finished": str(self.end_time)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(
            **{name: stored[key] for key, name in _STORED_FIELDS.items()},
            arrays=arrays,
            start_time=datetime.fromisoformat(stored["started"]),
            end_time=datetime.fromisoformat(stored["finished"]),
        )


_STORED_FIELDS = {
    "number": "number",
    "params": "params",
    "split_index": "split_index",
    "control": "supervised_only",
    "blind": "non_adaptive",
    "loss": "loss",
    "score": "score",
    "accuracy": "accuracy",
    "accepted": "acceptance_rate",
    "max_penalty_waiver": "max_penalty_waiver",
    "pruned": "pruned_reason",
    "enqueued": "enqueued",
    "intermediate_losses": "intermediate_losses",
}


def filter_completed(trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    return [trial for trial in trials if trial.pruned_reason is None]


def sort_by_loss(trials: Iterable[TrialRecord]) -> list[TrialRecord]:
    """Return the completed `trials`, best first."""
    return sorted(filter_completed(trials), key=lambda trial: (trial.loss, trial.number))
