"""Where the search keeps its trials."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tuner.learners.fitted_model import FittedModel
from tuner.validation.trial import TrialRecord


class TrialStore(Protocol):
    def load_trials(self) -> list[TrialRecord]:
        """Return all trials, in order of their numbers."""

    def load_model(self, trial_number: int) -> FittedModel | None:
        """Return None if the trial's model was not kept."""

    def add_trials(
        self,
        trials: Sequence[TrialRecord],
        models: Mapping[int, FittedModel],
        discarded_numbers: Collection[int],
    ) -> None:
        """Atomically append `trials`, add `models`, and delete those of `discarded_numbers`."""


@dataclass
class InMemoryTrialStore:
    trials: list[TrialRecord] = field(default_factory=list)
    models: dict[int, FittedModel] = field(default_factory=dict)

    def load_trials(self) -> list[TrialRecord]:
        return list(self.trials)

    def load_model(self, trial_number: int) -> FittedModel | None:
        return self.models.get(trial_number)

    def add_trials(
        self,
        trials: Sequence[TrialRecord],
        models: Mapping[int, FittedModel],
        discarded_numbers: Collection[int],
    ) -> None:
        self.trials += trials
        self.models = {n: m for n, m in self.models.items() if n not in discarded_numbers}
        self.models.update(models)
