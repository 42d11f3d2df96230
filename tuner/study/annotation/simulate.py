"""Simulating the labeling loop on a fully labeled table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tuner.config import RunConfig, validate_number
from tuner.errors import Option, TuneError
from tuner.labeling.strategies import MAX_QUERIES
from tuner.model.diagnostics.learning_curves import (
    RoundScore,
    SimulationSummary,
    compare_strategies,
)
from tuner.search.config import WarmStart
from tuner.search.executor import limit_blas_threads
from tuner.study.annotation.dataset import LabeledDataset, select_rows
from tuner.study.dataset import Dataset, find_class_index
from tuner.study.inputs import read_dataset
from tuner.study.options import build_config
from tuner.study.overlap import drop_test_overlap
from tuner.study.tuning import RoundResult, tune_in_memory

DEFAULT_TRIAL_COUNT = 16


class SimulationSchedule(NamedTuple):
    """`rounds` of tuning: the first on `start` random labels, each later one on `batch` more."""

    start: int = 20
    batch: int = 10
    rounds: int = 12
    seeds: int = 3


class _SimulatedRound(NamedTuple):
    labeled: LabeledDataset
    result: RoundResult
    score: RoundScore


def simulate_labeling(
    options: Mapping[str, Any],
    schedule: SimulationSchedule,
    strategies: Sequence[str],
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> SimulationSummary:
    """Compare `strategies` with `random`. Nothing is stored."""
    for name, value, minimum in zip(schedule._fields, schedule, (2, 1, 1, 1), strict=True):
        validate_number(Option(name), value, (minimum, MAX_QUERIES), integer=True)
    config = build_config(options)
    dataset = read_dataset(config.file, config)
    oracle = _split_test_rows(dataset, config.seed)
    label_count = schedule.start + (schedule.rounds - 1) * schedule.batch
    if label_count > len(oracle):
        raise TuneError(
            t"the last round needs {label_count:,} labels, and {oracle.name} has {len(oracle):,} "
            t"training rows. Lower {Option('start')}, {Option('batch')} or {Option('rounds')}."
        )
    runs: dict[str, list[list[RoundScore]]] = {name: [] for name in (*strategies, "random")}
    total, done = schedule.seeds * (1 + len(runs) * (schedule.rounds - 1)), 0
    with limit_blas_threads():
        for seed in range(config.seed, config.seed + schedule.seeds):
            seeded = replace(config, seed=seed, trials=config.trials or DEFAULT_TRIAL_COUNT)
            is_known = sample_initial_rows(oracle, schedule.start, seeded)
            first = _tune_round(oracle, is_known, np.ones(len(oracle), bool), [], seeded)
            on_progress(done := done + 1, total)
            for strategy, curves in runs.items():
                curves.append([first.score])
                for score in _run_later_rounds(oracle, first, schedule, strategy, seeded):
                    curves[-1].append(score)
                    on_progress(done := done + 1, total)
    summary = compare_strategies(oracle.name, config.metric, runs)
    if notes := oracle.notes[len(dataset.notes) :]:
        summary["notes"] = list(notes)
    return summary


def sample_initial_rows(oracle: Dataset, count: int, config: RunConfig) -> np.ndarray:
    """Return a mask of `count` random rows that include two classes, and the positive one."""
    labels = oracle.labels
    order = np.random.default_rng(config.seed).permutation(len(labels))
    is_required = labels[order] != labels[order[0]]
    if config.positive is not None:
        positive = find_class_index(oracle.classes, config.positive, "positive")
        is_required = is_required if labels[order[0]] == positive else labels[order] == positive
    is_known = np.zeros(len(labels), bool)
    is_known[[*order[: count - 1], order[max(count - 1, is_required.argmax())]]] = True
    return is_known


def _split_test_rows(dataset: Dataset, seed: int) -> Dataset:
    """Without a test table, hold out a quarter of the rows, or of the groups."""
    if unlabeled_count := np.count_nonzero(dataset.labels < 0):
        raise TuneError(
            f"{dataset.name} has unlabeled rows ({unlabeled_count:,}), and a simulation needs "
            "every label. Give a fully labeled table, or label this one with tune suggest."
        )
    if dataset.test is not None:
        dataset = drop_test_overlap(dataset)
        if not dataset.test:
            raise TuneError(
                t"every {Option('test')} row is also in {dataset.name}. Give other rows."
            )
        return dataset
    groups = np.arange(len(dataset)) if dataset.groups is None else dataset.groups
    is_test = np.random.default_rng([seed, 1]).permutation(groups.max() + 1)[groups] % 4 == 0
    test, train = np.flatnonzero(is_test), np.flatnonzero(~is_test)
    if not len(test) or len(np.unique(dataset.labels[train])) < 2:
        raise TuneError(
            t"{dataset.name} is too small to hold out test rows. Give {Option('test')}."
        )
    return replace(
        dataset,
        table=dataset.table.take(train),
        main_row_count=len(train),
        labels=dataset.labels[train],
        groups=None if dataset.groups is None else groups[train],
        test=dataset.table.take(test),
        test_labels=dataset.labels[test],
    )


def _run_later_rounds(
    oracle: Dataset,
    previous: _SimulatedRound,
    schedule: SimulationSchedule,
    strategy: str,
    config: RunConfig,
) -> Iterator[RoundScore]:
    for _round_index in range(1, schedule.rounds):
        labeled, result, _ = previous
        selection = select_rows(labeled, result.predictor, schedule.batch, strategy, config.seed)
        is_known, is_random = labeled.dataset.labels >= 0, labeled.is_random.copy()
        is_known[selection.indices], is_random[selection.indices] = True, selection.is_random
        previous = _tune_round(oracle, is_known, is_random, result.warm_starts, config)
        yield previous.score


def _tune_round(
    oracle: Dataset,
    is_known: np.ndarray,
    is_random: np.ndarray,
    warm_starts: Sequence[WarmStart],
    config: RunConfig,
) -> _SimulatedRound:
    dataset = _mask_labels(oracle, is_known)
    result = tune_in_memory(dataset, config, is_random=is_random, warm_starts=warm_starts)
    if "test" not in result.summary:
        raise TuneError(
            t"{config.metric} needs positive and negative test rows. Give more in {Option('test')}."
        )
    score = RoundScore(
        labels=int(is_known.sum()),
        fair=int((is_known & is_random).sum()),
        test=result.summary["test"]["value"],
        expected=result.summary["expected"],
    )
    labeled = LabeledDataset(dataset, is_random, np.zeros(len(dataset), bool))
    return _SimulatedRound(labeled, result, score)


def _mask_labels(oracle: Dataset, is_known: np.ndarray) -> Dataset:
    """Return the dataset that a user would have. A class without a known row is dropped."""
    assert oracle.test_labels is not None
    known_classes = np.unique(oracle.labels[is_known])
    new_indices = np.full(len(oracle.classes) + 2, len(known_classes))
    new_indices[known_classes], new_indices[-1] = np.arange(len(known_classes)), -1
    return replace(
        oracle,
        classes=tuple(oracle.classes[index] for index in known_classes),
        class_values=tuple(oracle.class_values[index] for index in known_classes),
        labels=np.where(is_known, new_indices[oracle.labels], -1),
        hidden_labels=np.full(len(oracle), -1),
        test_labels=new_indices[oracle.test_labels],
    )
