"""Optuna Dashboard, with Markdown notes added to its responses. The notes are never stored."""

import json
from collections.abc import Callable
from typing import Any

import optuna_dashboard
from bottle import Bottle, HTTPResponse, request

from tuner.errors import TuneError, render_message
from tuner.model.findings import (
    METRIC_NAMES,
    format_expected_score,
    format_metric,
    format_verdict,
    is_estimate_missing,
)
from tuner.report.charts import draw_training
from tuner.report.markdown import escape_markdown, format_findings_markdown
from tuner.report.pseudo_labels import describe_pseudo_labels
from tuner.storage.database import Database
from tuner.storage.rounds import Round
from tuner.storage.studies import Study, list_studies
from tuner.study.report import render_report
from tuner.study.results import has_model, load_summary
from tuner.summary import StudySummary
from tuner.validation.trial import TrialRecord


def create_dashboard(database: Database) -> Bottle:
    """Return a WSGI application. Studies that only Optuna wrote are served unchanged."""
    optuna_application = optuna_dashboard.wsgi(database.open_optuna_storage())
    application = Bottle()
    application.install(_convert_errors)

    def forward_request(_path: str = "") -> HTTPResponse:
        response = HTTPResponse()

        def start_response(status: str, headers: list[tuple[str, str]], *_: Any) -> Any:
            response.status = status
            response.headers.update(headers)

        environ = {k: v for k, v in request.environ.items() if not k.startswith("bottle.")}
        response.body = optuna_application(environ | {"REQUEST_METHOD": "GET"}, start_response)
        return response

    def find_round(round_id: int) -> tuple[Study, Round]:
        """Forward the request unless `round_id` is a round with a completed trial."""
        for study in list_studies(database):
            for round_ in study.rounds:
                if round_.optuna_id == round_id and has_model(round_):
                    return study, round_
        raise forward_request()

    @application.get("/api/studies/<round_id:int>")
    def get_study_detail(round_id: int) -> HTTPResponse:
        round_, response = find_round(round_id)[1], forward_request()
        if response.status_code != 200:
            return response
        # A plain dict would inherit the forwarded response's thread-local Content-Length.
        return HTTPResponse(_add_notes(json.loads(b"".join(response.body)), round_))

    @application.get("/tune/<round_id:int>/report")
    def get_report(round_id: int) -> str:
        study, round_ = find_round(round_id)
        return render_report(study, round_.number)

    @application.get("/tune/<round_id:int>/trials/<number:int>.svg")
    def get_training_chart(round_id: int, number: int) -> HTTPResponse:
        round_ = find_round(round_id)[1]
        for trial in round_.load_trials():
            if trial.number == number and trial.trace:
                chart = draw_training(trial, round_.data["classes"])
                return HTTPResponse(chart, content_type="image/svg+xml; charset=utf-8")
        raise TuneError(f"trial {number} has no training trace.")

    # Bottle tries routes in order, so the catch-all comes last.
    application.get(["/", "/<_path:path>"], callback=forward_request)
    return application


def _convert_errors(callback: Callable[..., Any]) -> Callable[..., Any]:
    """A Bottle plugin that responds to a `TuneError` with status 404."""

    def call_route(**arguments: Any) -> Any:
        try:
            return callback(**arguments)
        except TuneError as error:
            return HTTPResponse({"reason": render_message(error.message, "cli")}, 404)

    return call_route


def _add_notes(detail: dict[str, Any], round_: Round) -> dict[str, Any]:
    summary = load_summary(round_)
    trials = {trial.number: trial for trial in round_.load_trials()}
    links = f"/dashboard/studies/{round_.optuna_id}/trials", f"/tune/{round_.optuna_id}/report"
    _prepend_note(detail, _format_round_note(summary, *links))
    # The first page shows attributes, but not the note.
    detail["user_attrs"] += [
        {"key": "expected", "value": format_expected_score(summary)},
        {"key": "verdict", "value": format_verdict(summary)},
    ]
    for entry in (*detail["trials"], *detail["best_trials"]):
        if trial := trials.get(entry["number"]):
            link = f"/tune/{round_.optuna_id}/trials/{trial.number}.svg"
            _prepend_note(entry, _format_trial_note(trial, summary, link))
    return detail


def _prepend_note(entry: dict[str, Any], note: str) -> None:
    """Keep any note that was written in the stock dashboard."""
    entry["note"]["body"] = f"{note}\n\n{entry['note']['body']}".strip()


def _format_round_note(summary: StudySummary, trials_link: str, report_link: str) -> str:
    members = ", ".join(f"[{n}]({trials_link}?numbers={n})" for n in summary["members"])
    paragraphs = [
        format_findings_markdown(summary),
        f"`tune export-best --round {summary['round']}` writes the average of these trials: "
        f"{members}.",
        "The plots show the loss, so lower is better: the error of a trial's probabilities on "
        "held-out rows, plus a penalty for unstable predictions on unlabeled ones. "
        "Each trial's own note explains its training.",
        f"[The report]({report_link}) shows which settings matter, and where the model goes wrong.",
    ]
    return "\n\n".join(paragraphs)


def _format_trial_note(trial: TrialRecord, summary: StudySummary, image_link: str) -> str:
    metric = summary["expected"]["metric"]
    if trial.pruned_reason:
        paragraphs = [f"**Stopped early:** {trial.pruned_reason}."]
    else:
        membership = " It is part of the model." if trial.number in summary["members"] else ""
        is_missing = is_estimate_missing(summary["expected"])
        score = "too few rows" if is_missing else format_metric(metric, trial.score)
        paragraphs = [f"**Held-out {METRIC_NAMES[metric]}: {score}.**{membership}"]
    if trial.supervised_only:
        paragraphs.append("This is a control: it learned from the labeled rows only.")
    elif description := describe_pseudo_labels(trial, summary):
        paragraphs.append(escape_markdown(description))
    if trial.trace:
        paragraphs.append(f"![Losses, alpha and pseudo-labels over training]({image_link})")
    return "\n\n".join(paragraphs)
