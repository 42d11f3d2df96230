"""A connection to a study database, with retried transactions and interprocess locks."""

import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import (
    BigInteger,
    Connection,
    NullPool,
    StaticPool,
    create_engine,
    event,
    func,
    literal,
    select,
    text,
)
from sqlalchemy.exc import DBAPIError

from tuner.errors import TuneError
from tuner.storage import initialization
from tuner.storage.location import STORAGE_OPTION, parse_location
from tuner.storage.migrations import FORMAT_VERSION

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

RETRY_TIMEOUT_SECONDS = 30.0  # For a busy or unreachable database.
_RETRY_INTERVAL_SECONDS = 0.05
_SCHEMA_LOCK_NAME = ""  # Not a valid study name.
# The server ends a lost client's session, and frees its locks, within `RETRY_TIMEOUT_SECONDS`.
_SERVER_KEEPALIVES = (
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 3; "
    "SET tcp_keepalives_count = 3; SET tcp_user_timeout = 19000"
)
# Transactions are begun explicitly, and the busy timeout is short so that signals are handled.
_SQLITE_OPTIONS: dict[str, Any] = {
    "isolation_level": None,
    "timeout": 0.5,
    "check_same_thread": False,
}


class _LockLostError(Exception):
    """After a reconnection, another session holds a lock that this one held."""


class Database:
    """Opening one creates nothing. Retries end early once `should_cancel()` is true."""

    def __init__(self, storage: str | os.PathLike[str] | None = None) -> None:
        self.location = parse_location(storage)
        self.should_cancel: Callable[[], bool] = lambda: False
        self._engine_options: dict[str, Any] = {}
        if (path := self.location.path) and self.location.is_read_only:
            # A connection per transaction sees what the file's owner has written since.
            self._engine_options = {"creator": lambda: _open_read_only(path), "poolclass": NullPool}
        options = {"poolclass": StaticPool} | self._engine_options
        if self.location.is_server:
            self._engine = create_engine(self.location.url, **options)
            event.listen(self._engine, "connect", _configure_server_session)
        else:
            self._engine = create_engine(self.location.url, connect_args=_SQLITE_OPTIONS, **options)
            event.listen(self._engine, "connect", _configure_sqlite_connection)
        self._connection_lock = threading.RLock()
        self._has_connected = False
        self._advisory_keys: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    @property
    def is_missing(self) -> bool:
        return self.location.path is not None and not self.location.path.exists()

    def is_initialized(self) -> bool:
        return self._read_format_version() is not None

    def initialize(self) -> None:
        """Create the tables and record the current format. Concurrent calls are safe."""
        if self._read_format_version() == FORMAT_VERSION:
            return
        with self.acquire_lock(_SCHEMA_LOCK_NAME):
            if not self.is_initialized():
                if not self.location.is_server:
                    # With a write-ahead log, readers and the writer do not block each other.
                    self._run(lambda c: c.exec_driver_sql("PRAGMA journal_mode=WAL").all(), None)
                self.write(initialization.claim_empty_database)
                self._run(lambda c: initialization.prepare_optuna_tables(c, self.location), None)
            self.write(initialization.create_tuner_tables)

    def open_optuna_storage(self) -> RDBStorage:
        from optuna.storages import RDBStorage  # Slow to import.

        url = self.location.url.render_as_string(hide_password=False)
        # The ping replaces an idle connection that the server has closed.
        options = {"pool_pre_ping": True} | self._engine_options
        return RDBStorage(url, options, skip_table_creation=True)

    def read[T](self, transaction: Callable[[Connection], T]) -> T:
        return self._run(transaction, "BEGIN")

    def read_snapshot[T](self, transaction: Callable[[Connection], T]) -> T:
        """As `read`, but on a server too, every statement sees the same state."""

        def read_isolated(connection: Connection) -> T:
            if self.location.is_server:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            return transaction(connection)

        return self.read(read_isolated)

    def write[T](self, transaction: Callable[[Connection], T]) -> T:
        """`transaction` must be idempotent: it is retried if the connection drops in the commit."""
        # SQLite fails at once, ignoring the busy timeout, when it upgrades a read transaction.
        return self._run(transaction, "BEGIN IMMEDIATE")

    def erase_deleted_content(self) -> None:
        """Rebuild a SQLite file and empty its write-ahead log. Both may hold deleted rows."""
        if self.location.is_server:
            return
        self._run(lambda connection: connection.exec_driver_sql("VACUUM"), None)
        deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
        # The result's first column is 1 if another connection blocked the checkpoint.
        while self._run(lambda c: c.scalar(text("PRAGMA wal_checkpoint(TRUNCATE)")), None):
            if time.monotonic() > deadline:
                raise TuneError(
                    f"the rows are deleted, but another program is reading {self.location.path},"
                    " so their bytes remain in the file. Close that program, then run tune list."
                )
            time.sleep(_RETRY_INTERVAL_SECONDS)

    def acquire_lock(
        self, name: str, on_wait: Callable[[], None] = lambda: None
    ) -> AbstractContextManager[None]:
        """Exclude other processes, calling `on_wait` periodically until the lock is free.

        The operating system or the server releases the lock of a process that dies.
        """
        digest = hashlib.sha256(name.encode()).digest()[:8]
        if self.location.is_server:
            return self._acquire_advisory_lock(int.from_bytes(digest, signed=True), on_wait)
        if path := self.location.path:
            return _acquire_file_lock(Path(f"{path}-locks", digest.hex()), on_wait)
        return nullcontext()

    def _read_format_version(self) -> int | None:
        if self.is_missing:
            return None
        return self.read(lambda c: initialization.read_format_version(c, self.location))

    @contextmanager
    def _acquire_advisory_lock(self, key: int, on_wait: Callable[[], None]) -> Iterator[None]:
        while not self.read(lambda connection: _try_advisory_lock(connection, key)):
            on_wait()
            time.sleep(_RETRY_INTERVAL_SECONDS)
        self._advisory_keys.add(key)
        try:
            yield
        finally:
            self._advisory_keys.remove(key)
            with suppress(DBAPIError), self._connection_lock, self._engine.begin() as connection:
                connection.info.pop(key, None)
                connection.execute(select(func.pg_advisory_unlock(literal(key, BigInteger))))

    def _run[T](self, transaction: Callable[[Connection], T], sqlite_begin: str | None) -> T:
        deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
        while True:
            try:
                with self._connection_lock, self._engine.begin() as connection:
                    self._has_connected = True
                    if sqlite_begin and not self.location.is_server:
                        connection.exec_driver_sql(sqlite_begin)
                    # A server releases a session's locks when its connection drops.
                    if not all(_try_advisory_lock(connection, key) for key in self._advisory_keys):
                        raise _LockLostError("another run has acquired the study's lock")
                    return transaction(connection)
            except (DBAPIError, _LockLostError) as error:
                cause = getattr(error, "orig", error)
                has_timed_out = self.should_cancel() or time.monotonic() > deadline
                if has_timed_out or not self._is_transient_error(cause):
                    raise self._convert_error(cause) from None
            time.sleep(_RETRY_INTERVAL_SECONDS)

    def _is_transient_error(self, cause: Any) -> bool:
        if not self.location.is_server:
            return _get_sqlite_code(cause).startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
        # No SQLSTATE, class 08 and class 57 all mean a lost connection or a server shutdown.
        return self._has_connected and (getattr(cause, "sqlstate", "") or "08")[:2] in ("08", "57")

    def _convert_error(self, cause: Any) -> TuneError:
        name, code = self.location.display_name, _get_sqlite_code(cause)
        reason = " ".join(str(cause).partition("\n")[0].split())
        if code == "SQLITE_NOTADB":
            return TuneError(t"{name} is not a study database. Give {STORAGE_OPTION} another file.")
        if code.startswith("SQLITE_CORRUPT"):
            return TuneError(f"{name} is damaged or truncated. Restore a copy, or move it away.")
        if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")) and self.location.is_read_only:
            return TuneError(
                f"cannot use {name} without write access: {reason}. Copy it to a writable "
                f"directory, together with {name}-wal if that exists."
            )
        check = "the server, user and database" if self.location.is_server else "space and access"
        return TuneError(
            f"cannot use {name}: {reason}. Check {check}, then run the same command; "
            "stored trials are kept."
        )


