"""A study's table joined with the labels from its sheets, and selecting its rows to label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tuner.config import RunConfig
from tuner.errors import Option, TuneError
from tuner.formatting import format_count, format_truncated_list, quote_text
from tuner.labeling.annotations import Annotation, AnnotationStore
from tuner.labeling.strategies import RANDOM, select_queries
from tuner.model.predictor import Predictor
from tuner.preprocessing.dataset import EncodedDataset, sample_tuning_rows
from tuner.preprocessing.encoders import TableEncoder
from tuner.schema.labels import make_class_lookup
from tuner.study.annotation.row_matching import ID_NOT_FOUND, UNMATCHED, find_rows
from tuner.study.dataset import Dataset
from tuner.study.inputs import read_dataset
from tuner.study.overlap import drop_test_overlap


class LabeledDataset(NamedTuple):
    """`dataset.labels` includes the annotations. The masks have one item per row.

    `is_random` is false for rows that were selected on purpose, and `is_skipped` is true for rows
    that the annotator could not label.
    """

    dataset: Dataset
    is_random: np.ndarray
    is_skipped: np.ndarray


def erase_ignored_cells(store: AnnotationStore, dataset: Dataset) -> None:
    """Erase the stored cells of columns that were ignored after they were stored."""
    if dataset.withheld:
        with store.lock_annotations():
            annotations = store.load_annotations()
            if (redacted := _redact_cells(annotations, dataset)) != annotations:
                store.save_annotations(redacted)


def _redact_cells(annotations: Sequence[Annotation], dataset: Dataset) -> list[Annotation]:
    """A withheld column keeps its key, which shows that it was not the label column."""
    return [
        item._replace(cells=item.cells | dict.fromkeys(dataset.withheld & item.cells.keys()))
        for item in annotations
    ]


class AnnotatedDataset:
    """The current table, with each annotation's row index and class index (-1 for no class)."""

    def __init__(
        self,
        config: RunConfig,
        annotations: Sequence[Annotation],
        y: Any = None,
        require_labels: bool = True,
    ) -> None:
        labels = [item.label for item in annotations if item.label]
        self.dataset = dataset = read_dataset(
            config.file,
            config,
            y,
            require_labels=require_labels,
            annotations=labels if annotations or not require_labels else None,
        )
        if any(item.label and dataset.label in item.cells for item in annotations):
            raise TuneError(
                t"this study's sheets labeled another column than {quote_text(dataset.label)}. "
                t"Name that column with {Option('label')}, or start a study with {Option('study')}."
            )
        applicable = [item for item in annotations if dataset.label not in item.cells]
        self.annotations = _redact_cells(applicable, dataset)
        self.row_indices = find_rows(dataset, self.annotations)
        find_class = make_class_lookup(dataset.classes)
        self.class_indices = np.array([find_class(item.label or "") for item in applicable], int)

    def merge_labels(self) -> LabeledDataset:
        """Raise `TuneError` for a label that matches no row, or that the table contradicts."""
        dataset, has_class = self.dataset, self.class_indices >= 0
        self.validate_rows_matched(np.flatnonzero(has_class))
        if conflicts := self.describe_conflicts():
            raise TuneError(conflicts)
        labels = dataset.labels.copy()
        is_random, is_skipped = np.ones(len(dataset), bool), np.zeros(len(dataset), bool)
        for item, row, label in zip(
            self.annotations, self.row_indices, self.class_indices, strict=True
        ):
            if row >= 0:
                is_random[row], is_skipped[row] = item.is_random, bool(item.label) and label < 0
                labels[row] = label if label >= 0 else labels[row]
        notes = list(dataset.notes)
        if added_count := np.count_nonzero(labels != dataset.labels):
            notes.append(f"Labels from sheets: {added_count:,}.")
        # If no label is random, the estimate uses all of them and reports that itself.
        selected_count = int((~is_random[labels >= 0]).sum())
        if selected_count and is_random[labels >= 0].any():
            excluded = format_count(selected_count, "label")
            notes.append(f"The expected score leaves out {excluded} not picked at random.")
        if lost_count := np.count_nonzero(has_class & (self.row_indices == ID_NOT_FOUND)):
            notes.append(
                f"Labels from sheets left out, since no row has their id now: {lost_count:,}."
            )
        hidden_labels = np.where(labels < 0, dataset.hidden_labels, -1)
        dataset = replace(dataset, labels=labels, hidden_labels=hidden_labels, notes=tuple(notes))
        return LabeledDataset(drop_test_overlap(dataset), is_random, is_skipped)

    def validate_rows_matched(self, annotation_indices: np.ndarray) -> None:
        unmatched = annotation_indices[self.row_indices[annotation_indices] == UNMATCHED]
        if row_numbers := sorted({self.annotations[index].row_number for index in unmatched}):
            rows = format_truncated_list(map(str, row_numbers))
            raise TuneError(
                t"{self.dataset.name} has changed, and no row in it matches sheet row {rows}. "
                t"Restore the row, name an id column with {Option('id')}, or withdraw the label "
                t"by answering ? in a sheet."
            )

    def describe_conflicts(self) -> str:
        """Return a message on the rows that the table and a sheet label differently, or ""."""
        dataset, names = self.dataset, self.dataset.classes
        conflicts = {
            row: f"row {dataset.row_numbers[row]} ({quote_text(names[dataset.labels[row]])} in the "
            f"file, {quote_text(names[label])} in a sheet)"
            for row, label in sorted(zip(self.row_indices, self.class_indices, strict=True))
            if row >= 0 and label >= 0 and dataset.labels[row] not in (-1, label)
        }
        if not conflicts:
            return ""
        return (
            f"{dataset.name} and a sheet disagree on {format_truncated_list(conflicts.values())}. "
            "Change the file, or correct the sheet and give it to tune label again."
        )


class RowSelection(NamedTuple):
    """Row indices into the dataset, the reason for each, and their probabilities if known."""

    indices: np.ndarray
    reasons: list[str]
    probabilities: np.ndarray | None

    @property
    def is_random(self) -> list[bool]:
        return [reason == RANDOM for reason in self.reasons]


def select_rows(
    labeled: LabeledDataset, predictor: Predictor | None, count: int, strategy: str, seed: int
) -> RowSelection:
    """The result is constant until labels are added, which also resamples a long table."""
    dataset, _, is_skipped = labeled
    rng = np.random.default_rng([seed, int(((dataset.labels >= 0) | is_skipped).sum())])
    # Skipped rows are sampled as if labeled, so that their duplicates are excluded too.
    sample = sample_tuning_rows(np.where(is_skipped, 0, dataset.labels), int(rng.integers(2**32)))
    values = dataset.get_values(sample, predictor.encoder.schema if predictor else None)
    encoder = predictor.encoder if predictor else TableEncoder.fit(dataset.schema, values)
    matrix = encoder.transform(values)
    encoded = EncodedDataset(matrix, encoder.layout, dataset.labels[sample], len(dataset.classes))
    probabilities = predictor.ensemble.predict_proba(matrix) if predictor else None
    queries = select_queries(encoded, probabilities, count, strategy, rng, is_skipped[sample])
    # Shuffled, so that a half-finished sheet holds both random and selected rows.
    queries = [queries[index] for index in rng.permutation(len(queries))]
    rows, reasons = [row for row, _ in queries], [reason for _, reason in queries]
    return RowSelection(
        sample[rows], reasons, None if probabilities is None else probabilities[rows]
    )
