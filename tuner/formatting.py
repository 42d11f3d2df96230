"""Formatting of names, counts and command arguments for messages."""

import re
import shlex
import sys
from collections.abc import Iterable

_MAX_QUOTED_LENGTH = 60
# C0 and C1 control characters except tabs and line endings, and the bidirectional overrides.
_CONTROL_CHARACTERS = re.compile(r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def quote_text(value: object) -> str:
    """Return `value` in double quotes, on one line and truncated."""
    prefix = str(value)[: _MAX_QUOTED_LENGTH + 1]
    text = "".join(character if character.isprintable() else " " for character in prefix)
    return (
        f'"{text[: _MAX_QUOTED_LENGTH - 3]}..."' if len(text) > _MAX_QUOTED_LENGTH else f'"{text}"'
    )


def format_truncated_list(texts: Iterable[str], max_items: int = 8) -> str:
    """Join the first `max_items` of `texts`, and count the remainder."""
    items = list(texts)
    remainder = len(items) - max_items
    return ", ".join(items[:max_items]) + (f" and {remainder:,} more" if remainder > 0 else "")


def format_quoted_list(values: Iterable[object], max_items: int = 8) -> str:
    return format_truncated_list(map(quote_text, values), max_items)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def quote_argument(value: object) -> str:
    """Return `value` as one argument of a suggested command, for this platform's shell."""
    text = str(value)
    if sys.platform != "win32":
        return shlex.quote(text)
    if re.fullmatch(r"[\w@+:./\\-]+", text):
        return text
    # cmd.exe keeps single quotes. Backslashes are doubled only where a double quote follows.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", text).replace('"', '""') + '"'


def escape_control_characters(text: str) -> str:
    """Return `text` with each character that a terminal would act on as a visible escape."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)
