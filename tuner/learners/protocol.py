"""The `Learner` protocol, with its inputs and outputs."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, Protocol

import numpy as np

from tuner.hyperparameters import Params, SearchSpace
from tuner.learners.fitted_model import FittedModel
from tuner.learners.prior import ClassPrior
from tuner.preprocessing.dataset import FeatureView

# Teachers see HELD_OUT rows without their labels. Learners do not train on them, or in a small
# dataset the validation score would measure the teacher's transduction and not the learner.
UNLABELED, HELD_OUT = -1, -2


class FoldData(NamedTuple):
    """The training data of one fold. `labels` holds class indices, `UNLABELED` or `HELD_OUT`."""

    view: FeatureView
    labels: np.ndarray
    prior: ClassPrior
    teacher_probabilities: np.ndarray | None = None
    sample_weights: np.ndarray | None = None

    @property
    def class_count(self) -> int:
        return len(self.prior.fractions)

    def compute_row_weights(self, is_balanced: bool = True) -> np.ndarray:
        """Return each labeled row's loss weight; the other entries are arbitrary.

        It is the sample weight, scaled to a mean of 1, times the class weight if `is_balanced`.
        """
        weights = np.ones(len(self.labels))
        if self.sample_weights is not None:
            weights = self.sample_weights / (self.sample_weights[self.labels >= 0].mean() or 1)
        return weights * self.prior.class_weights[self.labels.clip(0)] if is_balanced else weights


class FitContext(NamedTuple):
    """A fit that finds `stop_flag[0]` set raises `FitInterruptedError`."""

    supervised_only: bool
    rng: np.random.Generator
    engine: str
    stop_flag: np.ndarray


class FitResult(NamedTuple):
    """`acceptance_rate` is the fraction of candidate pseudo-labels that were trained on.

    `trace` holds training curves for the report, if the learner has any.
    """

    model: FittedModel
    acceptance_rate: float = 0.0
    trace: Mapping[str, np.ndarray] = MappingProxyType({})


class FitInterruptedError(Exception):
    """The stop flag was set during training."""


class Learner(Protocol):
    @property
    def search_space(self) -> SearchSpace:
        """The hyperparameters that are searched unless a study file says otherwise."""

    @property
    def defaults(self) -> Params:
        """Values for the hyperparameters that a trial may lack.

        `scaling`, `focus` and `teacher` are applied to `fold` before `fit` is called.
        """

    def fit(self, params: Params, fold: FoldData, context: FitContext) -> FitResult:
        """For given `params`, every fold must yield the same operation kinds and array shapes."""
