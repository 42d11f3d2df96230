"""Enqueued trials. A stored study keeps them as Optuna's waiting trials, until each has run."""

from collections.abc import Callable

from tuner.errors import Message, TuneError
from tuner.storage.optuna_tables import WaitingTrial
from tuner.study.request import StudyRequest
from tuner.study.search_space import resolve_enqueued_params


def update_queue(request: StudyRequest, notify: Callable[[Message], None]) -> None:
    """Move every waiting trial to the latest round, and append those of `enqueue` that are new.

    Repeating a command must not repeat its trials. So one that the caller gives is new unless
    this round has it, and one from a study file is new unless any round has it.
    """
    study, config, errors = request.study, request.config, dict[str, TuneError]()
    requested = [resolve_enqueued_params(config, params) for params in config.enqueue]
    rounds = study.rounds[-1:] if "enqueue" in request.explicit_options else study.rounds
    finished = [t.enqueued for round_ in rounds if requested for t in round_.load_trials()]

    def build_queue(waiting: list[WaitingTrial]) -> list[WaitingTrial]:
        queue = []
        for params, user_attributes in waiting:
            try:
                queue.append(WaitingTrial(resolve_enqueued_params(config, params), user_attributes))
            except TuneError as error:
                errors[repr(params)] = error
        known = [*finished, *(trial.params for trial in queue)]
        for params in requested:
            if params in known:
                known.remove(params)
            else:
                queue.append(WaitingTrial(params, {}))
        return queue

    study.replace_queue(build_queue)
    for text, error in errors.items():
        notify(t"Removed the enqueued trial {text}: {error}")
