"""Text fragments that the model card, the dashboard and the report share."""

import re
from collections.abc import Mapping
from typing import Any

from tuner.formatting import escape_control_characters
from tuner.model.findings import list_findings

_MARKUP = re.compile(r"[\\`*\[\]<>|&$~#!]|(?<![^\W_])_|_(?![^\W_])")


def format_findings_markdown(summary: Mapping[str, Any]) -> str:
    expected, *others = map(escape_markdown, list_findings(summary))
    return "\n\n".join([f"**{expected}**", *others])


def format_parameter_value(value: Any) -> str:
    return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else str(value)


def escape_markdown(text: object) -> str:
    return _MARKUP.sub(r"\\\g<0>", escape_control_characters(" ".join(str(text).split())))
