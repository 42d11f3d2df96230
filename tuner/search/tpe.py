"""Optuna's TPE sampler over a bounded history of trials."""

from collections.abc import Callable
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from tuner.hyperparameters import ParameterRange, Params, SearchSpace
from tuner.search.distributions import make_distribution
from tuner.search.space import is_in_range, map_from_unit, map_to_unit
from tuner.validation.trial import TrialRecord

_MAX_HISTORY = 120


def create_silent_study(**options: Any) -> optuna.Study:
    """The name is constant, since Hyperband derives its brackets from it."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)  # `create_study` logs at INFO level.
    study = optuna.create_study(study_name="tuner", **options)
    optuna.logging.set_verbosity(verbosity)
    return study


class TpeSampler:
    """Numbers are mapped to the unit interval, since TPE is several times slower on integers."""

    def __init__(self, space: SearchSpace) -> None:
        self._space = space
        self._distributions: dict[str, BaseDistribution] = {
            name: make_distribution(parameter) if parameter.choices else FloatDistribution(0, 1)
            for name, parameter in space.items()
            if not make_distribution(parameter).single()
        }
        self._reset_history([])

    def add_trial(self, trial: TrialRecord) -> None:
        if trial.enqueued and not all(
            is_in_range(p, trial.params[n]) for n, p in self._space.items()
        ):
            return
        self._history.append(
            create_trial(
                state=TrialState.PRUNED if trial.pruned_reason else TrialState.COMPLETE,
                value=trial.loss,
                params=self._map_numbers(trial.params, map_to_unit),
                distributions=self._distributions,
            )
        )
        self._study.add_trial(self._history[-1])
        if len(self._history) == _MAX_HISTORY:
            count = _MAX_HISTORY // 4
            older = sorted(self._history[:-count], key=lambda t: (t.value is None, t.value))
            self._reset_history(older[:count] + self._history[-count:])

    def sample_params(self, seed: int) -> Params:
        """Return an empty mapping during TPE's start-up trials."""
        sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=False)
        # `ask` refreshes the study's trial cache. TPE ignores the failed trial that remains.
        placeholder = self._study.tell(self._study.ask(), state=TrialState.FAIL)
        sampled = sampler.sample_relative(self._study, placeholder, self._distributions)
        return sampled and self._map_numbers(sampled, map_from_unit)

    def _map_numbers(
        self, params: Params, convert: Callable[[ParameterRange, float], Any]
    ) -> dict[str, Any]:
        space = self._space
        return {
            name: params[name] if space[name].choices else convert(space[name], params[name])
            for name in self._distributions
        }

    def _reset_history(self, history: list[FrozenTrial]) -> None:
        self._study, self._history = create_silent_study(), history
        self._study.add_trials(history)
