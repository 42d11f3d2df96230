"""The overwrite policy of every command that writes.

A command replaces only its own unchanged output for the same study. It recognizes one by a
fingerprint in a per-user log, since a CSV file cannot hold metadata and `predict` has no database.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.errors import Option, TuneError

_SQLITE_MAGIC = b"SQLite format 3"


@dataclass(frozen=True)
class OverwritePolicy:
    """`command`, `study` and `storage` (a SQLite path or a URL) identify the writer.

    `force` permits replacing any file except a database and `inputs`.
    """

    command: str
    study: str
    storage: Path | str = ""
    inputs: Sequence[Path] = ()
    force: bool = False

    @contextmanager
    def guard(
        self, path: Path, is_disposable: Callable[[Path], bool] | None = None
    ) -> Iterator[None]:
        """Validate `path`, let the block write it, and record the result as an own output."""
        self.validate_target(path, is_disposable)
        yield
        self.record_output(path)

    def validate_target(
        self, path: Path, is_disposable: Callable[[Path], bool] | None = None
    ) -> None:
        """Raise unless `path` may be replaced. `is_disposable` accepts further files."""
        if not path.is_file() or not path.stat().st_size:
            return
        if any(source.exists() and path.samefile(source) for source in self.inputs):
            raise TuneError(f"{path} is an input and is never replaced. Choose another path.")
        with path.open("rb") as file:
            if file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
                raise TuneError(f"{path} is a database. Choose another path.")
        if not (self.force or self.is_own_output(path) or (is_disposable and is_disposable(path))):
            raise TuneError(
                t"{path} exists and is not an unchanged output of tune {self.command} for study"
                t" {self.study!r}. Choose another path, or replace it with {Option('force', True)}."
            )

    def is_own_output(self, path: Path) -> bool:
        try:
            log = _get_log_path().read_bytes()
            return path.is_file() and self._compute_fingerprint(path, path) in log
        except OSError, RuntimeError:
            return False

    def record_output(self, path: Path, staged_path: Path | None = None) -> None:
        """Record `path`, whose content is at `staged_path` if it has not been moved yet."""
        # Without a writable log the output is still valid. Replacing it then needs `force`.
        # `Path.home()` raises RuntimeError for a user without a home directory.
        with suppress(OSError, RuntimeError):
            log_path = _get_log_path()
            log_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with log_path.open("ab") as log:
                log.write(self._compute_fingerprint(path, staged_path or path))

    def _compute_fingerprint(self, path: Path, content_path: Path) -> bytes:
        """Return one log line. It depends on no absolute path, so that a project can be moved."""
        path, storage = path.resolve(), self.storage
        if isinstance(storage, Path) and storage.anchor == path.anchor:
            storage = os.path.relpath(storage, path.parent)
        writer = ascii((self.command, self.study, str(storage), path.name)).encode()
        with content_path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.sha256(writer))
        return f"{digest.hexdigest()[:32]}\n".encode()


def _get_log_path() -> Path:
    state_directory = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state_directory, "tune", "outputs.log")
