"""The report's charts."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup

from tuner.model.diagnostics.held_out import CalibrationBin
from tuner.model.diagnostics.sensitivity import ParameterEffect
from tuner.model.findings import METRIC_NAMES, format_metric
from tuner.report.data import ReportData
from tuner.report.svg import (
    BLUE,
    FOREGROUND,
    GRAY,
    ORANGE,
    RED,
    Axis,
    Chart,
    make_axis,
    render_element,
    render_svg,
)
from tuner.validation.trial import TrialResult

_CLASS_COLORS = [BLUE, ORANGE, "#1f9d78", "#cf4f86", "#7b5cd6", "#e2bb2d", "#3db3d9", "#8a5a3c"]
_CLASS_COLORS += ["#86b83f", "#16406f", "#f0a59a", "#5d6878"]
_FULL_SIZE, _HALF_SIZE, _PANEL_SIZE = (940, 320), (450, 250), (290, 170)
_format_percent = "{:.0%}".format
_TRAINING_AXIS = make_axis((0, 1), "share of training done", _format_percent)

type Trace = Mapping[str, np.ndarray]


def draw_history(report: ReportData) -> Markup:
    members, metric = report.summary["members"], report.summary["expected"]["metric"]
    diverged = [trial for trial in report.trials if trial.has_diverged]
    scored = [trial for trial in report.trials if not trial.has_diverged]
    legend = [(BLUE, "with pseudo-labels"), (ORANGE, "control: labeled rows only")]
    legend += [(GRAY, "stopped early")] * any(trial.pruned_reason for trial in scored)
    legend += [(RED, "diverged: no score")] * bool(diverged)
    x = make_axis((0, len(report.trials) - 1), "trial", tick_count=10, min_step=1)
    y = _make_score_axis(metric, [t.score for t in scored], f"held-out {METRIC_NAMES[metric]}")
    chart = Chart("Score by trial", x, y, _FULL_SIZE, legend)
    for trial in diverged:
        chart.add_point(trial.number, y.low, RED, f"Trial {trial.number}: {trial.pruned_reason}")
    for trial in sorted(scored, key=lambda t: (not t.pruned_reason, t.number in members)):
        tooltip = (
            f"Trial {trial.number}: {trial.pruned_reason or format_metric(metric, trial.score)}"
        )
        color = GRAY if trial.pruned_reason else ORANGE if trial.supervised_only else BLUE
        style: dict[str, Any] = {"r": 2.5 if trial.pruned_reason else 3.5, "opacity": 0.7}
        if trial.number in members:
            style = {"r": 5.5, "stroke": FOREGROUND, "stroke_width": 2}
        chart.add_point(trial.number, trial.score, color, tooltip, **style)
    return chart.render()


def draw_effect(report: ReportData, effect: ParameterEffect) -> Markup:
    """Plot the non-adaptive trials against one hyperparameter, with the group means."""
    trials, scores, *_ = report.sensitivity
    metric, groups = report.summary["expected"]["metric"], effect.groups
    values = [trial.params[effect.name] for trial in trials]
    if is_categorical := isinstance(values[0], str):
        groups = sorted(groups, key=lambda group: -group.score)
        names = [group.values[0] for group in groups]
        x = Axis(-0.5, len(names) - 0.5, list(enumerate(names)), is_slanted=len(names) > 3)
        values, centers = list(map(names.index, values)), list(map(float, range(len(names))))
    else:
        bounds = report.space[effect.name]
        low, high = min(bounds.low, *values), max(bounds.high, *values)
        ticks = [(value, f"{value:.2g}" if value < 10 else f"{value:.0f}") for value in (low, high)]
        x, centers = Axis(low, high, ticks, is_log=bounds.log), [group.median for group in groups]
    y = _make_score_axis(metric, scores, tick_count=4)
    chart = Chart(f"Score by {effect.name}", x, y, _PANEL_SIZE)
    for trial, value, score in zip(trials, values, scores, strict=True):
        chart.add_point(value, score, GRAY, f"Trial {trial.number}", r=2.2, opacity=0.65)
    color = BLUE if effect.is_significant else FOREGROUND
    if not is_categorical:
        chart.add_line(centers, [group.score for group in groups], color)
    for center, group in zip(centers, groups, strict=True):
        tooltip = f"Mean of {len(group.values)} trials: {format_metric(metric, group.score)}"
        chart.add_point(center, group.score, color, tooltip, r=4)
    return chart.render()


def draw_ramp_grid(report: ReportData) -> Markup:
    def make_edge_axis(ranges: list[tuple[float, float]], title: str) -> Axis:
        edges = sorted({edge for bounds in ranges for edge in bounds})
        return Axis(edges[0], edges[-1], [(edge, _format_percent(edge)) for edge in edges], title)

    cells, metric = report.sensitivity.ramp_grid, report.summary["expected"]["metric"]
    x = make_edge_axis([c.x_range for c in cells], "pseudo-labels start to count (alpha_start)")
    y = make_edge_axis([c.y_range for c in cells], "they count in full (alpha_end)")
    chart = Chart("Score by the ramp's boundaries", x, y, (450, 300))
    for x_range, y_range, score, z_score, trial_count in cells:
        color = apply_opacity(BLUE, 0.05 + 0.6 * np.clip(0.5 + z_score / 3, 0, 1))
        chart.add_rectangle(x_range, y_range, color, f"Mean of {trial_count} trials")
        text = format_metric(metric, score)
        chart.add_label(sum(x_range) / 2, sum(y_range) / 2, text, fill=FOREGROUND)
    return chart.render()


def draw_alpha(trace: Trace) -> Markup:
    y = make_axis((0, trace["alpha"].max()), "alpha", tick_count=4)
    legend = [(BLUE, "pseudo-labels")]
    chart = Chart("Weight of the pseudo-labels", _TRAINING_AXIS, y, _HALF_SIZE, legend)
    chart.add_line(_get_period_centers(trace["alpha"]), trace["alpha"], BLUE)
    return chart.render()


def draw_losses(trace: Trace) -> Markup:
    labeled, pseudo = (np.nan_to_num(trace[k], posinf=0) for k in ("labeled_loss", "pseudo_loss"))
    y = make_axis((0, labeled.max(), pseudo.max()), "loss", tick_count=4)
    legend = [(ORANGE, "labeled rows")] + [(BLUE, "pseudo-labels")] * bool(pseudo.any())
    chart = Chart("Losses over training", _TRAINING_AXIS, y, _HALF_SIZE, legend)
    chart.add_line(_get_period_centers(labeled), labeled, ORANGE)
    chart.add_line(_get_period_centers(pseudo)[pseudo > 0], pseudo[pseudo > 0], BLUE)
    return chart.render()


def get_pseudo_label_counts(trace: Trace) -> np.ndarray:
    """Return the counts by class, for each period of training or round of self-training."""
    return trace["adopted" if "adopted" in trace else "accepted"]


def draw_pseudo_label_counts(trace: Trace, classes: Sequence[str]) -> Markup:
    """Draw stacked bars. With more classes than colors, the smallest classes are merged."""
    counts, legend = get_pseudo_label_counts(trace), list(zip(_CLASS_COLORS, classes, strict=False))
    if len(classes) > len(_CLASS_COLORS):
        top = np.argsort(-counts.sum(axis=0), kind="stable")[: len(_CLASS_COLORS) - 1]
        legend = [(color, classes[k]) for color, k in zip(_CLASS_COLORS, top, strict=False)]
        legend.append((GRAY, f"{len(classes) - len(top)} others"))
        counts = np.column_stack([counts[:, top], np.delete(counts, top, axis=1).sum(axis=1)])
    x, centers, half_width = _TRAINING_AXIS, _get_period_centers(counts), 0.44 / len(counts)
    if "adopted" in trace:
        x = Axis(0, 1, [(center, str(i + 1)) for i, center in enumerate(centers)], "round")
    y = make_axis((0, counts.sum(axis=1).max()), "pseudo-labels", "{:,.0f}".format, min_step=1)
    chart = Chart("Pseudo-labels accepted by class", x, y, (_FULL_SIZE[0], 270), legend)
    for center, row in zip(centers, counts, strict=True):
        x_range = center - half_width, center + half_width
        for (color, name), count, top in zip(legend, row, row.cumsum(), strict=True):
            if count:
                chart.add_rectangle(x_range, (top - count, top), color, f"{name}: {count:,.0f}")
    return chart.render()


def draw_training(trial: TrialResult, classes: Sequence[str]) -> Markup:
    """Combine the charts of `trial.trace`, which must not be empty, into one image."""
    trace = trial.trace
    panels = [(0, 0, draw_losses(trace))]
    if trace["alpha"].any():
        panels.append((490, 0, draw_alpha(trace)))
    if get_pseudo_label_counts(trace).any():
        panels.append((0, 280, draw_pseudo_label_counts(trace, classes)))
    background = render_element("rect", width="100%", height="100%", fill="white")
    groups = (render_element("g", panel, transform=f"translate({x} {y})") for x, y, panel in panels)
    return render_svg("A trial's training", _FULL_SIZE[0], panels[-1][1] + 330, background, *groups)


def draw_calibration(bins: Sequence[CalibrationBin]) -> Markup:
    x, y = (make_axis((0, 1), t, _format_percent) for t in ("stated confidence", "how often right"))
    chart = Chart("Calibration", x, y, (450, 320))
    chart.add_line((0, 1), (0, 1), GRAY, stroke_dasharray="5 4", stroke_width=1.5)
    chart.add_line([b.confidence for b in bins], [b.accuracy for b in bins], BLUE)
    for confidence, accuracy, row_count in bins:
        tooltip = f"{row_count} rows: {confidence:.0%} sure, {accuracy:.0%} right"
        chart.add_point(confidence, accuracy, BLUE, tooltip, r=5)
    return chart.render()


def apply_opacity(color: str, opacity: float) -> str:
    return f"{color}{round(255 * opacity):02x}"


def _make_score_axis(
    metric: str, scores: list[float], title: str = "", tick_count: int = 6
) -> Axis:
    format_score = partial(format_metric, metric)
    return make_axis(scores, title, lambda v: format_score(v).replace(".0%", "%"), tick_count)


def _get_period_centers(periods: np.ndarray) -> np.ndarray:
    return (np.arange(len(periods)) + 0.5) / len(periods)
