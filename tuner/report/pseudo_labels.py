"""A description of a trial's pseudo-labels."""

import numpy as np

from tuner.formatting import format_quoted_list, quote_text
from tuner.model.diagnostics.collapse import analyze_pseudo_labels
from tuner.summary import StudySummary
from tuner.validation.trial import TrialResult


def get_class_prior(summary: StudySummary) -> np.ndarray:
    return np.array([summary["shares"][name] for name in summary["data"]["classes"]])


def describe_pseudo_labels(trial: TrialResult, summary: StudySummary) -> str:
    """Return "" if the trial's learner records no pseudo-labels."""
    if "ending" not in trial.trace:
        return ""
    classes, prior = summary["data"]["classes"], get_class_prior(summary)
    balance, rate = analyze_pseudo_labels(trial, prior), trial.acceptance_rate
    if balance is None:
        return (
            f"Few pseudo-labels were confident enough to use ({rate:.0%} were accepted), so "
            "the unlabeled rows had little effect. A lower threshold accepts more."
        )
    if balance.has_collapsed:
        top_class = quote_text(classes[balance.top_class])
        return (
            f"The pseudo-labels collapsed. In the worst fold, {top_class}"
            f" took {balance.top_fraction:.0%} of them against about {prior[balance.top_class]:.0%}"
            f" of the rows, and {balance.underrepresented_count} of {len(classes)} classes got"
            " almost none. The network was learning its own mistakes."
        )
    distribution = "spread over all the classes"
    if neglected := [classes[index] for index in balance.neglected_classes]:
        distribution = f"but almost none for {format_quoted_list(neglected)}"
    return f"{rate:.0%} of the candidate pseudo-labels were accepted, {distribution}."
