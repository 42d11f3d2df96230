"""The model card: a model's data, hyperparameters and expected score, in Markdown."""

from collections.abc import Iterable, Mapping
from typing import Any

from tuner.formatting import format_quoted_list, format_truncated_list
from tuner.report.markdown import escape_markdown, format_findings_markdown, format_parameter_value

_MAX_NAMES = 30


def render_model_card(manifest: Mapping[str, Any]) -> str:
    about, data = manifest["about"], manifest["about"]["data"]
    names_by_type: dict[str, list[str]] = {}
    for part in manifest["encoder"]["parts"]:
        names_by_type.setdefault(part["column"]["kind"], []).append(part["column"]["name"])
    classes = _join_names(manifest["classes"])
    items = [
        f"From {escape_markdown(data['name'])}: {data['rows']:,} rows, {data['labeled']:,} labeled",
        f"Classes of {escape_markdown(data['label'])}, in order: {classes}",
        *(f"{t.capitalize()} columns: {_join_names(names)}" for t, names in names_by_type.items()),
    ]
    versions = manifest["versions"] | {"model format": manifest["format_version"]}
    paragraphs = [
        f"# Model of {escape_markdown(about['study'])}, round {about['round']}",
        format_findings_markdown(about),
        "## Data",
        "\n".join(f"- {item}." for item in items),
        escape_markdown(describe_retained_data(manifest)),
        "## Settings",
        _format_members(about),
        "## Use",
        "`tune predict THIS_DIRECTORY rows.csv`, or `tuner.load(THIS_DIRECTORY).predict(rows)`.\n"
        "The expected score holds for rows like those it was tuned on.",
        "## Versions",
        ", ".join(f"{name} {version}" for name, version in versions.items()) + ".",
    ]
    return "\n\n".join(paragraphs) + "\n"


def describe_retained_data(manifest: Mapping[str, Any]) -> str:
    """Return the sentences that say what sharing the model discloses."""
    encoder = manifest["encoder"]
    plaintext, hashed = (
        [part["column"]["name"] for part in encoder["parts"] if part.get("retains") == form]
        for form in ("plaintext", "hashes")
    )
    sentences = ["The model holds file, column and class names, and column statistics."]
    if plaintext:
        sentences.append(f"It holds the values of {format_quoted_list(plaintext)} in plain text.")
    if hashed:
        sentences.append(
            f"It holds hashes of the values or terms of {format_quoted_list(hashed)}, "
            "against which a guess can be checked."
        )
    if (min_row_count := encoder["min_row_count"]) > 1 and (plaintext or hashed):
        sentences.append(f"Those in fewer than {min_row_count} rows are left out.")
    elif hashed:
        sentences.append("Rare ones are included; a new study leaves them out.")
    return " ".join(sentences)


def _format_members(about: Mapping[str, Any]) -> str:
    settings = about["settings"]
    names = list(dict.fromkeys(name for params in settings.values() for name in params))
    rows = [[trial, *(params.get(n, "") for n in names)] for trial, params in settings.items()]
    controls = ", ".join(f"trial {number}" for number in about["controls"])
    table = [["trial", *names], ["---"] * (1 + len(names)), *rows]
    return (
        f"The model is made of {len(settings)} of the {about['trials']} trials of the "
        f"{about['method']} method.{controls and f' From labeled rows only: {controls}.'}\n\n"
        + "\n".join(f"| {' | '.join(map(format_parameter_value, row))} |" for row in table)
    )


def _join_names(names: Iterable[object]) -> str:
    return format_truncated_list(map(escape_markdown, names), _MAX_NAMES)
