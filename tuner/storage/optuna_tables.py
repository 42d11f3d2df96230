"""Rounds and trials in Optuna's tables, for Optuna and its dashboard to read.

`RDBStorage` takes about sixty statements per trial, in its own transaction. These inserts take
five, in the transaction that also stores the trial's arrays and model.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, DateTime, Insert, Row, column, literal_column, select, table

from tuner.errors import Option, TuneError
from tuner.hyperparameters import Params
from tuner.validation.trial import TrialRecord

_OBJECTIVE_NAME = "cross-validated loss"

studies = table("studies", column("study_id"), column("study_name"))
trials = table(
    "trials",
    *map(column, ("trial_id", "study_id", "number", "state")),
    column("datetime_start", DateTime),
    column("datetime_complete", DateTime),
)
_INSERT_TRIAL = trials.insert().returning(trials.c.trial_id)


class WaitingTrial(NamedTuple):
    """The arguments of Optuna's `enqueue_trial`."""

    params: Params
    user_attributes: dict[str, Any]


def find_study_by_first_trial(connection: Connection, start_time: datetime) -> Row | None:
    """Return the id and name of a renamed study: Optuna's tools copy its trials to a new one."""
    query = select(studies).join(trials, trials.c.study_id == studies.c.study_id)
    query = query.where(trials.c.number == 0, trials.c.datetime_start == start_time)
    return connection.execute(query.order_by(studies.c.study_id)).first()


def validate_name_is_unused(connection: Connection, name: str) -> None:
    if connection.scalar(select(studies.c.study_id).where(studies.c.study_name == name)):
        raise TuneError(
            t"another program has an Optuna study named {name!r} here. Use {Option('study')}."
        )


def insert_study(connection: Connection, name: str) -> int:
    """Return the new study's id."""
    validate_name_is_unused(connection, name)
    statement = studies.insert().returning(studies.c.study_id)
    study_id: int = connection.execute(statement, {"study_name": name}).scalar_one()
    direction = {"direction": "MINIMIZE", "objective": 0}
    _insert_rows(connection, "study_directions", [direction], study_id=study_id)
    names = {"key": "study:metric_names", "value_json": json.dumps([_OBJECTIVE_NAME])}
    _insert_rows(connection, "study_system_attributes", [names], study_id=study_id)
    return study_id


def insert_trial(
    connection: Connection,
    study_id: int,
    trial: TrialRecord,
    metric: str,
    distributions: Mapping[str, Any],
    user_attributes: Mapping[str, Any],
) -> None:
    from optuna.distributions import distribution_to_json  # Slow to import.

    row = {
        "study_id": study_id,
        "number": trial.number,
        "state": "PRUNED" if trial.pruned_reason else "COMPLETE",
        "datetime_start": trial.start_time,
        "datetime_complete": trial.end_time,
    }
    trial_id = connection.execute(_INSERT_TRIAL, row).scalar_one()
    params = [
        {
            "param_name": name,
            "param_value": distributions[name].to_internal_repr(value),
            "distribution_json": distribution_to_json(distributions[name]),
        }
        for name, value in trial.params.items()
    ]
    _insert_rows(connection, "trial_params", params, trial_id=trial_id)
    sampling = "blind" if trial.non_adaptive else "guided"
    training = "control" if trial.supervised_only else "pseudo-label"
    attributes: dict[str, Any] = {**user_attributes, "role": f"{sampling} {training}"}
    if trial.pruned_reason:
        attributes["pruned"] = trial.pruned_reason
    else:
        attributes |= {"accuracy": trial.accuracy, metric: trial.score}
        attributes["accepted"] = trial.acceptance_rate
        objective = {"objective": 0, "value": trial.loss, "value_type": "FINITE"}
        _insert_rows(connection, "trial_values", [objective], trial_id=trial_id)
    _insert_attributes(connection, trial_id, attributes, trial.enqueued)
    values = [
        {"step": step, "intermediate_value": loss, "intermediate_value_type": "FINITE"}
        for step, loss in enumerate(trial.intermediate_losses, 1)
    ]
    _insert_rows(connection, "trial_intermediate_values", values, trial_id=trial_id)


def pop_waiting_trials(connection: Connection, study_id: int) -> list[WaitingTrial]:
    """Delete the study's queue, and return it in order."""
    is_waiting = trials.c.state == literal_column("'WAITING'")  # An enumeration in PostgreSQL.
    query = select(trials.c.trial_id).where(trials.c.study_id == study_id, is_waiting)
    queue = []
    for trial_id in connection.scalars(query.order_by(trials.c.trial_id)).all():
        system, user = (
            dict(_pop_rows(connection, f"trial_{kind}_attributes", trial_id, "key", "value_json"))
            for kind in ("system", "user")
        )
        for name in ("trial_params", "trial_values", "trial_intermediate_values", "trials"):
            _pop_rows(connection, name, trial_id, "trial_id")
        attributes = {key: json.loads(text) for key, text in user.items()}
        queue.append(WaitingTrial(json.loads(system.get("fixed_params", "{}")), attributes))
    return queue


def insert_waiting_trials(
    connection: Connection, study_id: int, queue: Sequence[WaitingTrial], first_number: int
) -> None:
    for number, (params, user_attributes) in enumerate(queue, first_number):
        row = {"study_id": study_id, "number": number, "state": "WAITING"}
        trial_id = connection.execute(_INSERT_TRIAL, row).scalar_one()
        _insert_attributes(connection, trial_id, user_attributes, params)


def _insert_attributes(
    connection: Connection, trial_id: int, user: Mapping[str, Any], fixed_params: Params | None
) -> None:
    system = {} if fixed_params is None else {"fixed_params": fixed_params}
    for kind, attributes in (("user", user), ("system", system)):
        rows = [{"key": key, "value_json": json.dumps(value)} for key, value in attributes.items()]
        _insert_rows(connection, f"trial_{kind}_attributes", rows, trial_id=trial_id)


def _pop_rows(connection: Connection, table_name: str, trial_id: int, *names: str) -> Sequence[Any]:
    statement = table(table_name).delete().where(column("trial_id") == trial_id)
    return connection.execute(statement.returning(*map(column, names))).all()


def _insert_rows(
    connection: Connection, table_name: str, rows: list[dict[str, Any]], **foreign_key: int
) -> None:
    if rows := [row | foreign_key for row in rows]:
        connection.execute(_get_insert(table_name, *rows[0]), rows)


@cache
def _get_insert(table_name: str, *column_names: str) -> Insert:
    """Memoized, since SQLAlchemy caches compiled statements by table identity."""
    return table(table_name, *map(column, column_names)).insert()
