"""Errors that a user can fix, with option names rendered for the interface in use."""

from collections.abc import Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Literal

from tuner.formatting import quote_argument

type Interface = Literal["cli", "python"]
type Message = str | Template


@dataclass(frozen=True)
class Option:
    """An option in a t-string message: `--label kind` on the CLI, `label='kind'` in Python."""

    name: str
    value: object = None

    def render(self, interface: Interface) -> str:
        if interface == "python":
            return f"{self.name}={'' if self.value is None else repr(self.value)}"
        flag = "--" + self.name.replace("_", "-")
        if self.value is None or self.value is True:
            return flag
        return f"{flag} {quote_argument(str(self.value))}"


class TuneError(ValueError):
    """Invalid input. The message is one line that names the cause and the fix; commands exit 2.

    A t-string `message` may interpolate `Option`s, other t-strings and other `TuneError`s.
    """

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message

    @property
    def parameters(self) -> list[str]:
        """The names of the options that the message mentions."""
        return [part.name for part in _flatten_message(self.message) if isinstance(part, Option)]

    def rename_option(self, old: str, new: str) -> TuneError:
        """Return this error for a caller that received option `old` under the name `new`."""
        message = t""
        for part in _flatten_message(self.message):
            if isinstance(part, Option) and part.name == old:
                part = Option(new, part.value)
            message += t"{part}"
        return TuneError(message)

    def __str__(self) -> str:
        return render_message(self.message, "python")


class NoCompletedTrialError(TuneError):
    """A round has no model, because none of its trials has completed."""


def render_message(message: Message, interface: Interface) -> str:
    """In Python, a parameter that is a sentence's subject has no `=`: "trials must be"."""
    text = ""
    for part in _flatten_message(message):
        if isinstance(part, Option):
            is_subject = not text or text.endswith(". ")
            part = part.render(interface).removesuffix("=" * is_subject)
        text += part
    return text


def _flatten_message(message: Message) -> Iterator[str | Option]:
    for part in [message] if isinstance(message, str) else message:
        if isinstance(part, str):
            yield part
        elif isinstance(part.value, Option):
            yield part.value
        elif isinstance(part.value, Template):
            yield from _flatten_message(part.value)
        elif isinstance(part.value, TuneError):
            yield from _flatten_message(part.value.message)
        else:
            yield format(convert(part.value, part.conversion), part.format_spec)
