"""The expected score, the verdict and their caveats as sentences."""

from collections.abc import Mapping
from typing import Any

from tuner.formatting import format_quoted_list, quote_text

_MAX_CLASS_NAMES = 8
_NOTABLE_BIAS_PROBABILITY = 0.3
_BASELINE_NAMES = {
    "majority": "majority class",
    "logistic": "logistic regression",
    "forest": "random forest",
}
METRIC_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "f1_macro": "macro F1",
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
}

# A `StudySummary`, or a model's `about`, which extends it.
type Summary = Mapping[str, Any]


def format_metric(metric: str, value: float) -> str:
    """Format accuracies as percentages, and the other metrics as fractions."""
    return f"{value:.1%}" if metric.endswith("accuracy") else f"{value:.3f}"


def is_estimate_missing(expected: Mapping[str, Any]) -> bool:
    """Without validation rows the interval is [0, 1], and the value is arbitrary."""
    return expected["high"] - expected["low"] > 0.999


def format_estimate(expected: Mapping[str, Any], interval_prefix: str = "") -> str:
    if is_estimate_missing(expected):
        return "not estimated"
    metric = expected["metric"]
    value, low, high = (format_metric(metric, expected[key]) for key in ("value", "low", "high"))
    return f"{value} ({interval_prefix}{low} to {high})"


def format_expected_score(summary: Summary) -> str:
    expected, metric = summary["expected"], METRIC_NAMES[summary["expected"]["metric"]]
    if is_estimate_missing(expected):
        reason = _format_missing_estimate_reason(summary)
        return f"The {metric} on new rows cannot be estimated yet. {reason}"
    return f"Expected {metric} on new rows: {format_estimate(expected, '95% interval ')}."


def _format_missing_estimate_reason(summary: Summary) -> str:
    if summary["data"]["grouped"]:
        return (
            "Each class needs labeled rows in several groups. Label rows of other groups; or, if "
            'new rows will come from the same groups, run again with --group "".'
        )
    if len(summary["shares"]) - len(summary["unvalidated"]) < 2:
        return "Each class needs at least two labeled rows that are not copies of each other."
    return (
        "The labeled rows that were picked at random are too few, or all of one class. "
        "tune suggest --strategy random picks more."
    )


def format_verdict(summary: Summary) -> str:
    """The verdict compares a study's trials, so it is qualified for a trial exported alone."""
    if summary["data"]["labeled"] == summary["data"]["rows"]:
        return "There were no unlabeled rows to gain from."
    verdict = _format_study_verdict(summary)
    if not summary.get("alone"):
        return verdict
    best = summary["best"]
    rows = "the labeled rows only" if best["control"] else "labeled and unlabeled rows"
    return (
        f"Trial {best['trial']} learned from {rows}. "
        f"In the study as a whole, {verdict[0].lower()}{verdict[1:]}"
    )


def _format_study_verdict(summary: Summary) -> str:
    metric, gain = summary["expected"]["metric"], summary["gain"]
    if summary["verdict"] is None:
        return "Too few trials ran to tell whether the unlabeled rows help."
    if is_estimate_missing(summary["expected"]) and not gain:
        return "It is not known whether the unlabeled rows help."
    size = f"{100 * gain:+.1f} points" if metric.endswith("accuracy") else f"{gain:+.3f}"
    change = f"{size} of {METRIC_NAMES[metric]} against labeled rows alone"
    if summary["verdict"] != "no clear gain":
        return f"The unlabeled rows {summary['verdict']}: {change}."
    qualifier = f": {change}, which could be chance" if gain else ""
    return f"No clear gain from unlabeled rows{qualifier}."


def list_caveats(summary: Summary) -> list[str]:
    """Return a sentence for each limitation of the expected score."""
    sentences, expected = _list_sampling_caveats(summary), summary["expected"]
    majority, isolated = summary["baselines"].get("majority"), summary["without_near_duplicates"]
    if majority is not None and expected["value"] <= majority + 1e-9:
        sentences.append(
            "The model does not beat always predicting the majority class, which scores "
            f"{format_metric(expected['metric'], majority)}."
        )
    if isolated is not None and isolated < expected["low"]:
        sentences.append(
            "Many labeled rows are near-duplicates of each other. The expected score holds for "
            "new rows that also have a labeled near-duplicate; for other rows, expect about "
            f"{format_metric(expected['metric'], isolated)}. If a column identifies the copies, "
            "name it with --group."
        )
    if summary["unvalidated"] and not is_estimate_missing(summary["expected"]):
        names = format_quoted_list(summary["unvalidated"], _MAX_CLASS_NAMES)
        sentences.append(
            f"A class with one labeled row, or one group of them, cannot be validated: {names}. "
            "The model learns it, but the expected score leaves it out."
        )
    return sentences


def _list_sampling_caveats(summary: Summary) -> list[str]:
    fractions = summary["shares"]
    largest = sorted(fractions, key=fractions.get, reverse=True)[:_MAX_CLASS_NAMES]
    prior = ", ".join(f"{quote_text(name)} {fractions[name]:.1%}" for name in largest)
    remedy = (
        " To narrow the interval, state the classes' fractions with --class-prior, or add labels"
        " from tune suggest --strategy random."
    ) * (summary["bias_probability"] > _NOTABLE_BIAS_PROBABILITY and not summary["stated_prior"])
    sentences = []
    if summary["unfair"]:
        sentences.append(
            "The labeled rows are not a fair sample of the table. The expected score weighs them "
            f"by the classes' {'stated' if summary['stated_prior'] else 'estimated'} shares "
            f"({prior}), and does not cover kinds of row that nobody labeled.{remedy}"
        )
    elif remedy and not is_estimate_missing(summary["expected"]):
        sentences.append(
            "Some classes may have been labeled more readily than others, and the interval allows "
            f"for that. Their estimated shares of the table are {prior}.{remedy}"
        )
    counts = summary["data"]["counts"] if summary["unfair"] else {}
    return sentences + [
        f"No row is labeled {quote_text(name)}. Unlabeled rows that look ordinary stand in for "
        "it, so the expected score may be too high."
        for name, count in counts.items()
        if not count
    ]


def _list_baselines(summary: Summary) -> list[str]:
    metric = summary["expected"]["metric"]
    scores = (
        f"{_BASELINE_NAMES[name]} {format_metric(metric, score)}"
        for name, score in summary["baselines"].items()
    )
    return [f"Baselines, cross-validated: {', '.join(scores)}."] * bool(summary["baselines"])


def list_findings(summary: Summary) -> list[str]:
    scores = [format_expected_score(summary), *_list_baselines(summary)]
    return [*scores, format_verdict(summary), *list_caveats(summary)]
