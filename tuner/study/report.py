"""Collecting what a round's HTML report shows."""

from tuner.model.diagnostics.collapse import analyze_pseudo_labels
from tuner.model.diagnostics.held_out import diagnose_held_out
from tuner.model.diagnostics.sensitivity import analyze_sensitivity
from tuner.report.data import ReportData
from tuner.report.page import render_page
from tuner.report.pseudo_labels import get_class_prior
from tuner.storage.studies import Study
from tuner.study.results import has_model, load_predictor, load_summary
from tuner.validation.trial import filter_completed


def render_report(study: Study, round_number: int | None = None) -> str:
    round_ = study.get_round(round_number)
    summary, trials = load_summary(round_), round_.load_trials()
    data, prior = summary["data"], get_class_prior(summary)
    held_out = diagnose_held_out(round_.dataset, load_predictor(round_).ensemble, trials)
    balances = (analyze_pseudo_labels(trial, prior) for trial in trials)

    def get_source(index: int) -> tuple[str | None, int]:
        is_main = round_.row_indices[index] < data["main_rows"]
        return data["name"] if is_main else data["unlabeled_file"], int(round_.row_numbers[index])

    report = ReportData(
        summary=summary,
        rounds=[summary if r is round_ else load_summary(r) for r in study.rounds if has_model(r)],
        space=round_.space,
        trials=trials,
        featured_trial=min(
            filter_completed(trials), key=lambda t: (t.supervised_only, not t.trace, t.loss)
        ),
        collapse_count=sum(balance.has_collapsed for balance in balances if balance),
        sensitivity=analyze_sensitivity(trials, round_.space),
        held_out=held_out,
        suspect_sources=[get_source(suspect.row_index) for suspect in held_out.suspects],
    )
    return render_page(report)
