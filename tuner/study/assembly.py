"""Computing a round's summary and predictor from its trials."""

from collections.abc import Sequence

from tuner.errors import NoCompletedTrialError, Option, TuneError
from tuner.model.builder import assess_trials, build_ensemble
from tuner.model.predictor import Predictor
from tuner.search.executor import limit_blas_threads
from tuner.study.rounds import AnyRound, build_round_problem
from tuner.summary import StudySummary
from tuner.validation.baselines import score_baselines
from tuner.validation.cross_validation import revalidate_stale_trials
from tuner.validation.near_duplicates import score_without_near_duplicates
from tuner.validation.problem import Problem
from tuner.validation.trial import TrialRecord, filter_completed


class RoundAssembler:
    """Assembles the best `trials`, or only trial `trial_number`. `problem` saves rebuilding it."""

    def __init__(
        self,
        round_: AnyRound,
        trials: Sequence[TrialRecord],
        trial_number: int | None = None,
        problem: Problem | None = None,
    ) -> None:
        _validate_trials(round_, trials, trial_number)
        self._round, self._is_single_trial = round_, trial_number is not None
        with limit_blas_threads():
            self._problem = problem or build_round_problem(round_)
            trials = revalidate_stale_trials(self._problem, trials, round_.setup["method"])
            self._trials, self._assessment = (
                trials,
                assess_trials(self._problem, trials, trial_number),
            )
            self._baselines = score_baselines(self._problem)
            members = [trials[number] for number in self._assessment.member_weights]
            self._score_without_near_duplicates = score_without_near_duplicates(
                self._problem, members, round_.setup["method"]
            )

    def build_summary(self) -> StudySummary:
        round_, assessment, classes = self._round, self._assessment, self._round.data["classes"]
        best = self._trials[assessment.best_trial_number]
        metric, value, low, high = assessment.expected
        validation = self._problem.validation_set
        return {
            "study": round_.study_name,
            "round": round_.number,
            "method": round_.setup["method"],
            "trials": len(self._trials),
            "pruned": len(self._trials) - len(filter_completed(self._trials)),
            "best": {
                "trial": best.number,
                "params": dict(best.params),
                "control": best.supervised_only,
            },
            "members": list(assessment.member_weights),
            "expected": {"metric": metric, "value": value, "low": low, "high": high},
            "verdict": assessment.verdict.outcome,
            "gain": float(assessment.verdict.gain),
            "unfair": validation.has_sampling_bias,
            "bias_probability": validation.bias_probability,
            "stated_prior": bool(validation.task.class_prior),
            "baselines": self._baselines,
            "without_near_duplicates": self._score_without_near_duplicates,
            "unvalidated": [classes[index] for index in assessment.unvalidated_classes],
            "shares": dict(zip(classes, validation.prior.fractions.tolist(), strict=True)),
            "data": round_.data,
        }

    def build_predictor(self) -> Predictor:
        round_, trials = self._round, self._trials
        with limit_blas_threads():
            ensemble = build_ensemble(
                self._problem, self._assessment, trials, round_.setup["method"], round_.load_model
            )
        members = [trials[number] for number in self._assessment.member_weights]
        about = {
            **self.build_summary(),
            "settings": {str(trial.number): dict(trial.params) for trial in members},
            "controls": [trial.number for trial in members if trial.supervised_only],
            "alone": self._is_single_trial,
        }
        return Predictor(round_.encoder, ensemble, round_.data["class_values"], about)


def _validate_trials(round_: AnyRound, trials: Sequence[TrialRecord], number: int | None) -> None:
    if not filter_completed(trials):
        cause = "no trial has finished. Resume with: tune run"
        if trials:
            cause = f"every trial was pruned ({trials[0].pruned_reason}). Change the search ranges"
        message = t"{round_.name!r} has no model yet: {cause}"
        if round_.number > 1:
            message += t", or use the previous round with {Option('round', round_.number - 1)}"
        raise NoCompletedTrialError(message)
    if number is not None and number >= len(trials):
        raise TuneError(f"{round_.name!r} has trials 0 to {len(trials) - 1}, and no {number}.")
    if number is not None and (reason := trials[number].pruned_reason):
        raise TuneError(f"trial {number} was pruned ({reason}). Choose another.")
