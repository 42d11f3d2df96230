"""Deleting and copying a study's rows, in this package's tables and in Optuna's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, Connection, MetaData, Table, select

from tuner.errors import TuneError
from tuner.storage import optuna_tables, tables
from tuner.storage.migrations import add_version
from tuner.storage.studies import Study, delete_rounds, select_studies

# A table comes before those that refer to it.
_OPTUNA_TABLE_NAMES = (
    *("studies", "study_directions", "study_user_attributes", "study_system_attributes", "trials"),
    *("trial_params", "trial_values", "trial_intermediate_values", "trial_heartbeats"),
    *("trial_user_attributes", "trial_system_attributes"),
)
_ROUND_ID_COLUMNS = (tables.rounds.c.id, tables.trials.c.round, tables.blobs.c.round)

type RowsByTable = dict[str, list[dict[str, Any]]]
type TableFilter = tuple[Table, ColumnElement[bool]]


def delete_study_rows(study: Study) -> None:
    def delete_rows(connection: Connection) -> None:
        for current in select_studies(connection, study.database, study.name):
            for round_ in current.rounds:
                for table, condition in _filter_optuna_tables(connection, round_.optuna_id)[::-1]:
                    connection.execute(table.delete().where(condition))
        delete_rounds(connection, tables.rounds.c.study == study.name)
        for column in (tables.annotations.c.study, tables.studies.c.name):
            connection.execute(column.table.delete().where(column == study.name))

    with _lock_study(study):
        study.database.write(delete_rows)
    study.database.erase_deleted_content()


def copy_study_rows(study: Study, copy: Study) -> None:
    """Store a snapshot of `study` as `copy`, which has the same name but its own options."""

    def read_rows(connection: Connection) -> tuple[RowsByTable, list[RowsByTable]]:
        rounds = []
        for current in select_studies(connection, study.database, study.name):
            for round_ in current.rounds:
                filters = _filter_optuna_tables(connection, round_.optuna_id)
                filters += [(column.table, column == round_.id) for column in _ROUND_ID_COLUMNS]
                rounds.append(_read_tables(connection, filters))
        condition = tables.annotations.c.study == study.name
        return _read_tables(connection, [(tables.annotations, condition)]), rounds

    def insert_rows(connection: Connection) -> None:
        if select_studies(connection, copy.database, copy.name):
            return  # This is a retry of a commit that succeeded.
        row = {"name": copy.name, "options": add_version(copy.options), "last_run": study.last_run}
        connection.execute(tables.studies.insert(), row)
        _insert_rows(connection, tables.annotations, annotations[tables.annotations.name])
        for rows in rounds:
            round_id = _insert_optuna_study(connection, rows)
            delete_rounds(connection, tables.rounds.c.id == round_id)
            rows[tables.rounds.name][0]["name"] = rows["studies"][0]["study_name"]
            for column in _ROUND_ID_COLUMNS:
                remapped = [row | {column.name: round_id} for row in rows[column.table.name]]
                _insert_rows(connection, column.table, remapped)

    annotations, rounds = study.database.read_snapshot(read_rows)
    copy.database.initialize()
    with _lock_study(copy):
        if copy.database.read(lambda c: select_studies(c, copy.database, copy.name)):
            raise TuneError(
                f"{copy.database.location.display_name} already has a study {copy.name!r}."
                " Delete that one first, or copy to another database."
            )
        copy.database.write(insert_rows)


@contextmanager
def _lock_study(study: Study) -> Iterator[None]:
    def reject_wait() -> None:
        raise TuneError(f"study {study.name!r} is running. Stop that run, or wait for it to end.")

    with study.database.acquire_lock(study.name, reject_wait), study.lock_annotations():
        yield


def _reflect_optuna_tables(connection: Connection) -> list[Table]:
    """Reflected types convert dates and enumerations between the two kinds of database."""
    metadata = MetaData()
    metadata.reflect(connection, only=_OPTUNA_TABLE_NAMES)
    return [metadata.tables[name] for name in _OPTUNA_TABLE_NAMES]


def _filter_optuna_tables(connection: Connection, study_id: int) -> list[TableFilter]:
    trials = optuna_tables.trials
    trial_ids = select(trials.c.trial_id).where(trials.c.study_id == study_id)
    return [
        (t, t.c.study_id == study_id if "study_id" in t.c else t.c.trial_id.in_(trial_ids))
        for t in _reflect_optuna_tables(connection)
    ]


def _read_tables(connection: Connection, filters: list[TableFilter]) -> RowsByTable:
    queries = {t.name: select(t).where(where).order_by(*t.primary_key) for t, where in filters}
    return {name: [*map(dict, connection.execute(q).mappings())] for name, q in queries.items()}


def _insert_optuna_study(connection: Connection, rows: RowsByTable) -> int:
    """Insert `rows` under new primary keys, and return the study's."""
    optuna_tables.validate_name_is_unused(connection, rows["studies"][0]["study_name"])
    new_ids: dict[str, dict[int, int]] = {}
    for table in _reflect_optuna_tables(connection):
        (key,) = table.primary_key
        remapped = [
            {n: new_ids[n][v] if n in new_ids else v for n, v in row.items() if n != key.name}
            for row in rows[table.name]
        ]
        if table.name in ("studies", "trials"):
            new_ids[key.name] = {
                old[key.name]: connection.execute(table.insert().returning(key), new).scalar_one()
                for old, new in zip(rows[table.name], remapped, strict=True)
            }
        else:
            _insert_rows(connection, table, remapped)
    return new_ids["study_id"].popitem()[1]


def _insert_rows(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)
