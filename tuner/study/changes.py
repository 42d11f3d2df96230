"""Comparing a table and a setup with those of the study's latest round."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tuner.errors import Message, Option, TuneError
from tuner.formatting import format_quoted_list
from tuner.preprocessing.dataset import MAX_LABELED_SAMPLE_SIZE, hash_rows
from tuner.schema.labels import normalize_label
from tuner.storage.rounds import Round
from tuner.study.dataset import Dataset

_BATCH_ROWS = 20_000


def validate_dataset_matches_study(
    last_round: Round, dataset: Dataset, skip_row_overlap_check: bool
) -> None:
    """Raise unless `dataset` has half of the round's columns, and half of its rows."""
    if dataset.features_digest == last_round.setup["features"]:
        return
    columns = last_round.data["columns"]
    has_columns = 2 * len(columns.keys() & {*dataset.column_types, dataset.label}) >= len(columns)
    if not (has_columns and (skip_row_overlap_check or _has_row_overlap(last_round, dataset))):
        raise TuneError(
            t"study {last_round.study_name!r} was tuned on another table, not on this"
            t" {dataset.name}. Name a new study with {Option('study')}."
        )


def is_encoder_compatible(round_: Round, dataset: Dataset) -> bool:
    types = dataset.column_types
    return all(types.get(column.name) == column.type for column in round_.encoder.schema.features)


def _hash_encoded_rows(matrix: np.ndarray) -> list[int]:
    return hash_rows(matrix.round(3))


def _hash_dataset_rows(round_: Round, dataset: Dataset, indices: np.ndarray) -> list[int]:
    """Hash those rows of `dataset` as the encoder of `round_` encodes them."""
    encoder, hashes = round_.encoder, []
    for batch in np.split(indices, range(_BATCH_ROWS, len(indices), _BATCH_ROWS)):
        hashes += _hash_encoded_rows(encoder.transform(dataset.get_values(batch, encoder.schema)))
    return hashes


def _has_row_overlap(round_: Round, dataset: Dataset) -> bool:
    if not is_encoder_compatible(round_, dataset):
        return False
    old = set(_hash_encoded_rows(round_.dataset.matrix))
    new = set(_hash_dataset_rows(round_, dataset, np.arange(len(dataset))))
    return 2 * len(old & new) >= min(len(old), len(new))


def describe_changes(
    last_round: Round, setup: Mapping[str, Any], dataset: Dataset
) -> list[Message]:
    """Return a phrase for each key of `setup` that changed."""
    keys = [key for key in setup if setup[key] != last_round.setup[key]]
    if "method" in keys and "space" in keys:
        keys.remove("space")
    return [_describe_change(key, last_round, setup[key], dataset) for key in keys]


def _describe_change(key: str, last_round: Round, new: Any, dataset: Dataset) -> Message:
    old = last_round.setup[key]
    if key == "features":
        counts = _format_count_change(last_round.data["rows"], len(dataset), "rows")
        details = _describe_column_changes(last_round, dataset)
        return f"the data changed{counts}" + f": {details}" * bool(details)
    if key == "labels":
        labeled_count = int((dataset.labels >= 0).sum())
        counts = _format_count_change(last_round.data["labeled"], labeled_count, "labeled")
        if (label_details := _describe_label_changes(last_round, dataset)) is None:
            return "the labeled rows moved"
        return f"the labels changed{counts}" + f": {label_details}" * bool(label_details)
    if key == "space":
        names = [name for name in old | new if old.get(name) != new.get(name)]
        return f"the search range of {', '.join(names)} changed"
    words = {"None": "none", "True": "on", "False": "off"}
    return t"{Option(key)} changed from {words.get(repr(old), old)} to {words.get(repr(new), new)}"


def _format_count_change(old: int, new: int, unit: str) -> str:
    return f" ({old:,} to {new:,} {unit})" if old != new else ""


def _describe_column_changes(last_round: Round, dataset: Dataset) -> str:
    old = {name for name, type_ in last_round.data["columns"].items() if type_ != "ignored"}
    new = set(dataset.schema.feature_names)
    differences = {"with": sorted(new - old), "without": sorted(old - new)}
    return ", ".join(
        f"now {word} {format_quoted_list(names)}" for word, names in differences.items() if names
    )


def _describe_label_changes(last_round: Round, dataset: Dataset) -> str | None:
    """Count new, changed and removed labels. Return None if rows only moved, and "" if unknown."""
    rows, encoded = np.flatnonzero(dataset.labels >= 0), last_round.dataset
    is_sampled = max(len(rows), last_round.data["labeled"]) > MAX_LABELED_SAMPLE_SIZE
    if is_sampled or not is_encoder_compatible(last_round, dataset):
        return ""

    def count_pairs(hashes: list[int], labels: np.ndarray, classes: Sequence[str]) -> Counter:
        return Counter(zip(hashes, (normalize_label(classes[k]) for k in labels), strict=True))

    old_hashes = _hash_encoded_rows(encoded.matrix[encoded.labeled_indices])
    old = count_pairs(
        old_hashes, encoded.labels[encoded.labeled_indices], last_round.data["classes"]
    )
    new_hashes = _hash_dataset_rows(last_round, dataset, rows)
    new = count_pairs(new_hashes, dataset.labels[rows], dataset.classes)
    added, removed = (Counter(row for row, _ in part.elements()) for part in (new - old, old - new))
    kinds = {"new": added - removed, "changed": added & removed, "removed": removed - added}
    return ", ".join(f"{count.total():,} {kind}" for kind, count in kinds.items() if count) or None
