"""The report: one HTML page that needs no network and runs no script."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import jinja2

from tuner import __version__
from tuner.model import findings
from tuner.model.diagnostics.sensitivity import MIN_TRIAL_COUNT
from tuner.report import charts, svg
from tuner.report.data import ReportData
from tuner.report.markdown import format_parameter_value
from tuner.report.pseudo_labels import describe_pseudo_labels

_MAX_TABLE_ROWS = 15


def render_page(report: ReportData) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tuner.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    summary, metric = report.summary, report.summary["expected"]["metric"]
    members = [report.trials[number].params for number in summary["members"]]
    environment.filters |= {
        "score": partial(findings.format_metric, metric),
        "percent": "{:.0%}".format,
        "css_percent": "{:.2%}".format,
        "count": "{:,}".format,
        "parameter": format_parameter_value,
        "description": lambda name: report.space[name].description if name in report.space else "",
        "member_values": lambda name: _format_values([p[name] for p in members if name in p]),
    }
    return environment.get_template("page.html").render(
        report._asdict(),
        report=report,
        charts=charts,
        findings=findings,
        svg=svg,
        metric=findings.METRIC_NAMES[metric],
        pseudo_label_description=describe_pseudo_labels(report.featured_trial, summary),
        max_table_rows=_MAX_TABLE_ROWS,
        min_trial_count=MIN_TRIAL_COUNT,
        version=__version__,
    )


def _format_values(values: Sequence[Any]) -> str:
    """Return the range of numbers, or the most frequent choices."""
    if len(set(values)) < 2:
        return "".join(map(format_parameter_value, values[:1]))
    if not isinstance(values[0], str):
        return " to ".join(map(format_parameter_value, (min(values), max(values))))
    choices = [f"{name} ({count})" for name, count in Counter(values).most_common()]
    return ", ".join(choices[:2]) + ", …" * (len(choices) > 2)
