"""The options of a run. The CLI, study files and Python signatures all derive from `RunConfig`."""

# `_declare` returns a dataclass field.
# ruff: noqa: RUF009

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Self, get_args

import msgspec

from tuner.errors import Option, TuneError
from tuner.hyperparameters import METHODS, METRICS, PARAMETER_RANGES, Params

IN_MEMORY = ":memory:"
FIRST_ROUND_TRIAL_COUNT, LATER_ROUND_TRIAL_COUNT = 200, 40
COLUMN_TYPES = ("number", "category", "date", "text", "ignored")
type OptunaObject = Any  # A sampler or a pruner. Optuna is slow to import.
type TableSource = Any  # A path, an array or a data frame.


def _declare(metavar: str, description: str, default: Any = None, **constraints: Any) -> Any:
    """Return a dataclass field for an option. `constraints` are `choices` or `limits`."""
    metadata = {"metavar": metavar, "description": description, **constraints}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class ReadOptions:
    """How a table is read. A column is given by name, or by number counted from 1.

    With `keep_empty_rows`, a row of empty cells above the last data row is returned too.
    `default_label` is the label if `label` is None and no column is clearly the label.
    """

    label: str | int | None = _declare("COLUMN", "the label column: a name, or a number from 1")
    unlabeled: TableSource = _declare("FILE", "more rows, all treated as unlabeled")
    test: TableSource = _declare("FILE", "labeled rows to score the final model on")
    ignore: tuple[str | int, ...] = _declare("COLUMN", "exclude a column; may be repeated", ())
    id: str | int | None = _declare("COLUMN", "the column that identifies a row")
    group: str | int | None = _declare("COLUMN", "keep rows with equal values in one fold")
    column_type: tuple[str, ...] = _declare(
        "COLUMN=TYPE", f"override an inferred type: {', '.join(COLUMN_TYPES)}; may be repeated", ()
    )
    sheet: str | int | None = _declare("NAME", "the workbook's sheet")
    encoding: str | None = _declare("NAME", "the text encoding, if it is not UTF-8")
    date_order: str | None = _declare(
        "ORDER", "how to read dates such as 01/02/2024", choices=("dmy", "mdy")
    )
    decimal_mark: str | None = _declare(
        "MARK", "how to read numbers such as 1,234", choices=("point", "comma")
    )
    unlabeled_marker: str | None = _declare("TEXT", "a label that means unlabeled, such as -1")
    hide_labels: float | None = _declare(
        "FRACTION", "treat this fraction of labels as unknown", limits=(0, 1)
    )
    seed: int = _declare("N", "the random seed; 0 by default", 0, limits=(0, 2**32 - 1))
    rest: str | None = _declare("CLASS", "the unlabeled rows are mostly this class")
    keep_empty_rows: bool = False
    default_label: str | None = None


