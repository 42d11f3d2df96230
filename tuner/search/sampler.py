"""Each trial's configuration, from the seed, its number and the trials added so far."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tuner.hyperparameters import (
    PSEUDO_LABEL_PARAMETERS,
    Params,
    SearchSpace,
    get_initial_configurations,
)
from tuner.learners.registry import get_learner_name, resolve_params
from tuner.search.config import SearchConfig
from tuner.search.controls import MirrorStudy
from tuner.search.roles import Role, get_role
from tuner.search.space import (
    get_search_space,
    is_in_range,
    map_from_unit,
    order_alpha_ramp,
    restrict_space,
)
from tuner.search.tpe import TpeSampler
from tuner.validation.problem import Problem
from tuner.validation.trial import TrialConfig, TrialRecord

_MLP_WEIGHT = 4  # Relative to each other learner, among the pseudo-label trials.


class TrialSampler:
    """`enqueued` maps trial numbers to their fixed values. These trials delay the others' roles."""

    def __init__(
        self, problem: Problem, config: SearchConfig, enqueued: Mapping[int, Params] | None = None
    ) -> None:
        self._problem, self._config, self._enqueued = problem, config, enqueued or {}
        self._has_own_sampler = not isinstance(config.sampler, str)
        self.mirror = MirrorStudy(config) if self._has_own_sampler or config.pruner else None
        # Trials that lack some hyperparameters would shrink TPE's joint space, so there is one
        # sampler for each pair of learner and `supervised_only`.
        self._tpe_samplers: dict[tuple[str, bool], TpeSampler] = {}

    def add_trial(self, trial: TrialRecord) -> None:
        """Call with the finished trials in order of their numbers."""
        if self.mirror:
            self.mirror.finish_trial(trial)
        sampler = self._get_tpe_sampler(get_learner_name(trial.params), trial.supervised_only)
        # Trials of format 1 lack `column_set`.
        sampler.add_trial(replace(trial, params=resolve_params(self._config.method, trial.params)))

    def sample_trial(self, number: int) -> TrialConfig:
        problem, enqueued = self._problem, self._enqueued.get(number)
        has_unlabeled_rows = len(problem.dataset.unlabeled_indices) > 0
        rng = np.random.default_rng([problem.seed, number])
        if enqueued is None:
            delay = sum(other < number for other in self._enqueued)
            role, role_index = get_role(number - delay, has_unlabeled_rows)
            planned = self._list_planned_params(role)
            fixed = planned[role_index] if role_index < len(planned) else {}
        else:
            role, role_index = Role(not has_unlabeled_rows, non_adaptive=False), number
            excluded = PSEUDO_LABEL_PARAMETERS if role.supervised_only else ()
            fixed = {name: value for name, value in enqueued.items() if name not in excluded}
        learner = self._sample_learner(fixed, role.supervised_only, rng)
        space = self._restrict_space(learner, role.supervised_only)
        params = _sample_params(space, {**fixed, "learner": learner}, rng)
        is_guided = not role.non_adaptive and (enqueued is not None or not fixed)
        if is_guided and self._config.sampler == "tpe":
            tpe_sampler = self._get_tpe_sampler(learner, role.supervised_only)
            params = {**params, **tpe_sampler.sample_params(int(rng.integers(2**32)))}
        if self.mirror and is_guided and self._has_own_sampler:
            params = self.mirror.start_trial(number, fixed, role.supervised_only)
        elif self.mirror:
            self.mirror.start_trial(number, params, role.supervised_only)
        return TrialConfig(
            number=number,
            params=order_alpha_ramp(params) if enqueued is None else _apply_fixed(params, fixed),
            split_index=role_index % len(problem.splits),
            supervised_only=role.supervised_only,
            non_adaptive=role.non_adaptive,
            enqueued=enqueued,
        )

    def _sample_learner(
        self, fixed: Params, supervised_only: bool, rng: np.random.Generator
    ) -> str:
        if "learner" not in self._config.space:
            return "mlp"
        choices = self._config.space["learner"].choices
        if fixed and get_learner_name(fixed) in choices:
            return get_learner_name(fixed)
        weights = np.where(np.equal(choices, "mlp") & (not supervised_only), _MLP_WEIGHT, 1)
        return str(rng.choice(choices, p=weights / weights.sum()))

    def _list_planned_params(self, role: Role) -> list[Params]:
        config = self._config
        if config.sampler == "random" or (self._has_own_sampler and not role.non_adaptive):
            return []
        if config.method == "default":
            initial = get_initial_configurations(role.supervised_only)
        else:
            defaults = resolve_params(config.method, {})
            initial = [{name: defaults[name] for name in get_search_space(config.method)}]
        if role.non_adaptive:
            return initial
        # Until TPE has a history: the previous round's best, or the second half of `initial`.
        warm_starts = [
            s["params"] for s in config.warm_starts if s["control"] == role.supervised_only
        ]
        return warm_starts or initial[: len(initial) // 2 : -1]

    def _restrict_space(self, learner: str, supervised_only: bool) -> SearchSpace:
        return restrict_space(self._config.space, self._config.method, learner, supervised_only)

    def _get_tpe_sampler(self, learner: str, supervised_only: bool) -> TpeSampler:
        if (key := (learner, supervised_only)) not in self._tpe_samplers:
            space = self._restrict_space(*key)
            self._tpe_samplers[key] = TpeSampler({n: p for n, p in space.items() if n != "learner"})
        return self._tpe_samplers[key]


def _sample_params(space: SearchSpace, fixed: Params, rng: np.random.Generator) -> Params:
    """Sample uniformly, except for the values in `fixed` that lie in `space`."""
    params = {name: map_from_unit(parameter, rng.random()) for name, parameter in space.items()}
    return params | {n: v for n, v in fixed.items() if n in space and is_in_range(space[n], v)}


def _apply_fixed(params: Params, fixed: Params) -> Params:
    """Move a sampled end of the alpha ramp, if it is on the wrong side of a fixed one."""
    params = {**order_alpha_ramp(params), **fixed}
    if order_alpha_ramp(params) == params:
        return params
    value = fixed.get("alpha_start", fixed.get("alpha_end"))
    return {**params, "alpha_start": value, "alpha_end": value}
