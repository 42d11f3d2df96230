"""Atomic file writes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tuner.errors import TuneError


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` unless the block raises."""
    target = Path(os.path.realpath(path))
    temporary_path = target.parent / f".tune-{os.urandom(6).hex()}{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise TuneError(f"{path} is a directory or a device. Give the name of a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.touch()
        if target.exists():
            shutil.copymode(target, temporary_path)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        reason = error.strerror or error
        raise TuneError(f"cannot write {path}: {reason}. Choose another path.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()
