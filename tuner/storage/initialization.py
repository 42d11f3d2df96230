"""Recognizing a study database, and creating its tables.

Optuna creates its tables in several transactions. An empty `tuner_format` table is created before
them, so that an interrupted creation is resumed rather than taken for another program's database.
"""

from sqlalchemy import Connection, NullPool, inspect, select

from tuner.errors import TuneError
from tuner.storage import tables
from tuner.storage.location import STORAGE_OPTION, Location
from tuner.storage.migrations import FORMAT_VERSION

_OPTUNA_TABLE_NAMES = {"studies", "trials", "version_info", "alembic_version"}


def read_format_version(connection: Connection, location: Location) -> int | None:
    """Return None if the tables are absent. Reject a foreign database, and a newer format."""
    names = set(inspect(connection).get_table_names())
    if tables.formats.name not in names:
        if names and not names >= _OPTUNA_TABLE_NAMES:
            raise _build_foreign_database_error(location, "program")
        return None
    version = connection.scalar(select(tables.formats.c.version))
    if version is not None and version > FORMAT_VERSION:
        raise TuneError(
            f"{location.display_name} has study format {version}, and this version reads formats "
            f"up to {FORMAT_VERSION}. Upgrade pseudo-label-tuner."
        )
    return version


def claim_empty_database(connection: Connection) -> None:
    if not inspect(connection).get_table_names():
        tables.formats.create(connection)


def prepare_optuna_tables(connection: Connection, location: Location) -> None:
    """Create Optuna's tables in a claimed database; in any other, only validate their version."""
    from optuna.exceptions import StorageInternalError  # Slow to import.
    from optuna.storages import RDBStorage

    is_claimed = inspect(connection).has_table(tables.formats.name)
    # By default sqlite3 would commit a table before its indexes.
    connect_args = {} if location.is_server else {"autocommit": False}
    options = {"poolclass": NullPool, "connect_args": connect_args}
    url = location.url.render_as_string(hide_password=False)
    try:
        RDBStorage(url, options, skip_table_creation=not is_claimed)
    except StorageInternalError as error:
        raise error.__cause__ or error from None
    except RuntimeError as error:
        raise _build_foreign_database_error(location, "version of Optuna") from error


def create_tuner_tables(connection: Connection) -> None:
    """Create any missing table, and record the format that new records are written in."""
    tables.metadata.create_all(connection)
    connection.execute(tables.formats.delete())
    connection.execute(tables.formats.insert(), {"version": FORMAT_VERSION})


def _build_foreign_database_error(location: Location, owner: str) -> TuneError:
    return TuneError(
        t"{location.display_name} is the database of another {owner}. "
        t"Give {STORAGE_OPTION} a new one."
    )
