"""The arguments of every command. Options of a run are derived from `RunConfig`."""

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

from tuner import __version__
from tuner.config import OPTIONS, ReadOptions, make_unknown_name_error
from tuner.errors import Option, TuneError
from tuner.formatting import quote_argument

_STRATEGIES = ("auto", "margin", "least-confidence", "random")


class Argument:
    """The parameters of `add_argument`. `group` is a title in the help."""

    def __init__(self, usage: str, description: str, group: str = "", **settings: Any) -> None:
        self.name, _, metavar = usage.partition(" ")
        self.group = group
        self.settings: dict[str, Any] = settings | {"help": description}
        self.flags = [self.name] if self.name.startswith("-") else []
        if metavar:
            self.settings["metavar"] = metavar
        if settings.get("action") is argparse.BooleanOptionalAction:
            self.flags.append(f"--no{self.name[1:]}")


def _declare_options(group: str, names: Iterable[str]) -> Iterator[Argument]:
    for name in names:
        spec = OPTIONS[name]
        action = {bool: argparse.BooleanOptionalAction, tuple: "append"}.get(spec.type, "store")
        settings: dict[str, Any] = {"action": action}
        if spec.type in (int, float):
            settings["type"] = partial(_parse_number_or_keep_text, spec.type)
        description = spec.description + (f" ({', '.join(spec.choices)})" if spec.choices else "")
        yield Argument(
            f"{Option(name).render('cli')} {spec.metavar}", description, group, **settings
        )


def _declare_integer(flag: str, description: str, default: int) -> Argument:
    return Argument(f"{flag} N", f"{description}; {default} by default", type=int, default=default)


def _parse_number_or_keep_text(number_type: type, text: str) -> Any:
    """Leave other text to `validate_options`, which names the range and accepts ""."""
    try:
        return number_type(text)
    except ValueError:
        return text


_READING = [field.name for field in fields(ReadOptions) if field.name in OPTIONS]
_TABLE = [name for name in _READING if name not in ("seed", "rest")]
_NOT_TUNING = (*_TABLE, "file", "search", "pruner", "study", "storage")
_TUNING = [name for name in OPTIONS if name not in _NOT_TUNING]
_LABELED_TABLE = [n for n in _TABLE if n not in ("unlabeled", "unlabeled_marker", "hide_labels")]
_STUDY = [*_declare_options("study", ("study", "storage"))]
_NAMED_STUDY = [Argument("--study NAME", "the study", "study", required=True), _STUDY[1]]
_ROUND = [Argument("--round N", "the round; the latest by default", "study", type=int), *_STUDY]
_JSON = Argument("--json", "print one JSON object", action="store_true")
_FORCE = Argument("--force", "replace an existing file, unless it is an input", action="store_true")

# The description and the arguments of each command.
COMMANDS: dict[str, tuple[str, list[Argument]]] = {}


def _add_command(name: str, description: str, *arguments: Argument) -> None:
    COMMANDS[name] = description, list(arguments)


