"""Deleting a whole study, and copying one to another database."""

import os
from collections.abc import Callable

from tuner.config import IN_MEMORY
from tuner.errors import Option, TuneError
from tuner.storage.database import Database
from tuner.storage.studies import Study, load_study, validate_study_name
from tuner.storage.transfer import copy_study_rows, delete_study_rows
from tuner.study.request import load_stored_options, serialize_options

type Storage = str | os.PathLike[str]


def delete_study(
    study: str, storage: Storage | None = None, confirm: Callable[[Study], None] = lambda _: None
) -> Study:
    """`confirm` may raise to keep the study."""
    with Database(storage) as database:
        stored = _load_whole_study(database, study)
        confirm(stored)
        delete_study_rows(stored)
    return stored


def copy_study(study: str, to: Storage, storage: Storage | None = None) -> tuple[Study, Study]:
    """Return the original and the copy."""
    if os.fspath(to).strip() in ("", IN_MEMORY):
        raise TuneError(t"{Option('to')} must be a file path or a PostgreSQL URL.")
    with Database(storage) as source:
        original = _load_whole_study(source, study)
        try:
            with Database(to) as destination:
                options = serialize_options(destination, load_stored_options(original))
                copy_study_rows(original, copy := Study(destination, original.name, options))
        except TuneError as error:
            raise error.rename_option("storage", "to") from None
    return original, copy


def _load_whole_study(database: Database, name: str) -> Study:
    validate_study_name(name)  # Elsewhere, `NAME (round 2)` selects part of a study.
    return load_study(database, name)
