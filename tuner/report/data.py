"""Everything that the report shows."""

from collections.abc import Sequence
from typing import NamedTuple

from tuner.hyperparameters import SearchSpace
from tuner.model.diagnostics.held_out import HeldOutDiagnostics
from tuner.model.diagnostics.sensitivity import Sensitivity
from tuner.summary import StudySummary
from tuner.validation.trial import TrialRecord


class ReportData(NamedTuple):
    """`featured_trial` is the best trial, preferring semi-supervised ones with a training trace.

    `suspect_sources` has the file name and row number of each of `held_out.suspects`.
    """

    summary: StudySummary
    rounds: Sequence[StudySummary]
    space: SearchSpace
    trials: Sequence[TrialRecord]
    featured_trial: TrialRecord
    collapse_count: int
    sensitivity: Sensitivity
    held_out: HeldOutDiagnostics
    suspect_sources: list[tuple[str | None, int]]
