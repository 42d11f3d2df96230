"""Learning curves of simulated labeling. `tune simulate --json` prints these keys."""

from collections.abc import Mapping, Sequence
from math import ceil
from statistics import fmean, stdev
from typing import NotRequired, TypedDict

from tuner.summary import ExpectedScore


class RoundScore(TypedDict):
    """`fair` is the number of `labels` that were sampled at random."""

    labels: int
    fair: int
    test: float
    expected: ExpectedScore


class LearningCurve(TypedDict):
    """Means over `runs`, one for each seed. At `labels_needed` it reaches random's last score."""

    labels: list[int]
    scores: list[float]
    labels_needed: int | None
    labels_saved: int | None
    runs: Sequence[Sequence[RoundScore]]


class SimulationSummary(TypedDict):
    data: str
    metric: str
    notes: NotRequired[list[str]]
    seeds: int
    strategies: dict[str, LearningCurve]


def compare_strategies(
    data_name: str, metric: str, runs: Mapping[str, Sequence[Sequence[RoundScore]]]
) -> SimulationSummary:
    """`runs` maps each strategy to its rounds, for each seed."""
    target = fmean(run[-1]["test"] for run in runs["random"])
    curves = {}
    for name, strategy_runs in runs.items():
        rounds = list(zip(*strategy_runs, strict=True))
        labels = [round(fmean(point["labels"] for point in points)) for points in rounds]
        scores = [fmean(point["test"] for point in points) for points in rounds]
        needed = (
            labels[-1] if name == "random" else _interpolate_label_count(labels, scores, target)
        )
        curves[name] = LearningCurve(
            labels=labels,
            scores=scores,
            labels_needed=needed,
            labels_saved=None if needed is None else labels[-1] - needed,
            runs=strategy_runs,
        )
    return {"data": data_name, "metric": metric, "seeds": len(runs["random"]), "strategies": curves}


def estimate_final_gain(curve: LearningCurve, baseline: LearningCurve) -> tuple[float, float]:
    """Return the mean and standard error of the last round's gain, paired over 2 or more seeds."""
    pairs = zip(curve["runs"], baseline["runs"], strict=True)
    gains = [run[-1]["test"] - baseline_run[-1]["test"] for run, baseline_run in pairs]
    return fmean(gains), stdev(gains) / len(gains) ** 0.5


def _interpolate_label_count(labels: list[int], scores: list[float], target: float) -> int | None:
    """Return the label count from which `scores` stay at or above `target`."""
    last = max((index for index, score in enumerate(scores) if score < target), default=None)
    if last is None:
        return labels[0]
    if last == len(scores) - 1:
        return None
    fraction = (target - scores[last]) / (scores[last + 1] - scores[last])
    return ceil(labels[last] + fraction * (labels[last + 1] - labels[last]))
