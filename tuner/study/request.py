"""Resolving which stored study a command means, and merging its options by precedence."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tuner.config import OPTIONS, RunConfig
from tuner.errors import Option, TuneError
from tuner.overwrite import OverwritePolicy
from tuner.storage.database import Database
from tuner.storage.studies import (
    Study,
    build_no_study_error,
    get_or_create_study,
    list_studies,
    load_study,
)
from tuner.study.options import get_default_study_name, parse_options, read_study_files

_TRANSIENT_OPTIONS = ("timeout", "jobs", "cluster", "study", "storage", "enqueue", "pruner")
_PATH_OPTIONS = [name for name, spec in OPTIONS.items() if spec.is_path]
_DEFAULT_EXAMPLE = "digits"


class StudyRequest(NamedTuple):
    """`study.options` are the options to store. `stored_options` are those in use from before.

    `skip_row_overlap_check` is true if the user named the study, or the table's path is unchanged.
    """

    study: Study
    config: RunConfig
    explicit_options: Mapping[str, Any]
    stored_options: Mapping[str, Any]
    skip_row_overlap_check: bool

    def resolve_trial_count(self) -> int | None:
        """Return a new round's trial count. A stored `trials` applied only to its own round."""
        if "trials" not in self.stored_options:
            return self.config.trials
        del self.study.options["trials"]
        return read_study_files(vars(self.config)).get("trials")

    @contextmanager
    def explain_errors(self) -> Iterator[None]:
        """Extend an error about a stored option with how to remove that option."""
        try:
            yield
        except TuneError as error:
            name = self.study.name
            for key, value in self.stored_options.items():
                if key == "file" and not value.exists():
                    fix = t"If it has moved, give the new path with {Option('study', name)}."
                    raise TuneError(t"{error} {fix}") from None
                names_path = isinstance(value, Path) and value.name in str(error)
                if key != "file" and (names_path or key in error.parameters):
                    raise TuneError(
                        t"{error} Study {name!r} stores {Option(key)}: a run with"
                        t" {Option(key, '')} removes it, and another {Option('study')} starts anew."
                    ) from None
            raise


def open_database(options: Mapping[str, Any]) -> Database:
    return Database(options.get("storage") or read_study_files(options).get("storage"))


def resolve_request(
    database: Database, explicit: Mapping[str, Any], study_name: str | None = None
) -> StudyRequest:
    """Store nothing. `study_name` fixes the study, if an earlier call has resolved it."""
    from_files, location = read_study_files(explicit), database.location
    requested_name = explicit.get("study") or from_files.get("study")
    name = study_name or requested_name
    if {**from_files, **explicit}.get("file") is not None:
        study = get_or_create_study(database, name or get_default_study_name(explicit))
    elif list_studies(database):
        study = get_or_create_study(database, load_study(database, name).name)
    elif explicit.get("storage") and database.is_missing and location.find_other_databases():
        raise build_no_study_error(database)
    else:
        return resolve_request(database, {**explicit, "example": _DEFAULT_EXAMPLE})
    # A study file that is named now overrides the stored options.
    stored = {k: v for k, v in load_stored_options(study).items() if k not in from_files}
    merged = {**stored, **explicit}
    config = RunConfig.from_options(read_study_files(merged) | merged)
    if config.file is None:
        raise TuneError(f"study {study.name!r} was tuned on data in memory. Pass the data again.")
    if last_round := study.get_last_tuned_round():
        config = replace(config, default_label=last_round.data["label"])
    previous, study.options = study.options, serialize_options(database, merged)
    has_same_source = all(
        previous.get(key) == study.options.get(key) for key in ("file", "config", "example")
    )
    in_use = {key: value for key, value in stored.items() if value and key not in explicit}
    return StudyRequest(study, config, explicit, in_use, bool(requested_name) or has_same_source)


@contextmanager
def open_request(given: Mapping[str, Any]) -> Iterator[StudyRequest]:
    """Open the database and resolve `given`, but never fall back on the default example."""
    options = parse_options(given)
    with open_database(options) as database:
        if options.get("file") is None and not list_studies(database):
            raise build_no_study_error(database)
        yield resolve_request(database, options)


def build_overwrite_policy(
    command: str, study: Study, force: bool, extra_inputs: Iterable[object] = ()
) -> OverwritePolicy:
    """Return a policy that protects `extra_inputs` and the inputs of every stored study."""
    inputs, location = list(extra_inputs), study.database.location
    for options in map(load_stored_options, [study, *list_studies(study.database)]):
        inputs += options.values()
        with suppress(TuneError):  # The study file may have been moved or deleted.
            inputs += read_study_files(options).values()
    paths = [path for path in inputs if isinstance(path, Path)]
    storage = location.path or location.display_name
    return OverwritePolicy(command, study.name, storage, paths, force)


def load_stored_options(study: Study) -> dict[str, Any]:
    directory = (study.database.location.path or Path.cwd()).parent
    return {
        key: Path(os.path.normpath(directory / value)) if key in _PATH_OPTIONS and value else value
        for key, value in study.options.items()
    }


def serialize_options(database: Database, options: Mapping[str, Any]) -> dict[str, Any]:
    """Store paths in the working directory relative to the database, so that both can move."""
    database_path = database.location.path
    stored = {key: value for key, value in options.items() if key not in _TRANSIENT_OPTIONS}
    if not isinstance(stored.get("sampler", ""), str):
        del stored["sampler"]
    for key in stored.keys() & _PATH_OPTIONS:
        if not isinstance(stored[key], Path):
            stored[key] = None
            continue
        path = stored[key].parent.resolve() / stored[key].name
        stored[key] = str(path)
        if database_path and all(p.is_relative_to(Path.cwd()) for p in (path, database_path)):
            stored[key] = os.path.relpath(path, database_path.parent)
    return stored
