"""Importing a filled-in sheet into a study, and writing the table with all its labels."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tuner.formatting import format_truncated_list, quote_text
from tuner.io.writing import write_table
from tuner.schema.cells import cast_to_text, split_words
from tuner.schema.labels import normalize_label
from tuner.study.annotation.dataset import AnnotatedDataset, erase_ignored_cells
from tuner.study.annotation.sheet import (
    get_label_column,
    is_recorded_sheet,
    merge_entries,
    read_sheet,
)
from tuner.study.inputs import read_source_cells
from tuner.study.request import build_overwrite_policy, open_request

OUTCOMES = ("new", "corrected", "unchanged", "skipped")


def import_labels(
    options: Mapping[str, Any],
    sheet_path: Path | None,
    output_path: Path | None,
    encoding: str | None,
    force: bool,
) -> dict[str, Any]:
    """Record all of the sheet or none of it. `encoding` is the sheet's."""
    with open_request(options) as request:
        study, config = request.study, request.config
        with study.lock_annotations():
            with request.explain_errors():
                before = AnnotatedDataset(config, study.load_annotations(), require_labels=False)
            entries = read_sheet(sheet_path, before.dataset, encoding) if sheet_path else []
            annotations, imported = merge_entries(before, entries, sheet_path)
            after = before
            if annotations != before.annotations:
                after = AnnotatedDataset(config, annotations, require_labels=False)
                after.validate_rows_matched(imported[after.class_indices[imported] >= 0])
            if output_path:
                policy = build_overwrite_policy("label", study, force, [sheet_path])
                with policy.guard(output_path, partial(is_recorded_sheet, after)):
                    write_table([_build_labeled_table(after)], output_path)
            if after is not before:
                study.save_annotations(annotations)
        erase_ignored_cells(study, after.dataset)
    summary = _summarize_import(study.name, before, after, imported)
    if sheet_path and not entries:
        column = quote_text(get_label_column(after.dataset))
        summary["notes"].append(f"Column {column} of {sheet_path.name} is empty.")
    return summary


def _build_labeled_table(annotated: AnnotatedDataset) -> pl.DataFrame:
    """Labels that were hidden from the study are omitted."""
    dataset = annotated.merge_labels().dataset
    cells = read_source_cells(dataset, np.arange(len(dataset)))
    name = dataset.label or get_label_column(dataset)
    labels = pl.Series(name, ["", *dataset.classes]).gather(dataset.labels + 1)
    if dataset.label:
        is_labeled_in_table = pl.Series(annotated.dataset.labels >= 0)
        labels = cast_to_text(cells[name]).zip_with(is_labeled_in_table, labels)
    return cells.with_columns(labels)


def _summarize_import(
    study_name: str, before: AnnotatedDataset, after: AnnotatedDataset, imported: np.ndarray
) -> dict[str, Any]:
    """Return the output of `tune label --json`. `imported` indexes `after.annotations`."""
    counts = dict.fromkeys(OUTCOMES, 0)
    for index in imported:
        had_label = index < len(before.annotations) and before.class_indices[index] >= 0
        is_unchanged = had_label and before.annotations[index] == after.annotations[index]
        outcome = "unchanged" if is_unchanged else "corrected" if had_label else "new"
        counts["skipped" if after.class_indices[index] < 0 else outcome] += 1
    classes, labels = after.dataset.classes, after.dataset.labels.copy()
    is_applied = (after.class_indices >= 0) & (after.row_indices >= 0)
    labels[after.row_indices[is_applied]] = after.class_indices[is_applied]
    sizes = np.bincount(labels[labels >= 0], minlength=len(classes))
    old_classes = {normalize_label(name): name for name in before.dataset.classes}
    new_classes = [name for name in classes if normalize_label(name) not in old_classes]
    notes = []
    for name in new_classes:
        class_index = classes.index(name)
        members = imported[after.class_indices[imported] == class_index]
        rows = format_truncated_list(str(after.annotations[index].row_number) for index in members)
        larger = [classes[index] for index in np.flatnonzero(sizes > sizes[class_index])]
        note = f"{quote_text(name)} (row {rows}) is a new class"
        if similar := _find_similar_class(
            name, old_classes | {normalize_label(n): n for n in larger}
        ):
            notes.append(
                f"{note}, and may be a typo for {quote_text(similar)}. "
                "If so, correct the sheet and give it to tune label again."
            )
        elif old_classes:
            notes.append(f"{note}.")
    if conflicts := after.describe_conflicts():
        notes.append(conflicts)
    totals = {"study": study_name, "labeled": int(sizes.sum()), "classes": list(classes)}
    return {**totals, **counts, "new_classes": new_classes, "notes": notes}


def _find_similar_class(name: str, classes: Mapping[str, str]) -> str | None:
    """`classes` is keyed by normalized name. Names that differ only in digits are not similar."""
    key, words = normalize_label(name), set(split_words(name))
    others = [other for other in classes if other.strip("0123456789") != key.strip("0123456789")]
    # Annotators also abbreviate a long name to a prefix, or to a subset of its words.
    longer = [other for other in others if other.startswith(key) or words < {*split_words(other)}]
    matches = get_close_matches(key, others, 1, 0.65) or longer
    return classes[matches[0]] if matches else None
