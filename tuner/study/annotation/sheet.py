"""Writing and reading the labeling sheet, and merging its entries into the annotations."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tuner.config import ReadOptions
from tuner.errors import Option, TuneError
from tuner.formatting import quote_argument, quote_text
from tuner.io.reading import read_table
from tuner.io.writing import write_table
from tuner.labeling.annotations import Annotation
from tuner.schema.cells import (
    cast_to_text,
    is_empty_column,
    is_missing,
    make_unique_names,
    normalize_level,
    normalize_name,
    normalize_text,
)
from tuner.schema.labels import normalize_label
from tuner.schema.numbers import parse_number
from tuner.study.annotation.dataset import AnnotatedDataset
from tuner.study.dataset import Dataset
from tuner.study.inputs import read_source_cells

_MAX_MISMATCH = 0.5  # Of the cells of a row that was suggested. Other rows must match fully.
_ROW_COLUMN = "row"
_HINT_COLUMNS = ("guess", "confidence", "file", "why")


class SheetEntry(NamedTuple):
    """A labeled line of a sheet. `cells` has those of the table's columns that the sheet has."""

    row_number: int
    cells: dict[str, str]
    label: str


def create_annotations(
    dataset: Dataset, row_indices: np.ndarray, is_random: Sequence[bool]
) -> list[Annotation]:
    """Return an unlabeled annotation for each row, with the cells as its file spells them."""
    cells = read_source_cells(dataset, row_indices)
    texts = pl.DataFrame([cast_to_text(cells[name]).fill_null("") for name in dataset.column_types])
    withheld = dict.fromkeys(dataset.withheld)
    return [
        Annotation(int(dataset.row_numbers[index]), int(index), row | withheld, bool(flag))
        for index, row, flag in zip(row_indices, texts.to_dicts(), is_random, strict=True)
    ]


def get_label_column(dataset: Dataset) -> str:
    return _build_header(dataset)[1]


def _build_header(dataset: Dataset, hint_columns: Sequence[str] = ()) -> list[str]:
    """Return unique names for the row number, the label, the table's columns and the hints."""
    label = dataset.label if dataset.label and dataset.schema.has_header else "label"
    names = [_ROW_COLUMN, label, *dataset.column_types, *hint_columns]
    return make_unique_names(names, len(names))


def write_sheet(
    path: Path,
    dataset: Dataset,
    annotations: Sequence[Annotation],
    hints: Mapping[str, Sequence[object]],
) -> None:
    _, label_column, *names = _build_header(dataset, list(hints))
    cells = pl.DataFrame([item.cells for item in annotations])
    columns = [None if column.name in dataset.withheld else column for column in cells]
    named = zip(names, [*columns, *hints.values()], strict=True)
    sheet = {
        _ROW_COLUMN: [item.row_number for item in annotations],
        **{name: values for name, values in named if values is not None},
        label_column: [""] * len(annotations),
    }
    write_table([pl.DataFrame(sheet)], path)


def _has_added_content(path: Path, dataset: Dataset) -> bool:
    """Return whether a sheet has gained a non-empty column, a title or a worksheet."""
    names = _build_header(dataset, _HINT_COLUMNS)
    table, expected = read_table(path, expected_names=names), set(map(normalize_name, names))
    added = (column for column in table.cells if normalize_name(column.name) not in expected)
    return bool(table.notes) or not all(map(is_empty_column, added))


def read_sheet(path: Path, dataset: Dataset, encoding: str | None = None) -> list[SheetEntry]:
    """Return the labeled lines. A sheet is written as UTF-8, whatever the table's encoding."""
    _, label_column, *sheet_names = _build_header(dataset)
    expected_names = [_ROW_COLUMN, label_column, *dataset.column_types]
    table = read_table(path, ReadOptions(encoding=encoding), expected_names)
    names = {normalize_name(name): name for name in reversed(table.cells.columns)}

    def get_column(name: str) -> list[str] | None:
        actual = name if name in table.cells else names.get(normalize_name(name))
        return cast_to_text(table.cells[actual]).fill_null("").to_list() if actual else None

    row_texts, labels = get_column(_ROW_COLUMN), get_column(label_column)
    if row_texts is None or labels is None:
        raise TuneError(
            f"{path.name} has no column {quote_text(label_column if row_texts else _ROW_COLUMN)}. "
            "Give a sheet that tune suggest wrote for this study, with its header."
        )
    columns = dict(zip(dataset.column_types, map(get_column, sheet_names), strict=True))
    entries = []
    for index, label in enumerate(map(normalize_text, labels)):
        if not label:
            continue
        if not (row_number := parse_number(row_texts[index])).is_integer():
            raise TuneError(
                f"line {table.row_numbers[index]} of {path.name}: expected a row number in column "
                f'"{_ROW_COLUMN}", got {quote_text(row_texts[index])}. Restore the number.'
            )
        cells = {name: texts[index] for name, texts in columns.items() if texts}
        entries.append(SheetEntry(int(row_number), cells, label))
    return entries


