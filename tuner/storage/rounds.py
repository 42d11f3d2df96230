"""A round: the trials that share one dataset and search space. It implements `TrialStore`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, func, select

from tuner.hyperparameters import PARAMETER_RANGES, ParameterRange, Params, SearchSpace
from tuner.storage import tables
from tuner.storage.database import Database
from tuner.storage.migrations import Record, RecordType, add_version, upgrade_record
from tuner.storage.optuna_tables import insert_trial, insert_waiting_trials, pop_waiting_trials
from tuner.storage.tables import decode_blob, delete_blob, encode_blob, read_blob, write_blob
from tuner.validation.task import TaskConfig
from tuner.validation.trial import TrialRecord

if TYPE_CHECKING:
    import numpy as np

    from tuner.learners.fitted_model import FittedModel
    from tuner.preprocessing.dataset import EncodedDataset
    from tuner.preprocessing.encoders import TableEncoder


@dataclass
class Round:
    """`optuna_id` and `name` are its Optuna study's, and `id` is that study's original id.

    `target` is the requested trial count. `setup` determines its trials, `data` describes the
    table, and `summary` is the last one saved, which later trials may have outdated. Imports of
    NumPy are deferred to keep `tune list` fast.
    """

    database: Database
    id: int
    optuna_id: int
    name: str
    study_name: str
    number: int
    setup: Any
    data: Any
    target: int
    summary: Any = None
    queue: Sequence[Params] = ()  # As of `Study.replace_queue`.

    @cached_property
    def space(self) -> SearchSpace:
        stored = self.setup["space"]
        return {name: ParameterRange.from_dict(name, stored[name]) for name in stored}

    @cached_property
    def dataset(self) -> EncodedDataset:
        from tuner.preprocessing.dataset import EncodedDataset

        return EncodedDataset.from_arrays(self._pool.arrays, self._pool.document["n_classes"])

    @property
    def task(self) -> TaskConfig:
        return TaskConfig.from_dict(self._pool.document["goal"])

    @cached_property
    def row_numbers(self) -> np.ndarray:
        """The spreadsheet row number of each row of `dataset`."""
        return self._load_record("rows").arrays["rows"]

    @cached_property
    def row_indices(self) -> np.ndarray:
        """The index in the source table of each row of `dataset`."""
        return self._load_record("rows").arrays["indices"]

    @cached_property
    def encoder(self) -> TableEncoder:
        from tuner.preprocessing.encoders import TableEncoder

        return TableEncoder.from_stored(*self._load_record("encoder"))

    @cached_property
    def _pool(self) -> Record:
        return self._load_record("pool")

    def count_trials(self) -> int:
        return self.database.read(self._count_trials)

    def load_trials(self) -> list[TrialRecord]:
        table, label_count = tables.trials, self.data["labeled"]
        query = select(table.c.facts, table.c.evidence).where(table.c.round == self.id)
        rows = self.database.read(lambda c: c.execute(query.order_by(table.c.number)).all())
        records = (
            upgrade_record("trial", stored, decode_blob(arrays)[1], label_count=label_count)
            for stored, arrays in rows
        )
        return [TrialRecord.from_dict(*record) for record in records]

    def load_model(self, trial_number: int) -> FittedModel | None:
        from tuner.learners.fitted_model import FittedModel
        from tuner.preprocessing.operations import deserialize_operations

        if not (content := self._read_blob(f"networks {trial_number}")):
            return None
        document, arrays = upgrade_record("networks", *decode_blob(content))
        return FittedModel(deserialize_operations(document["operations"], arrays))

    def load_result_model(self) -> bytes:
        """Return the model that `summary` describes. It carries its own format version."""
        return self._read_blob("model")

    def add_trials(
        self,
        trials: Sequence[TrialRecord],
        models: Mapping[int, FittedModel],
        discarded_numbers: Collection[int],
    ) -> None:
        from tuner.preprocessing.operations import serialize_operations
        from tuner.search.distributions import make_distribution
        from tuner.search.space import widen_range

        ranges = {**PARAMETER_RANGES, **self.space}

        def insert_trials(connection: Connection) -> None:
            stored_count, metric = self._count_trials(connection), self.setup["metric"]
            # Waiting trials have the next numbers, even one that was enqueued during this run.
            queue = pop_waiting_trials(connection, self.optuna_id)
            for trial in (trial for trial in trials if trial.number >= stored_count):
                distributions = {
                    name: make_distribution(widen_range(ranges[name], value))
                    for name, value in trial.params.items()
                }
                is_enqueued = queue and queue[0].params == trial.enqueued
                attributes = queue.pop(0).user_attributes if is_enqueued else {}
                insert_trial(connection, self.optuna_id, trial, metric, distributions, attributes)
                row = {
                    "round": self.id,
                    "number": trial.number,
                    "facts": add_version(trial.to_dict()),
                    "evidence": encode_blob({}, trial.arrays),
                }
                connection.execute(tables.trials.insert(), row)
            insert_waiting_trials(connection, self.optuna_id, queue, trials[-1].number + 1)
            for number in discarded_numbers:
                delete_blob(connection, self.id, f"networks {number}")
            for number, model in models.items():
                kinds, arrays = serialize_operations(model.operations)
                content = encode_blob({"operations": kinds}, arrays)
                write_blob(connection, self.id, f"networks {number}", content)

        self.database.write(insert_trials)

    def save_result(self, summary: Mapping[str, Any], model: bytes) -> None:
        self._update_row({"summary": add_version(summary)}, "model", model)
        self.summary = summary

    def resume(self, target: int, data: Mapping[str, Any], row_numbers: np.ndarray) -> None:
        """Store a new `target`, and where the round's unchanged values are in the table now."""
        rows = encode_rows(self.row_indices, row_numbers)
        self._update_row({"target": target, "data": add_version(data)}, "rows", rows)
        self.target, self.data, self.row_numbers = target, data, row_numbers

    def _update_row(self, columns: Mapping[str, Any], blob_name: str, content: bytes) -> None:
        def update_row(connection: Connection) -> None:
            connection.execute(tables.rounds.update().where(tables.rounds.c.id == self.id), columns)
            write_blob(connection, self.id, blob_name, content)

        self.database.write(update_row)

    def _count_trials(self, connection: Connection) -> int:
        query = select(func.max(tables.trials.c.number)).where(tables.trials.c.round == self.id)
        last_number = connection.scalar(query)
        return 0 if last_number is None else last_number + 1

    def _load_record(self, name: RecordType) -> Record:
        return upgrade_record(name, *decode_blob(self._read_blob(name)))

    def _read_blob(self, name: str) -> bytes:
        return self.database.read(lambda connection: read_blob(connection, self.id, name))


def encode_rows(row_indices: np.ndarray, row_numbers: np.ndarray) -> bytes:
    return encode_blob({}, {"rows": row_numbers, "indices": row_indices})