def _open_read_only(path: Path) -> sqlite3.Connection:
    """Open `path` without creating the files that write-ahead logging needs.

    An immutable connection ignores journals, so it is used only if they are absent or empty.
    """
    journals = (Path(f"{path}-wal"), Path(f"{path}-journal"))
    has_journal = any(journal.exists() and journal.stat().st_size for journal in journals)
    uri = f"{path.as_uri()}?mode=ro&immutable={int(not has_journal)}"
    return sqlite3.connect(uri, uri=True, **_SQLITE_OPTIONS)


def _configure_sqlite_connection(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA secure_delete=ON")  # Erased cells are removed from the file too.


def _configure_server_session(connection: Any, _record: Any) -> None:
    """Use SET, since connection poolers reject the `options` startup parameter."""
    connection.execute(_SERVER_KEEPALIVES)
    connection.commit()


def _get_sqlite_code(cause: Any) -> str:
    return getattr(cause, "sqlite_errorname", "")


def _try_advisory_lock(connection: Connection, key: int) -> bool:
    """PostgreSQL counts acquisitions, so each connection acquires `key` only once."""
    if not connection.info.get(key):
        query = select(func.pg_try_advisory_lock(literal(key, BigInteger)))
        connection.info[key] = connection.scalar(query)
    return bool(connection.info[key])


@contextmanager
def _acquire_file_lock(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    from filelock import FileLock, Timeout  # Slow to import, and readers take no lock.

    lock = FileLock(path)
    while not lock.is_locked:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=_RETRY_INTERVAL_SECONDS)
        except Timeout:
            on_wait()
        except OSError as error:
            raise TuneError(
                t"cannot write in {path.parent.parent}: {error.strerror}. "
                t"Give {STORAGE_OPTION} a path in a writable directory."
            ) from error
    try:
        yield
    finally:
        lock.release()