def _compute_mismatch(dataset: Dataset, entry: SheetEntry, annotation: Annotation) -> float:
    """Return the fraction of differing cells. Dates are skipped: spreadsheets reformat them."""
    column_types = dataset.column_types
    matches = [
        _is_same_value(text, original)
        for name, text in entry.cells.items()
        if (original := annotation.cells.get(name)) is not None and column_types[name] != "date"
    ]
    return matches.count(False) / max(1, len(matches))


def _is_same_value(text: str, original: str) -> bool:
    if text == original or normalize_level(text) == normalize_level(original):
        return True
    for decimal_mark in ".,":
        rounded, value = parse_number(text, decimal_mark), parse_number(original, decimal_mark)
        # A narrow column shows 0.123456 as 0.12, and a long number as 1.23E+15.
        if any(rounded == float(f"{value:.{n}{style}}") for n in range(2, 16) for style in "fe"):
            return True
    return False


def is_recorded_sheet(annotated: AnnotatedDataset, path: Path) -> bool:
    """Return whether `path` is a sheet that holds nothing but labels that the study has."""
    try:
        entries = read_sheet(path, annotated.dataset)
        is_recorded = merge_entries(annotated, entries, path)[0] == annotated.annotations
    except TuneError:
        return False
    if not is_recorded:
        raise TuneError(
            t"{path} holds answers that are not recorded. Record them with tune label "
            t"{quote_argument(str(path))}, give {Option('out')} another name, or "
            t"{Option('force', True)} to discard them."
        )
    return bool(entries) and not _has_added_content(path, annotated.dataset)


def merge_entries(
    annotated: AnnotatedDataset, entries: Sequence[SheetEntry], sheet_path: Path | None
) -> tuple[list[Annotation], np.ndarray]:
    """Return the updated annotations, and the index of one for each row that `entries` label.

    An entry may also name a row that was never suggested, by its current row number.
    """
    dataset, stored_count = annotated.dataset, len(annotated.annotations)
    candidates, row_indices = list(annotated.annotations), annotated.row_indices.tolist()
    known = {(item.row_number, row) for item, row in zip(candidates, row_indices, strict=True)}
    named = np.flatnonzero(np.isin(dataset.row_numbers, [entry.row_number for entry in entries]))
    if new_rows := [int(row) for row in named if (dataset.row_numbers[row], row) not in known]:
        # The annotator selected such a row on purpose, unless the table already labels it.
        is_random = (dataset.labels[new_rows] >= 0).tolist()
        candidates += create_annotations(dataset, np.array(new_rows), is_random)
        row_indices += new_rows
    # Annotations of one row share a key. An annotation that matches no row has its own.
    keys = [row if row >= 0 else -1 - index for index, row in enumerate(row_indices)]
    labels: dict[int, str] = {}
    for entry in entries:
        matches = {keys[index] for index in _match_entry(entry, candidates, annotated)}
        if not matches:
            raise TuneError(
                t"row {entry.row_number} in {sheet_path} does not match that row of "
                t"{dataset.name}. Check {Option('study')}, and that whole rows were sorted; or "
                t"keep only the row and label columns."
            )
        if len(matches) > 1:
            raise TuneError(
                f"row {entry.row_number} in {sheet_path} matches more than one row of the study. "
                "Give the sheet with the row's cells, as tune suggest wrote it."
            )
        first_label = labels.setdefault(matches.pop(), entry.label)
        if normalize_label(first_label) != normalize_label(entry.label):
            raise TuneError(
                f"{sheet_path} gives row {entry.row_number} two labels, {quote_text(first_label)} "
                f"and {quote_text(entry.label)}. Keep one."
            )
    merged: list[Annotation] = []
    merged_indices: dict[int, int] = {}
    for index, (item, key) in enumerate(zip(candidates, keys, strict=True)):
        if key in labels:
            merged_indices.setdefault(key, len(merged))
            if normalize_label(labels[key]) != normalize_label(item.label or ""):
                item = item._replace(label=labels[key])
        if index < stored_count or merged_indices.get(key) == len(merged):
            merged.append(item)
    return merged, np.array([*merged_indices.values()], np.int64)


def _match_entry(
    entry: SheetEntry, candidates: Sequence[Annotation], annotated: AnnotatedDataset
) -> list[int]:
    """Return the indices of the closest `candidates` with the entry's row number.

    Stored annotations, which come first in `candidates`, take precedence over new ones.
    """
    dataset, stored = annotated.dataset, annotated.annotations
    mismatches = {
        index: mismatch
        for index, item in enumerate(candidates)
        if item.row_number == entry.row_number
        and (mismatch := _compute_mismatch(dataset, entry, item))
        <= (_MAX_MISMATCH if index < len(stored) else 0)
    }
    minimum = min(mismatches.values(), default=0)
    # If the cells match another row better, they were sorted apart from their row numbers.
    if minimum and any(_compute_mismatch(dataset, entry, item) < minimum for item in stored):
        return []
    closest = [index for index, mismatch in mismatches.items() if mismatch == minimum]
    old_labels = {normalize_label(candidates[index].label or entry.label) for index in closest}
    # A bare row number with a different label may equally mean the row that now has that number.
    if old_labels - {normalize_label(entry.label)} and not (entry.cells or is_missing(entry.label)):
        return closest
    return [index for index in closest if index < len(stored)] or closest
