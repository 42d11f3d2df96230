"""A study: its stored options, its rounds and its annotations. It implements `AnnotationStore`."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, Row, select

from tuner.errors import Option, TuneError
from tuner.labeling.annotations import Annotation
from tuner.storage import optuna_tables, tables
from tuner.storage.database import Database
from tuner.storage.location import STORAGE_OPTION
from tuner.storage.migrations import add_version, upgrade_record
from tuner.storage.optuna_tables import WaitingTrial, insert_waiting_trials, pop_waiting_trials
from tuner.storage.rounds import Round, encode_rows
from tuner.storage.tables import encode_blob, write_blob
from tuner.validation.task import TaskConfig

if TYPE_CHECKING:
    import numpy as np

    from tuner.preprocessing.dataset import EncodedDataset
    from tuner.preprocessing.encoders import TableEncoder

_ROUND_NAME = re.compile(r"(.*) \(round (\d+)\)")
_MAX_NAME_BYTES = 200
_OPTUNA_STUDIES = optuna_tables.studies
# `study_id` is null for a round that was deleted or renamed with Optuna's own tools.
_SELECT_ROUNDS = select(tables.rounds, _OPTUNA_STUDIES).outerjoin(
    _OPTUNA_STUDIES,
    (_OPTUNA_STUDIES.c.study_id == tables.rounds.c.id)
    & (_OPTUNA_STUDIES.c.study_name == tables.rounds.c.name),
)


@dataclass
class Study:
    """It is stored by `save` or `add_round`. `last_run` is in seconds since the epoch.

    `has_deleted_rounds` is true if a round was deleted with Optuna's tools, which leave its rows.
    """

    database: Database
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    last_run: float = 0
    rounds: list[Round] = field(default_factory=list)
    has_deleted_rounds: bool = False

    def get_round(self, number: int | None = None) -> Round:
        """Return the latest round if `number` is None."""
        if not self.rounds:
            cause = "was deleted in Optuna" if self.has_deleted_rounds else "has not been tuned yet"
            raise TuneError(f"study {self.name!r} {cause}. Start with: tune run")
        for round_ in reversed(self.rounds):
            if number in (None, round_.number):
                return round_
        numbers = ", ".join(str(round_.number) for round_ in self.rounds)
        raise TuneError(f"study {self.name!r} has no round {number}. Its rounds: {numbers}.")

    def get_last_tuned_round(self) -> Round | None:
        """Return the latest round that has a trial."""
        return next((round_ for round_ in reversed(self.rounds) if round_.count_trials()), None)

    def save(self) -> None:
        """Store `options`, and make this the most recently run study."""
        self.database.write(self._upsert_row)

    def add_round(
        self,
        setup: Mapping[str, Any],
        data: Mapping[str, Any],
        target: int,
        *,
        dataset: EncodedDataset,
        task: TaskConfig,
        encoder: TableEncoder,
        row_indices: np.ndarray,
        row_numbers: np.ndarray,
    ) -> Round:
        """Start a round. It replaces the latest round if that has no trial."""
        number = self.rounds[-1].number + 1 if self.rounds else 1
        if self.rounds and not self.rounds[-1].count_trials():
            number = self.rounds.pop().number
        name = self.name if number == 1 else f"{self.name} (round {number})"
        row = {"name": name, "study": self.name, "number": number, "target": target}
        row |= {"setup": add_version(setup), "data": add_version(data)}
        pool = {"n_classes": dataset.class_count, "goal": task.to_dict()}
        blobs = {
            "pool": encode_blob(pool, dataset.to_arrays()),
            "encoder": encode_blob(*encoder.to_stored()),
            "rows": encode_rows(row_indices, row_numbers),
        }

        def insert_round(connection: Connection) -> int:
            rounds = tables.rounds
            stored = connection.execute(_SELECT_ROUNDS.where(rounds.c.name == name)).first()
            round_id = (stored and stored.study_id) or optuna_tables.insert_study(connection, name)
            # Deleting a study with Optuna's tools leaves these rows, and frees its id and name.
            delete_rounds(connection, (rounds.c.id == round_id) | (rounds.c.name == name))
            connection.execute(rounds.insert(), row | {"id": round_id})
            for blob_name, content in blobs.items():
                write_blob(connection, round_id, blob_name, content)
            self._upsert_row(connection)
            return round_id

        round_id = self.database.write(insert_round)
        self.rounds.append(
            Round(self.database, round_id, round_id, name, self.name, number, setup, data, target)
        )
        return self.rounds[-1]

    def replace_queue(self, build: Callable[[list[WaitingTrial]], list[WaitingTrial]]) -> None:
        """Give the latest round the queue that `build` makes from those of all rounds."""
        latest = self.get_round()
        trial_count = latest.count_trials()

        def replace_rows(connection: Connection) -> list[WaitingTrial]:
            queues = (pop_waiting_trials(connection, round_.optuna_id) for round_ in self.rounds)
            queue = build([trial for queue in queues for trial in queue])
            insert_waiting_trials(connection, latest.optuna_id, queue, trial_count)
            return queue

        latest.queue = [trial.params for trial in self.database.write(replace_rows)]

    def load_annotations(self) -> list[Annotation]:
        if not self.database.is_initialized():
            return []
        table = tables.annotations
        query = select(table.c.facts).where(table.c.study == self.name).order_by(table.c.number)
        rows = self.database.read(lambda connection: connection.scalars(query).all())
        return [Annotation.from_dict(upgrade_record("annotation", row).document) for row in rows]

    def save_annotations(self, annotations: Sequence[Annotation]) -> None:
        def replace_rows(connection: Connection) -> None:
            table = tables.annotations
            connection.execute(table.delete().where(table.c.study == self.name))
            if rows := [
                {"study": self.name, "number": number, "facts": add_version(item.to_dict())}
                for number, item in enumerate(annotations)
            ]:
                connection.execute(table.insert(), rows)

        self.database.initialize()
        self.database.write(replace_rows)

    def lock_annotations(self) -> AbstractContextManager[None]:
        """This is not the lock that a run holds, so labeling does not wait for a run."""
        return self.database.acquire_lock(f"{self.name}/questions")

    def _upsert_row(self, connection: Connection) -> None:
        table, row = tables.studies, {"options": add_version(self.options), "last_run": time.time()}
        if not connection.execute(table.update().where(table.c.name == self.name), row).rowcount:
            connection.execute(table.insert(), row | {"name": self.name})


def list_studies(database: Database) -> list[Study]:
    """Return the stored studies, most recently run first."""
    if not database.is_initialized():
        return []
    return database.read(lambda connection: select_studies(connection, database))


def select_studies(connection: Connection, database: Database, name: str = "") -> list[Study]:
    """Return all studies, or only the one called `name`."""
    query = select(tables.studies).order_by(tables.studies.c.last_run.desc())
    studies = {
        row.name: Study(database, row.name, upgrade_record("options", row.options)[0], row.last_run)
        for row in connection.execute(query)
        if name in ("", row.name)
    }
    for row in connection.execute(_SELECT_ROUNDS.order_by(tables.rounds.c.number)).all():
        # On a server, a study may have been added between the two queries.
        if not (study := studies.get(row.study)):
            continue
        if optuna_study := row if row.study_id else _find_renamed_study(connection, row.id):
            study.rounds.append(_build_round(database, row, optuna_study))
        else:
            study.has_deleted_rounds = True
    return list(studies.values())


def _find_renamed_study(connection: Connection, round_id: int) -> Row | None:
    table = tables.trials
    first = connection.scalar(select(table.c.facts).filter_by(round=round_id, number=0))
    if first is None:
        return None
    start_time = datetime.fromisoformat(first["started"])
    return optuna_tables.find_study_by_first_trial(connection, start_time)


def _build_round(database: Database, row: Row, optuna_study: Row) -> Round:
    setup = upgrade_record("setup", row.setup).document
    data = upgrade_record("data", row.data).document
    summary = row.summary and upgrade_record("summary", row.summary).document
    identity = (row.id, optuna_study.study_id, optuna_study.study_name, row.study, row.number)
    return Round(database, *identity, setup, data, row.target, summary)


def delete_rounds(connection: Connection, condition: ColumnElement[bool]) -> None:
    """Delete the matching rounds from this package's tables, but not from Optuna's."""
    round_ids = select(tables.rounds.c.id).where(condition)
    for table in (tables.trials, tables.blobs):
        connection.execute(table.delete().where(table.c.round.in_(round_ids)))
    connection.execute(tables.rounds.delete().where(condition))


def get_or_create_study(database: Database, name: str) -> Study:
    """Return the stored study called `name`, or else a new one that is not yet stored."""
    validate_study_name(name)
    return next((s for s in list_studies(database) if s.name == name), Study(database, name))


def validate_study_name(name: str) -> None:
    if not name.strip(". ") or len(name.encode()) > _MAX_NAME_BYTES or not name.isprintable():
        raise TuneError(
            t"{name!r} cannot name a study. Give {Option('study')} a short, plain name."
        )
    if re.search(r"[/\\]", name) or _ROUND_NAME.fullmatch(name):
        raise TuneError(
            t"{name!r} reads as a path or a round. Give {Option('study')} a plain name."
        )


def load_study(database: Database, name: str | None = None) -> Study:
    """The default is the most recently run study. `NAME (round 2)` is NAME up to that round."""
    studies = list_studies(database)
    if not studies:
        raise build_no_study_error(database)
    match = _ROUND_NAME.fullmatch(name or "")
    for study in studies:
        if match and match[1] == study.name:
            del study.rounds[study.rounds.index(study.get_round(int(match[2]))) + 1 :]
            return study
        if name in (None, study.name):
            return study
    for study in studies:
        if any(name == round_.name for round_ in study.rounds):  # It was renamed in Optuna.
            return study
    names = ", ".join(repr(study.name) for study in studies)
    raise TuneError(
        f"{database.location.display_name} has no study {name!r}. Its studies: {names}."
    )


def build_no_study_error(database: Database) -> TuneError:
    name, others = database.location.display_name, database.location.find_other_databases()
    cause = f"there is no database {name}" if database.is_missing else f"{name} holds no study"
    if others:
        return TuneError(t"{cause}. {STORAGE_OPTION} could be {', '.join(others)}.")
    return TuneError(f"{cause}. Start with: tune run FILE")


@contextmanager
def open_study(storage: str | os.PathLike[str] | None, name: str | None) -> Iterator[Study]:
    with Database(storage) as database:
        yield load_study(database, name)