@dataclass(frozen=True)
class RunConfig(ReadOptions):
    file: TableSource = _declare("FILE", "the table; rows with a blank label are unlabeled")
    metric: str = _declare(
        "METRIC", "the metric to optimize; accuracy by default", "accuracy", choices=METRICS
    )
    positive: str | None = _declare("CLASS", "the class to rank first; the rarest by default")
    class_prior: tuple[str, ...] = _declare(
        "CLASS=FRACTION", "a class's fraction of the unlabeled rows; may be repeated", ()
    )
    method: str = _declare("METHOD", "the training method", "default", choices=METHODS)
    trials: int | None = _declare(
        "N", "the round's total; 200 in round 1 and 40 later by default", limits=(1, 10**6)
    )
    timeout: float | None = _declare(
        "SECONDS", "stop after tuning for this long", limits=(0.001, 1e9)
    )
    pruning: bool = _declare("", "stop unpromising trials early; on by default", True)
    sampler: str | OptunaObject = _declare(
        "NAME", "how hyperparameters are chosen; tpe by default", "tpe", choices=("tpe", "random")
    )
    pruner: OptunaObject = _declare("", "an Optuna pruner")
    enqueue: tuple[Params, ...] = _declare(
        "NAME=VALUE,...", "run one trial with these hyperparameters; may be repeated", ()
    )
    config: Path | None = _declare("FILE.toml", "a study file: options and search ranges")
    example: str | None = _declare("NAME", "a bundled example, such as digits or employee")
    search: dict[str, Any] | None = _declare("", "hyperparameter ranges")
    jobs: int | None = _declare(
        "N", "concurrent trials; by default enough to fill the cores", limits=(1, 1024)
    )
    engine: str = _declare(
        "ENGINE", "the training backend; numba by default", "numba", choices=("numba", "torch")
    )
    cluster: str | None = _declare("ADDRESS", "train on the Dask cluster with this scheduler")
    study: str | None = _declare("NAME", "the study; by default the file's name, else the last run")
    storage: Path | str | None = _declare(
        "PATH_OR_URL", "SQLite file or PostgreSQL URL; studies/studies.db by default"
    )

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Build from the result of `validate_options`, in which None stands for the default."""
        return cls(**{name: value for name, value in options.items() if value is not None})


class OptionSpec(NamedTuple):
    """A declared option. `type` is the first member of its annotation, without type arguments."""

    type: Any
    metavar: str
    description: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] = (0, 0)

    @property
    def is_path(self) -> bool:
        return self.type in (Path, TableSource)


def _get_base_type(annotation: Any) -> Any:
    if isinstance(annotation, UnionType):
        annotation = next(member for member in get_args(annotation) if member is not NoneType)
    return getattr(annotation, "__origin__", annotation)


DEFAULT_READ_OPTIONS = ReadOptions()
OPTIONS = {
    option.name: OptionSpec(_get_base_type(option.type), **option.metadata)
    for option in fields(RunConfig)
    if option.metadata
}


def validate_options(given: Mapping[str, Any], base_directory: Path = Path()) -> dict[str, Any]:
    """Return the options that are set, converted, with paths relative to `base_directory`.

    An empty string becomes None, which removes the option from a stored study.
    """
    return {
        name: _validate_option(name, value, base_directory)
        for name, value in given.items()
        if value is not None
    }


def _validate_option(name: str, value: Any, base_directory: Path) -> Any:
    if name in PARAMETER_RANGES:
        raise TuneError(f"{name} is a hyperparameter, not an option. Put it under [search].")
    if name not in OPTIONS:
        raise make_unknown_name_error("option", name, OPTIONS)
    spec, option = OPTIONS[name], Option(name)
    # An empty marker has its own meaning: only blank labels are unlabeled.
    if isinstance(value, str) and not value.strip() and name != "unlabeled_marker":
        return None
    if name == "storage" and re.match(rf"[\w+]{{2,}}:|{IN_MEMORY}$", str(value)):
        return value
    if name == "pruner" or (name == "sampler" and not isinstance(value, str)):
        from optuna.pruners import BasePruner
        from optuna.samplers import BaseSampler

        if isinstance(value, BasePruner if name == "pruner" else BaseSampler):
            return value
        raise TuneError(t"{option} must be an instance from optuna.{name}s, not {value!r}.")
    if name == "enqueue":
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_parse_params(item) for item in items if item != "")
    if spec.is_path:
        if isinstance(value, str | os.PathLike):
            return base_directory.absolute() / Path(value).expanduser()
        is_path_list = isinstance(value, list) and all(isinstance(item, str) for item in value)
        is_table = hasattr(value, "__len__") or hasattr(value, "collect")
        if spec.type is TableSource and is_table and not is_path_list:
            return value
        raise TuneError(t"{option} must be a path, not {value!r}.")
    if spec.type in (int, float):
        return validate_number(option, value, spec.limits, integer=spec.type is int)
    if spec.type is tuple:
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        texts = tuple(_validate_text(option, item) for item in items if item != "")
        return tuple(map(_validate_column_type, texts)) if name == "column_type" else texts
    if spec.type is str:
        return _validate_text(option, value, spec.choices)
    try:
        return _convert_value(value, spec.type)
    except msgspec.ValidationError:
        expected = "true or false" if spec.type is bool else "a table"
        raise TuneError(t"{option} must be {expected}, not {value!r}.") from None


def _parse_params(given: Any) -> Params:
    """Return a mapping unchanged, and parse `NAME=VALUE,...`."""
    if isinstance(given, Mapping):
        return dict(given)
    params: dict[str, Any] = {}
    for pair in str(given).split(","):
        name, _, text = map(str.strip, pair.partition("="))
        if not (name and text) or name in params:
            raise TuneError(t"{Option('enqueue')} takes NAME=VALUE once per name, not {given!r}.")
        params[name] = text
        with suppress(ValueError):
            params[name] = int(text) if text.isdecimal() else float(text)
    return params


def _validate_column_type(text: str) -> str:
    column, _, column_type = text.rpartition("=")
    if not column:
        raise TuneError(t"{Option('column_type')} takes COLUMN=TYPE, not {text!r}.")
    return f"{column}={validate_choice('column type', column_type, COLUMN_TYPES)}"


def _validate_text(option: Option, value: Any, choices: tuple[str, ...] = ()) -> str:
    if isinstance(value, list | tuple | dict):
        raise TuneError(t"{option} takes one value, not {value!r}.")
    return validate_choice(option.name, value, choices) if choices else str(value)


def validate_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    if (choice := str(value).strip().lower()) not in choices:
        raise make_unknown_name_error(name, choice, choices)
    return choice


def validate_number(
    name: Option | str, value: Any, limits: tuple[float, float], integer: bool
) -> Any:
    low, high = map(int if integer else float, limits)
    constraint = msgspec.Meta(ge=low, le=high)
    try:
        return _convert_value(value, Annotated[int if integer else float, constraint])
    except msgspec.ValidationError:
        expected = f"{'an integer' if integer else 'a number'} from {low:.10g} to {high:.10g}"
        raise TuneError(t"{name} must be {expected}, not {value!r}.") from None


def _convert_value(value: Any, annotation: Any) -> Any:
    """Convert strictly. NumPy values become builtins first, since options are stored as JSON."""
    builtin = msgspec.to_builtins(
        value, enc_hook=lambda item: getattr(item, "tolist", item.__str__)(), str_keys=True
    )
    return msgspec.convert(builtin, annotation)


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> TuneError:
    # Leading dashes would make any two flags similar.
    names, query = {known.lstrip("-"): known for known in known_names}, name.lstrip("-").lower()
    completions = sorted((known for known in names if known.startswith(query)), key=len)
    if matches := completions or get_close_matches(query, names, 1, 0.65):
        return TuneError(f"there is no {kind} {name!r}. Did you mean {names[matches[0]]}?")
    return TuneError(f"there is no {kind} {name!r}. Choose from {', '.join(names.values())}.")
