"""Output functions that several commands share."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from tuner.formatting import escape_control_characters, quote_argument


class _EscapingStream:
    """Writes control characters as visible escapes, so that no cell can control the terminal."""

    def __init__(self, raw_stream: TextIO) -> None:
        self.raw_stream = raw_stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw_stream, name)

    def write(self, text: str) -> int:
        self.raw_stream.write(escape_control_characters(text))
        return len(text)

    def writelines(self, chunks: Iterable[str]) -> None:
        """Write a table. Redirected to a file or a pipe it is data, and stays verbatim."""
        is_terminal = self.raw_stream.isatty()
        self.raw_stream.writelines(
            map(escape_control_characters, chunks) if is_terminal else chunks
        )


@contextmanager
def escape_output() -> Iterator[None]:
    """Escape control characters in everything that the block prints."""
    stdout, stderr = (cast(TextIO, _EscapingStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


def print_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def format_study_flags(args: Namespace) -> str:
    """Return the flags that select the same study in a suggested command, without a password."""
    from tuner.storage.location import parse_location  # `inspect` does not import SQLAlchemy.

    storage = args.storage and parse_location(args.storage).display_name
    flags = {"--study": args.study, "--storage": storage}
    return "".join(f" {flag} {quote_argument(value)}" for flag, value in flags.items() if value)