_add_command(
    "run",
    "tune on a table, or resume a study",
    Argument("file FILE", OPTIONS["file"].description, nargs="?"),
    *_declare_options("reading", _TABLE),
    *_declare_options("tuning", _TUNING),
    *[*_STUDY, _JSON],
)
_add_command(
    "export-best",
    "write the study's model to a directory",
    Argument("--out DIR", "the directory; models/STUDY by default"),
    Argument("--trial N", "export one trial: its number, or best"),
    Argument("--format", "add model.pt or model.onnx", action="append", choices=("torch", "onnx")),
    *[*_ROUND, _FORCE, _JSON],
)
_add_command(
    "predict",
    "add a model's predictions to a table",
    Argument("model MODEL", "a directory written by export-best"),
    Argument("file FILE", "the rows to predict"),
    Argument("--out FILE", "the output file; standard output by default"),
    Argument("--probabilities", "add a column for each class", action="store_true"),
    *[
        *_declare_options("reading", ("sheet", "encoding", "date_order", "decimal_mark")),
        _FORCE,
        _JSON,
    ],
)
_add_command(
    "inspect",
    "show how a table is read",
    Argument("file FILE", OPTIONS["file"].description),
    *[*_declare_options("reading", _READING), _JSON],
)
_add_command(
    "suggest",
    "write a sheet of the rows to label next",
    Argument("file FILE", "the table; by default the study's", nargs="?"),
    _declare_integer("-n", "the row count", 10),
    Argument("--strategy", "the query strategy", choices=_STRATEGIES, default="auto"),
    Argument("--out FILE", "the sheet: CSV or Excel", required=True),
    *[*_declare_options("reading", (*_TABLE, "seed")), *_STUDY, _FORCE, _JSON],
)
_add_command(
    "label",
    "record the answers in a filled-in sheet",
    Argument("sheet_path SHEET", "the sheet from suggest", nargs="?"),
    Argument("--out FILE", "write the table with every label so far"),
    Argument("--encoding NAME", "the sheet's, if it is not UTF-8", dest="sheet_encoding"),
    *[*_STUDY, _FORCE, _JSON],
)
_add_command(
    "simulate",
    "simulate the labeling loop on a fully labeled table",
    Argument("file FILE", "the table"),
    _declare_integer("--start", "initial labels", 20),
    _declare_integer("--batch", "labels added per round", 10),
    _declare_integer("--rounds", "rounds of tuning", 12),
    _declare_integer("--seeds", "runs to average", 3),
    Argument("--strategy", "to compare; may be repeated", action="append", choices=_STRATEGIES),
    Argument("--trials N", "trials per round; 16 by default", type=int),
    *_declare_options("reading", _LABELED_TABLE),
    *[*_declare_options("tuning", ("metric", "positive", "method", "seed", "jobs")), _JSON],
)
_add_command(
    "dashboard",
    "browse the studies in Optuna Dashboard",
    _declare_integer("--port", "the port, or 0 for any free one", 8080),
    *_STUDY,
)
_add_command(
    "report",
    "write the study as one HTML page",
    Argument("--out FILE", "the page; reports/STUDY.html by default"),
    *[*_ROUND, _FORCE, _JSON],
)
_add_command("list", "list the studies with their scores", *_STUDY, _JSON)
_add_command(
    "copy",
    "copy a whole study to another database",
    Argument("--to PATH_OR_URL", "the destination; created if it is a new file", required=True),
    *[*_NAMED_STUDY, _JSON],
)
_add_command(
    "delete",
    "delete a study with all its rounds and stored rows",
    Argument("--yes", "do not ask for confirmation", action="store_true"),
    *[*_NAMED_STUDY, _JSON],
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TuneError(f"{message}. See {self.prog} --help.")


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Raise `TuneError` for invalid `arguments`, and `SystemExit` after --help or --version."""
    name, *remainder = arguments or ["--help"]
    if name in ("-h", "--help", "--version"):
        _build_main_parser().parse_args([name])
    if name.startswith("-"):
        raise TuneError(f"options such as {name} go after the command. See tune --help.")
    if name not in COMMANDS and Path(name).is_file():
        raise TuneError(f"{name} is not a command. To tune on it: tune run {quote_argument(name)}")
    if name not in COMMANDS:
        raise make_unknown_name_error("command", name, COMMANDS)
    description, declared = COMMANDS[name]
    parser = _Parser(f"tune {name}", None, description, allow_abbrev=False, suggest_on_error=True)
    get_group = cache(parser.add_argument_group)
    for argument in declared:
        group = get_group(argument.group) if argument.group else parser
        group.add_argument(argument.name, **argument.settings)
    parsed, unrecognized = parser.parse_known_args(remainder, argparse.Namespace(command=name))
    for text in unrecognized:
        if re.match("--.|-[a-z]{3,}$", flag := text.partition("=")[0]):
            flags = [known for argument in declared for known in argument.flags]
            raise make_unknown_name_error("option", flag, [*flags, "--help"])
    if unrecognized:
        parser.error(f"unrecognized arguments: {' '.join(unrecognized)}")
    return parsed


def _build_main_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "tune",
        description="Tune pseudo-label training on a table with few labeled rows.",
        epilog="Start with: tune run, or tune run FILE",
    )
    parser.add_argument("--version", action="version", version=f"tune {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    for name, (description, _) in COMMANDS.items():
        subparsers.add_parser(name, help=description)
    return parser


def get_given_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the options of a run that are on the command line."""
    return {key: value for key, value in vars(args).items() if key in OPTIONS and value is not None}
