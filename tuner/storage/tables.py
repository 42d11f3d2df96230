"""The tables stored beside Optuna's. Blobs are a round's rows, encoder and models."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    Connection,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    select,
)

from tuner.errors import TuneError
from tuner.storage.migrations import add_version

# Both databases limit a value to a gigabyte, which a wide table could reach.
_CHUNK_BYTES = 1 << 24
metadata = MetaData()
formats = Table("tuner_format", metadata, Column("version", Integer, nullable=False))
studies = Table(
    "tuner_studies",
    metadata,
    Column("name", Text, primary_key=True),
    Column("options", JSON, nullable=False),
    Column("last_run", Double, nullable=False),
)
rounds = Table(
    "tuner_rounds",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),  # Optuna's study_id.
    Column("name", Text, nullable=False, unique=True),
    Column("study", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("setup", JSON, nullable=False),
    Column("data", JSON, nullable=False),
    Column("target", Integer, nullable=False),
    Column("summary", JSON),
)
trials = Table(
    "tuner_trials",
    metadata,
    Column("round", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("facts", JSON, nullable=False),
    Column("evidence", LargeBinary, nullable=False),
)
blobs = Table(
    "tuner_blobs",
    metadata,
    Column("round", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
annotations = Table(
    "tuner_questions",
    metadata,
    Column("study", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("facts", JSON, nullable=False),
)


def write_blob(connection: Connection, round_id: int, name: str, content: bytes) -> None:
    delete_blob(connection, round_id, name)
    for part, start in enumerate(range(0, len(content), _CHUNK_BYTES)):
        row = {"round": round_id, "name": name, "part": part}
        connection.execute(blobs.insert(), row | {"content": content[start : start + _CHUNK_BYTES]})


def read_blob(connection: Connection, round_id: int, name: str) -> bytes:
    """Return empty bytes if there is no such blob."""
    parts = select(blobs.c.content).where(blobs.c.round == round_id, blobs.c.name == name)
    return b"".join(connection.scalars(parts.order_by(blobs.c.part)))


def delete_blob(connection: Connection, round_id: int, name: str) -> None:
    connection.execute(blobs.delete().where(blobs.c.round == round_id, blobs.c.name == name))


def encode_blob(document: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    from tuner.serialization import serialize  # Imports NumPy, which `tune list` does without.

    return serialize(add_version(document), arrays)


def decode_blob(content: bytes) -> tuple[Any, dict[str, Any]]:
    from safetensors import SafetensorError

    from tuner.serialization import deserialize

    try:
        return deserialize(content)
    except (SafetensorError, KeyError, ValueError) as error:
        raise TuneError("the stored study is damaged. Restore a copy of its database.") from error
