"""The study format's version, and the upgrades from earlier versions.

Every JSON document in the database carries the version that wrote it, and is upgraded as it is
read. Nothing is rewritten, so an old database opens without write access.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from tuner.hyperparameters import PARAMETER_RANGES

FORMAT_VERSION = 2
_VERSION_KEY = "format_version"  # Absent in format 1.
_NEW_PARAMETERS = ("column_set", "l2_penalty", "tree_depth", "split_candidates", "boosting_rate")
_OLD_DEFAULT_CHOICES = {
    "focus": ["none", "columns", "directions"],
    "teacher": ["none", "trees", "graph", "gaussians"],
}

type RecordType = Literal[
    "options",
    "setup",
    "data",
    "summary",
    "trial",
    "annotation",
    "pool",
    "rows",
    "encoder",
    "networks",
]


class Record(NamedTuple):
    """A JSON document, and the arrays that are stored with it."""

    document: dict[str, Any]
    arrays: Mapping[str, Any]


def add_version(document: Mapping[str, Any]) -> dict[str, Any]:
    return {**document, _VERSION_KEY: FORMAT_VERSION}


def upgrade_record(
    record_type: RecordType,
    stored: Mapping[str, Any] | None,
    arrays: Mapping[str, Any] | None = None,
    **context: Any,
) -> Record:
    """Return the record in the current format. `context` is passed to its migrations."""
    record = Record(dict(stored or {}), arrays or {})
    for version in range(record.document.pop(_VERSION_KEY, 1), FORMAT_VERSION):
        if migrate := _MIGRATIONS[version].get(record_type):
            record = migrate(record, **context)
    return record


def _fill_optional_data_keys(record: Record) -> Record:
    defaults = {"answers_checksum": 0, "grouped": False, "unlabeled_file": None}
    return record._replace(
        document=defaults | {"main_rows": record.document["rows"]} | record.document
    )


def _upgrade_summary(record: Record) -> Record:
    from tuner.export.migrations import migrate_summary

    data = _fill_optional_data_keys(Record(record.document["data"], {})).document
    return record._replace(document=migrate_summary(record.document) | {"data": data})


def _upgrade_trial(record: Record, label_count: int) -> Record:
    split_index = record.document["number"] % 2 if label_count < 300 else 0
    added = {"split_index": split_index, "max_penalty_waiver": 0.0, "enqueued": None}
    return record._replace(document=record.document | added | {"intermediate_losses": []})


def _upgrade_setup(record: Record) -> Record:
    """Add what the default method searches beyond format 1, or `tune run` would start a round."""
    record = record._replace(document=record.document | {"class_prior": {}})
    if record.document["method"] != "default":
        return record
    space = {name: PARAMETER_RANGES[name].to_dict() for name in _NEW_PARAMETERS}
    space["learner"] = space["column_set"] | {"choices": ["mlp", "linear", "boosting"]}
    for name, stored in record.document["space"].items():
        is_default = stored["choices"] == _OLD_DEFAULT_CHOICES.get(name)
        space[name] = PARAMETER_RANGES[name].to_dict() if is_default else stored
    return record._replace(document=record.document | {"space": space})


def _upgrade_pool(record: Record) -> Record:
    import numpy as np

    document = record.document | {"goal": record.document["goal"] | {"class_prior": []}}
    return Record(document, {**record.arrays, "weights": np.ones(len(record.arrays["labels"]))})


def _hash_encoder_values(record: Record) -> Record:
    from tuner.export.migrations import migrate_encoder

    return Record(*migrate_encoder(*record))


def _convert_networks_to_operations(record: Record) -> Record:
    from tuner.export.migrations import convert_networks
    from tuner.preprocessing.operations import serialize_operations

    kinds, arrays = serialize_operations(convert_networks(record.arrays).operations)
    return Record({"operations": kinds}, arrays)


# For each format, the migrations to the next one. Other record types are unchanged.
_MIGRATIONS: dict[int, dict[RecordType, Callable[..., Record]]] = {
    1: {
        "setup": _upgrade_setup,
        "pool": _upgrade_pool,
        "data": _fill_optional_data_keys,
        "summary": _upgrade_summary,
        "trial": _upgrade_trial,
        "encoder": _hash_encoder_values,
        "networks": _convert_networks_to_operations,
    },
}
