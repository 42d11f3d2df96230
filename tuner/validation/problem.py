"""The inputs that all trials of a round share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuner.cache import ThreadSafeCache
from tuner.learners.prior import ClassPrior
from tuner.learners.protocol import HELD_OUT, UNLABELED, FoldData
from tuner.preprocessing.dataset import EncodedDataset
from tuner.validation.splits import FOLD_COUNT, assign_folds, get_split_count
from tuner.validation.task import TaskConfig
from tuner.validation.validation_set import PriorEstimator, ValidationSet, build_validation_set

_PROBE_COUNT = 2048
_TEACHER_CACHE_BYTES = 700_000_000


class Fold(NamedTuple):
    """`labels` covers the whole dataset, and `prior` is estimated without the held-out labels."""

    is_held_out: np.ndarray
    labels: np.ndarray
    prior: ClassPrior


@dataclass(frozen=True, eq=False)
class Problem:
    """`probe_rows` is a random sample of the unlabeled rows' indices."""

    dataset: EncodedDataset
    seed: int
    validation_set: ValidationSet
    splits: list[list[Fold]]
    probe_rows: np.ndarray
    teacher_cache: ThreadSafeCache

    @property
    def task(self) -> TaskConfig:
        """The task, with its positive class resolved."""
        return self.validation_set.task

    def build_fold(self, scaler_name: str, split_index: int, fold_index: int) -> FoldData:
        view = self.dataset.compute_view(scaler_name)
        _, labels, prior = self.splits[split_index][fold_index]
        return FoldData(view, labels, prior, sample_weights=self.dataset.sample_weights)


def build_problem(dataset: EncodedDataset, task: TaskConfig, seed: int) -> Problem:
    """Test the labels for sampling bias, which fits a few forests, and split them into folds."""
    estimator = PriorEstimator(dataset, task, seed)
    validation = build_validation_set(dataset, task, estimator, seed)

    def build_fold(is_held_out: np.ndarray) -> Fold:
        labels = np.full(len(dataset), UNLABELED)
        labels[validation.rows] = np.where(is_held_out, HELD_OUT, validation.labels)
        return Fold(is_held_out, labels, estimator.estimate_prior(labels))

    splits = []
    for split_index in range(get_split_count(len(dataset.labeled_indices))):
        rng = np.random.default_rng([seed, split_index])
        folds = assign_folds(validation.group_ids, validation.labels, rng)
        splits.append([build_fold(folds == index) for index in range(FOLD_COUNT)])
    probe_rows = np.random.default_rng(seed).permutation(dataset.unlabeled_indices)[:_PROBE_COUNT]
    entry_bytes = len(dataset) * (200 + 28 * dataset.class_count)
    cache = ThreadSafeCache(max(FOLD_COUNT, _TEACHER_CACHE_BYTES // entry_bytes))
    return Problem(dataset, seed, validation, splits, probe_rows, cache)
