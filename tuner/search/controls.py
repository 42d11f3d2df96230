"""A user's own Optuna sampler and pruner.

They see an in-memory study that mirrors the search. It receives the same calls in the same order
for any worker count, and again on resuming, so that a seeded sampler gives the same trials.
"""

from copy import deepcopy
from functools import partial

import optuna
from optuna.trial import TrialState, create_trial

from tuner.hyperparameters import ParameterRange, Params, SearchSpace
from tuner.learners.registry import get_learner_name
from tuner.search.config import SearchConfig
from tuner.search.distributions import make_distribution
from tuner.search.space import is_in_range, order_alpha_ramp, restrict_space
from tuner.search.tpe import create_silent_study
from tuner.validation.cross_validation import ReportLoss
from tuner.validation.trial import TrialRecord


def suggest_params(
    trial: optuna.Trial, space: SearchSpace, method: str, supervised_only: bool
) -> Params:
    """Suggest the learner, then its hyperparameters."""
    fixed = {"learner": _suggest_value(trial, space["learner"])} if "learner" in space else {}
    space = restrict_space(space, method, get_learner_name(fixed), supervised_only)
    return {name: _suggest_value(trial, parameter) for name, parameter in space.items()}


def report_loss(trial: optuna.Trial, step: int, loss: float) -> bool:
    """Return whether the pruner of the trial's study stops it."""
    trial.report(loss, step)
    return trial.should_prune()


class MirrorStudy:
    def __init__(self, config: SearchConfig) -> None:
        self._config, self._running = config, dict[int, optuna.Trial]()
        sampler = optuna.samplers.RandomSampler(0) if isinstance(config.sampler, str) else None
        pruner = config.pruner or optuna.pruners.NopPruner()
        self._study = create_silent_study(sampler=sampler or config.sampler, pruner=pruner)
        # An exhausted grid calls `stop`, which raises outside `optimize`.
        vars(self._study)["stop"] = lambda: None

    def start_trial(self, number: int, fixed: Params, supervised_only: bool) -> Params:
        """Return the sampler's values, and those of `fixed` that are in the search space."""
        if fixed:
            self._study.enqueue_trial(self._filter_params(fixed))
        trial = self._running[number] = self._study.ask()
        return suggest_params(trial, self._config.space, self._config.method, supervised_only)

    def finish_trial(self, record: TrialRecord) -> None:
        trial = self._running.pop(record.number)
        values = dict(enumerate(record.intermediate_losses, 1))
        for step, loss in values.items():
            report_loss(trial, step, loss)  # Successive halving records its rungs in this call.
        state = TrialState.PRUNED if record.pruned_reason else TrialState.COMPLETE
        if order_alpha_ramp(trial.params) == record.params:
            self._study.tell(trial, record.loss, state)
            return
        # The trial that ran was another sampler's, or had enqueued values outside the space.
        self._study.tell(trial, state=TrialState.FAIL)
        params = self._filter_params(record.params)
        distributions = {name: make_distribution(self._config.space[name]) for name in params}
        self._study.add_trial(
            create_trial(
                state=state,
                value=record.loss,
                params=params,
                distributions=distributions,
                intermediate_values=values,
            )
        )

    def snapshot_pruner(self) -> ReportLoss:
        """Return a pruner for the latest trial, which later results do not affect."""
        sampler, pruner = optuna.samplers.RandomSampler(0), deepcopy(self._study.pruner)
        study = create_silent_study(sampler=sampler, pruner=pruner)
        # Pruners read no hyperparameters, and copying them would take longer than a trial.
        study.add_trials(
            create_trial(
                state=trial.state,
                value=trial.value,
                intermediate_values=trial.intermediate_values,
                system_attrs=trial.system_attrs,
            )
            for trial in self._study.get_trials(deepcopy=False)[:-1]
        )
        return partial(report_loss, study.ask())

    def _filter_params(self, params: Params) -> dict[str, object]:
        space = self._config.space
        return {n: v for n, v in params.items() if n in space and is_in_range(space[n], v)}


def _suggest_value(trial: optuna.Trial, parameter: ParameterRange) -> object:
    name, low, high = parameter.name, parameter.low, parameter.high
    if parameter.choices:
        return trial.suggest_categorical(name, parameter.choices)
    if parameter.step:
        return trial.suggest_int(name, int(low), int(high), step=parameter.step)
    return trial.suggest_float(name, low, high, log=parameter.log)
