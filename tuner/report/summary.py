"""A round's summary, and the result of `tune simulate`, as text."""

from collections import Counter
from collections.abc import Iterator

from tuner.formatting import format_count, format_truncated_list
from tuner.model.diagnostics.learning_curves import SimulationSummary, estimate_final_gain
from tuner.model.findings import METRIC_NAMES, format_estimate, format_metric, list_findings
from tuner.summary import DataDescription, StudySummary, digest_round

_MAX_ITEMS = 12
_BAR_WIDTH = 16


def format_paragraphs(summary: StudySummary) -> list[list[str]]:
    """Return the sentences on the data, on the search, and on the scores."""
    scores = [*list_findings(summary), *_format_split_scores(summary), *_format_rounds(summary)]
    return [list(_format_data(summary["data"])), list(_format_search(summary)), scores]


def format_summary(summary: StudySummary) -> str:
    return "\n\n".join("\n".join(sentences) for sentences in format_paragraphs(summary))


def _format_data(data: DataDescription) -> Iterator[str]:
    types = Counter(name for name in data["columns"].values() if name != "ignored")
    columns = ", ".join(format_count(count, f"{name} column") for name, count in types.items())
    unlabeled_count = data["rows"] - data["labeled"]
    rows = f"{format_count(data['labeled'], 'labeled row')}, {unlabeled_count:,} unlabeled"
    yield f"Read {data['name']}: {rows}; {columns}."
    counts = (f"{name} ({count:,})" for name, count in data["counts"].items())
    reason = f" ({data['label_reason']})" if data["label_reason"] else ""
    yield f'Label: "{data["label"]}"{reason}. Classes: {format_truncated_list(counts, _MAX_ITEMS)}.'
    if data["ignored"]:
        ignored = (f"{name} ({reason})" for name, reason in data["ignored"].items())
        yield f"Ignored: {format_truncated_list(ignored, _MAX_ITEMS)}."
    yield from data["notes"]


def _format_search(summary: StudySummary) -> Iterator[str]:
    best, member_count, trial_count = summary["best"], len(summary["members"]), summary["trials"]
    progress = format_count(trial_count, "trial")
    if trial_count < summary.get("target", trial_count):
        progress = f"stopped at {trial_count:,} of {summary['target']:,} trials"
    pruned = f" ({summary['pruned']:,} dropped early)" if summary["pruned"] else ""
    duration = f", {summary['seconds']:.1f} s" if "seconds" in summary else ""
    yield f'Study "{summary["study"]}", round {summary["round"]}: {progress}{pruned}{duration}.'
    params = ", ".join(f"{name}={value}" for name, value in best["params"].items())
    qualifier = " (labeled rows only)" if best["control"] else ""
    yield f"Best settings, trial {best['trial']}{qualifier}: {params}."
    if member_count > 1:
        yield f"The model averages the best {member_count} trials."
    if len(summary["unvalidated"]) == len(summary["shares"]):
        yield "No labeled row could be held out, so the labels had no say in which trials are best."


def _format_split_scores(summary: StudySummary) -> Iterator[str]:
    metric = summary["expected"]["metric"]
    name = METRIC_NAMES[metric]
    for score, rows in (
        (summary.get("labeled"), "labeled rows, which it was trained on"),
        (summary.get("unlabeled"), "unlabeled rows, by labels that it never saw"),
        (summary.get("test"), "test rows"),
    ):
        if score:
            value = format_metric(metric, score["value"])
            yield f"{name[0].upper()}{name[1:]} on {score['rows']:,} {rows}: {value}."


def _format_rounds(summary: StudySummary) -> Iterator[str]:
    metric = summary["expected"]["metric"]
    rounds = [*summary.get("earlier", ()), digest_round(summary)]
    rounds = [digest for digest in rounds if digest["expected"]["metric"] == metric][-_MAX_ITEMS:]
    if len(rounds) < 2:
        return
    yield "Score by number of labels, as expected on new rows:"
    for digest in rounds:
        scores = format_estimate(digest["expected"])
        if digest["test"] is not None:
            scores += f"; on test rows {format_metric(metric, digest['test'])}"
        yield f"  {digest['labeled']:5,} labels (round {digest['round']}): {scores}"


def format_simulation(simulation: SimulationSummary) -> str:
    metric, seed_count = METRIC_NAMES[simulation["metric"]], simulation["seeds"]
    seeds = f"mean of {seed_count} seeds" if seed_count > 1 else "one seed"
    title = f"Test {metric} on {simulation['data']} by number of labels ({seeds}):"
    lines = [title, "", *_format_table(simulation), "", *_format_savings(simulation)]
    return "\n".join(lines).rstrip()


def _format_table(simulation: SimulationSummary) -> Iterator[str]:
    """The bars range from the lowest score to the highest."""
    curves = simulation["strategies"]
    scores = [score for curve in curves.values() for score in curve["scores"]]
    low, span = min(scores), max(scores) - min(scores) or 1
    yield "labels  " + "".join(name.ljust(_BAR_WIDTH + 9) for name in curves).rstrip()
    for index, label_count in enumerate(curves["random"]["labels"]):
        cells = (
            f"{format_metric(simulation['metric'], score):6} "
            + ("#" * (1 + round((_BAR_WIDTH - 1) * (score - low) / span))).ljust(_BAR_WIDTH + 2)
            for score in (curve["scores"][index] for curve in curves.values())
        )
        yield f"{label_count:6,}  {''.join(cells)}".rstrip()


def _format_savings(simulation: SimulationSummary) -> Iterator[str]:
    metric, baseline = simulation["metric"], simulation["strategies"]["random"]
    target, label_count = format_metric(metric, baseline["scores"][-1]), baseline["labels"][-1]
    for name, curve in simulation["strategies"].items():
        if name == "random":
            continue
        if curve["labels_needed"] is None:
            yield f"{name} saves no labels: it ends below random's {target}."
        else:
            yield (
                f"{name} saves {curve['labels_saved']:,} of {label_count:,} labels: it reaches"
                f" random's {target} with {curve['labels_needed']:,}."
            )
        if simulation["seeds"] > 1:
            gain, standard_error = estimate_final_gain(curve, baseline)
            yield (
                f"  Its gain at {label_count:,} labels is {100 * gain:+.1f} points, with a standard"
                f" error of {100 * standard_error:.1f}."
            )
