"""The inputs of a round: its setup, the description of its data, and its encoded rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tuner.config import RunConfig
from tuner.errors import Option, TuneError
from tuner.hyperparameters import Params, SearchSpace
from tuner.preprocessing.dataset import EncodedDataset, sample_tuning_rows
from tuner.preprocessing.encoders import TableEncoder
from tuner.schema.numbers import parse_number
from tuner.search.executor import limit_blas_threads
from tuner.search.store import InMemoryTrialStore
from tuner.study.dataset import Dataset, find_class_index
from tuner.study.search_space import build_search_space
from tuner.summary import DataDescription
from tuner.validation.problem import Problem, build_problem
from tuner.validation.task import MIN_UNLABELED_ROWS, TaskConfig

if TYPE_CHECKING:
    from tuner.storage.rounds import Round

_PRIOR_TOLERANCE = 0.02  # Allows fractions that were rounded to two digits.


class EncodedSample(NamedTuple):
    """`row_indices` locates the rows of `dataset` in the table."""

    dataset: EncodedDataset
    encoder: TableEncoder
    row_indices: np.ndarray


@dataclass(kw_only=True)
class InMemoryRound(InMemoryTrialStore):
    """The attributes of a stored `Round` that tuning uses."""

    name: str
    study_name: str
    number: int = 1
    target: int
    setup: dict[str, Any]
    task: TaskConfig
    space: SearchSpace
    data: DataDescription
    dataset: EncodedDataset
    encoder: TableEncoder
    row_indices: np.ndarray
    queue: Sequence[Params]


type AnyRound = Round | InMemoryRound


def encode_sample(
    dataset: Dataset, seed: int, is_random: np.ndarray | None = None
) -> EncodedSample:
    """Fit the encoder on a bounded sample of `dataset`, and encode that sample."""
    indices = sample_tuning_rows(dataset.labels, seed)
    values = dataset.get_values(indices)
    with limit_blas_threads():
        encoder = TableEncoder.fit(dataset.schema, values)
        matrix = encoder.transform(values)
    encoded = EncodedDataset(
        matrix,
        encoder.layout,
        dataset.labels[indices],
        len(dataset.classes),
        None if is_random is None else is_random[indices],
        None if dataset.groups is None else dataset.groups[indices],
        sample_weights=None if dataset.sample_weights is None else dataset.sample_weights[indices],
    )
    return EncodedSample(encoded, encoder, indices)


def build_setup(dataset: Dataset, config: RunConfig) -> dict[str, Any]:
    """Return, under its stored keys, everything whose change makes earlier scores incomparable."""
    task, space = build_task(dataset, config), build_search_space(config.method, config.search)
    return {
        "features": dataset.features_digest,
        "labels": dataset.labels_digest,
        "metric": task.metric,
        "positive": None if task.positive is None else dataset.classes[task.positive],
        "rest": None if task.rest is None else dataset.classes[task.rest],
        "class_prior": {dataset.classes[index]: value for index, value in task.class_prior},
        "method": config.method,
        "seed": config.seed,
        "pruning": config.pruning,
        "space": {name: parameter.to_dict() for name, parameter in space.items()},
    }


def build_task(dataset: Dataset, config: RunConfig) -> TaskConfig:
    positive, rest = (
        None if text is None else find_class_index(dataset.classes, text, name)
        for name, text in (("positive", config.positive), ("rest", config.rest))
    )
    if rest is not None and (count := (dataset.labels < 0).sum()) < MIN_UNLABELED_ROWS:
        raise TuneError(
            t"{Option('rest')} needs at least {MIN_UNLABELED_ROWS} unlabeled rows, and"
            t" {dataset.name} has {count}. Omit it, and label some rows of each class."
        )
    return TaskConfig(config.metric, positive, rest, _parse_class_prior(dataset, config))


def _parse_class_prior(dataset: Dataset, config: RunConfig) -> tuple[tuple[int, float], ...]:
    option, fractions = Option("class_prior"), dict[int, float]()
    for text in config.class_prior:
        name, separator, value = text.rpartition("=")
        fraction = parse_number(value)
        if not separator or not 0 <= fraction <= 1:
            raise TuneError(t"{option} takes CLASS=FRACTION, from 0 to 1, not {text!r}.")
        index = find_class_index(dataset.classes, name, "class_prior")
        if fractions.setdefault(index, fraction) != fraction:
            raise TuneError(t"{option} gives class {name!r} two fractions. Keep one.")
    total, is_complete = sum(fractions.values()), len(fractions) == len(dataset.classes)
    if total > 1 + _PRIOR_TOLERANCE or (is_complete and total < 1 - _PRIOR_TOLERANCE):
        raise TuneError(t"the fractions in {option} sum to {total:.3g}. Make them sum to 1.")
    return tuple(sorted(fractions.items()))


def build_round_problem(round_: AnyRound) -> Problem:
    return build_problem(round_.dataset, round_.task, round_.setup["seed"])


def describe_dataset(dataset: Dataset, annotations_checksum: int = 0) -> DataDescription:
    unlabeled_source = dataset.options.unlabeled
    return {
        "name": dataset.name,
        "rows": len(dataset),
        "labeled": int((dataset.labels >= 0).sum()),
        "label": dataset.label,
        "label_reason": dataset.label_reason,
        "classes": list(dataset.classes),
        "class_values": list(dataset.class_values),
        "counts": dataset.class_counts,
        "columns": dataset.column_types,
        "ignored": dataset.ignored,
        "grouped": dataset.groups is not None,
        "main_rows": dataset.main_row_count,
        "unlabeled_file": unlabeled_source.name if isinstance(unlabeled_source, Path) else None,
        "notes": list(dataset.notes),
        "answers_checksum": annotations_checksum,
    }
