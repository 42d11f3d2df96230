"""An objective function for the user's own Optuna study."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import optuna

from tuner.config import IN_MEMORY
from tuner.errors import Option, TuneError
from tuner.search.controls import report_loss, suggest_params
from tuner.search.space import order_alpha_ramp
from tuner.study.inputs import read_dataset
from tuner.study.options import build_config, parse_options
from tuner.study.rounds import build_task, encode_sample
from tuner.study.search_space import build_search_space
from tuner.validation.cross_validation import cross_validate
from tuner.validation.problem import build_problem
from tuner.validation.selection import MAX_MEMBERS
from tuner.validation.trial import TrialConfig

_UNSUPPORTED_OPTIONS = {"trials", "timeout", "jobs", "cluster", "study", "storage"}
_UNSUPPORTED_OPTIONS |= {"pruning", "pruner", "sampler", "enqueue"}
_REFERENCE_TRIAL_COUNT = 32


class Objective[R]:
    """Thread-safe, as `study.optimize(n_jobs=...)` requires. `run` takes further options."""

    def __init__(self, given: Mapping[str, Any], y: Any, run: Callable[..., R]) -> None:
        self._run = run
        for name in parse_options(given).keys() & _UNSUPPORTED_OPTIONS:
            raise TuneError(t"{Option(name)} does not apply to objective: your study controls it.")
        self._config = config = build_config(given)
        if config.file is None:
            raise TuneError('objective needs data: a path, an array, a frame or example="digits".')
        dataset = read_dataset(config.file, config, y)
        self._space = build_search_space(config.method, config.search)
        encoded = encode_sample(dataset, config.seed).dataset
        self._problem = build_problem(encoded, build_task(dataset, config), config.seed)

    def __call__(self, trial: optuna.Trial) -> float:
        config, problem = self._config, self._problem
        if trial.study.direction != optuna.study.StudyDirection.MINIMIZE:
            raise TuneError('this objective is a loss. Create the study with direction="minimize".')
        supervised_only = not len(problem.dataset.unlabeled_indices)
        params = suggest_params(trial, self._space, config.method, supervised_only)
        if order_alpha_ramp(params) != params:
            raise optuna.TrialPruned("alpha_start exceeds alpha_end")
        trial_config = TrialConfig(
            number=trial.number,
            params=params,
            split_index=trial.number % len(problem.splits),
            supervised_only=supervised_only,
        )
        report = partial(report_loss, trial)
        result, _ = cross_validate(
            problem, trial_config, config.method, engine=config.engine, report_loss=report
        )
        if result.loss is None:
            trial.set_user_attr("pruned", result.pruned_reason)
            raise optuna.TrialPruned(result.pruned_reason)
        trial.set_user_attr("accuracy", result.accuracy)
        trial.set_user_attr(config.metric, result.score)
        trial.set_user_attr("accepted", result.acceptance_rate)
        return result.loss

    def build_result(self, study: optuna.Study) -> R:
        """Return what `tuner.run` returns: a model, and an estimate corrected for selection.

        The best trials of `study` are refitted. Their scores are optimistic, so more trials are
        run, of which the non-adaptive ones give the estimate. The model averages the best of all.
        """
        completed = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        if not completed:
            raise TuneError("the study has no completed trial. Call study.optimize first.")
        best = sorted(completed, key=lambda trial: trial.values)[:MAX_MEMBERS]
        queue = [{n: v for n, v in trial.params.items() if n in self._space} for trial in best]
        trial_count = len(queue) + _REFERENCE_TRIAL_COUNT
        return self._run(enqueue=queue, trials=trial_count, storage=IN_MEMORY)
