"""Options from the caller and from study files. The bundled examples are study files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tuner.config import RunConfig, make_unknown_name_error, validate_options
from tuner.errors import Option, TuneError

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_MAX_STUDY_FILE_BYTES = 1 << 20


def parse_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Return validated options, in which a `file` that is a study file has become `config`."""
    options = validate_options(given)
    if isinstance(options.get("file"), Path) and options["file"].suffix.lower() == ".toml":
        if options.get("config"):
            raise TuneError("two study files were given. Give one, and the table as FILE.")
        options["config"] = options.pop("file")
    if options.get("example") and options.get("file") is not None:
        raise TuneError(t"{Option('example')} and a table were both given. Keep one.")
    return options


def build_config(given: Mapping[str, Any]) -> RunConfig:
    """Return the configuration of a run that has no stored study."""
    options = parse_options(given)
    return RunConfig.from_options(read_study_files(options) | options)


def read_study_files(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of the `example`, overridden by those of the `config` file."""
    paths = [options.get("example") and _find_example(options["example"]), options.get("config")]
    return {key: value for path in paths if path for key, value in _read_study_file(path).items()}


def get_default_study_name(options: Mapping[str, Any]) -> str:
    file = options.get("file")
    if file is None:
        return str(options["config"].stem if options.get("config") else options["example"])
    return Path(file.name.removesuffix(".gz")).stem if isinstance(file, Path) else "data"


def _find_example(name: str) -> Path:
    # A wheel has studies/ and data/ inside the package; a checkout has them beside it.
    bundled = _PACKAGE_DIRECTORY / "bundled"
    root = bundled if bundled.exists() else _PACKAGE_DIRECTORY.parent
    paths = {path.stem: path for path in sorted(root.glob("studies/*.toml"))}
    if name not in paths:
        raise make_unknown_name_error("example", name, paths)
    return paths[name]


def _read_study_file(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_STUDY_FILE_BYTES:
            raise TuneError("it is over 1 MB, too large for a study file.")
        options = _normalize_keys(tomllib.loads(path.read_text("utf-8-sig")))
        if not options:
            raise TuneError('it sets nothing. Give it options, such as file = "table.csv".')
        if nested := options.keys() & {"config", "example"}:
            raise TuneError(f"a study file cannot name another. Remove {nested.pop()}.")
        if isinstance(options.get("search"), dict):
            options["search"] = _normalize_keys(options["search"])
        return validate_options(options, path.parent)
    except OSError as error:
        raise TuneError(f"cannot read the study file {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise TuneError(f"{path.name} is not UTF-8, as TOML must be. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise TuneError(
            f'{path.name} is not valid TOML: {error}. Write label = "kind" or trials = 50, and'
            " paths with / or in single quotes."
        ) from error
    except TuneError as error:
        # The keys of a study file are spelled as Python's parameters, on the CLI too.
        raise TuneError(f"{path.name}: {error}") from error


def _normalize_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Accept `Hide-Labels` for `hide_labels`."""
    normalized: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.lower().replace("-", "_")) in normalized:
            raise TuneError(f"{name} is given twice. Keep one.")
        normalized[name] = value
    return normalized
