"""Writing a sheet of the rows to label next."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tuner.errors import Message, Option, TuneError, render_message
from tuner.formatting import quote_text
from tuner.labeling.annotations import Annotation
from tuner.labeling.strategies import MAX_QUERIES, RANDOM, TYPICAL, UNCERTAIN
from tuner.model.predictor import Predictor
from tuner.study.annotation.dataset import (
    AnnotatedDataset,
    RowSelection,
    erase_ignored_cells,
    select_rows,
)
from tuner.study.annotation.sheet import (
    create_annotations,
    get_label_column,
    is_recorded_sheet,
    write_sheet,
)
from tuner.study.changes import is_encoder_compatible, validate_dataset_matches_study
from tuner.study.dataset import Dataset
from tuner.study.request import StudyRequest, build_overwrite_policy, open_request, resolve_request
from tuner.study.results import load_predictor

_REASON_HINTS = {
    RANDOM: "random, to keep the score fair",
    TYPICAL: "typical of many unlabeled rows",
}
_ADD_LABEL_COLUMN = t"add a label column with {Option('label', 'label')}"
_MIN_BLANK_FRACTION = 0.05  # Of a last column that is taken for the label.


def suggest_rows(
    options: Mapping[str, Any], count: int, strategy: str, output_path: Path, force: bool
) -> dict[str, Any]:
    """Return the output of `tune suggest --json`. Its round is that of the model used, if any."""
    if count < 1:
        raise TuneError(f"-n: expected at least 1, got {count}.")
    with open_request(options) as request:
        request, annotated, notes = _read_dataset(request)
        study, last_round = request.study, request.study.get_last_tuned_round()
        if last_round:
            validate_dataset_matches_study(
                last_round, annotated.dataset, request.skip_row_overlap_check
            )
        labeled = annotated.merge_labels()
        dataset = labeled.dataset
        if min(count, int((dataset.labels < 0).sum())) > MAX_QUERIES:
            raise TuneError(f"a sheet holds at most {MAX_QUERIES:,} rows. Give a smaller -n.")
        round_ = last_round if last_round and is_encoder_compatible(last_round, dataset) else None
        predictor = load_predictor(round_) if round_ else None
        selection = select_rows(labeled, predictor, count, strategy, request.config.seed)
        if not len(selection.indices):
            raise TuneError(
                f"every row of {dataset.name} is labeled, skipped, or a copy of such a row. "
                "To replay the loop on a labeled table, use tune simulate."
            )
        if len(selection.indices) < count:
            notes.append(f"Only {len(selection.indices):,} different rows are left to label.")
        unlearned = sum(dataset.class_counts.values()) - (round_.data["labeled"] if round_ else 0)
        if strategy != "random" and unlearned > 0 and len(dataset.classes) > 1:
            notes.append(
                f"Labels that no model has learned: {unlearned:,}. Picks are better after tune run."
            )
        annotations = create_annotations(dataset, selection.indices, selection.is_random)
        policy = build_overwrite_policy("suggest", study, force)
        with policy.guard(output_path, partial(is_recorded_sheet, annotated)):
            hints = _build_hints(dataset, selection, predictor)
            write_sheet(output_path, dataset, annotations, hints)
        study.database.initialize()
        erase_ignored_cells(study, dataset)
        with study.lock_annotations():
            study.save_annotations(_append_annotations(study.load_annotations(), annotations))
        study.save()
    return {
        "study": study.name,
        "round": round_.number if round_ else None,
        "rows": [item.row_number for item in annotations],
        "reasons": selection.reasons,
        "label": get_label_column(dataset),
        "classes": list(dataset.classes),
        "notes": [render_message(note, "cli") for note in notes],
    }


def _read_dataset(request: StudyRequest) -> tuple[StudyRequest, AnnotatedDataset, list[Message]]:
    """Return the request, the table and notes. A table without a label column is given one."""
    study, annotations = request.study, request.study.load_annotations()
    is_label_known = study.rounds or request.config.label is not None

    def add_label_column(*notes: Message) -> tuple[StudyRequest, AnnotatedDataset, list[Message]]:
        new = resolve_request(study.database, {**request.explicit_options, "label": "label"})
        return new, AnnotatedDataset(new.config, annotations, require_labels=False), [*notes]

    with request.explain_errors():
        try:
            annotated = AnnotatedDataset(request.config, annotations, require_labels=False)
        except TuneError as error:
            if is_label_known:
                raise
            add_label_column()  # If this raises too, the inferred label column is not the cause.
            message = t"{error} If no column holds labels yet, {_ADD_LABEL_COLUMN}."
            raise TuneError(message) from error
    dataset = annotated.dataset
    if dataset.label is None:
        return add_label_column(
            f'No column of {dataset.name} awaits labels, so the sheet adds "label".'
        )
    if is_label_known or dataset.label_reason != "the last one":
        return request, annotated, []
    column = f"the last column, {quote_text(dataset.label)}"
    is_full = (dataset.labels < 0).mean() < _MIN_BLANK_FRACTION
    if is_full and not any(item.label for item in annotations):
        return add_label_column(
            t'The sheet adds "label". If the label is {column}, give it to {Option("label")}.'
        )
    note = t"The label is taken to be {column}. If that is data, {_ADD_LABEL_COLUMN}."
    return request, annotated, [note]


def _build_hints(
    dataset: Dataset, selection: RowSelection, predictor: Predictor | None
) -> dict[str, Sequence[object]]:
    indices, reasons, probabilities = selection
    hints: dict[str, Sequence[object]] = dict.fromkeys(("guess", "confidence"), [""] * len(indices))
    explanations = [_REASON_HINTS.get(reason, "") for reason in reasons]
    if predictor and probabilities is not None:
        names = predictor.about["data"]["classes"]
        predicted = predictor.ensemble.decide_classes(probabilities)
        hints["guess"] = [names[index] for index in predicted]
        hints["confidence"] = probabilities[np.arange(len(indices)), predicted].round(2).tolist()
        for index, (*_, second, first) in enumerate(np.argsort(probabilities, axis=1)):
            if reasons[index] == UNCERTAIN:
                explanations[index] = f"uncertain: {names[first]} or {names[second]}"
    if dataset.main_row_count < len(dataset):
        # Row numbers are per file.
        file_names = (dataset.name, Path(dataset.options.unlabeled).name)
        hints["file"] = [file_names[int(index >= dataset.main_row_count)] for index in indices]
    return hints | {"why": explanations}


def _append_annotations(stored: list[Annotation], new: list[Annotation]) -> list[Annotation]:
    """A row that is suggested again replaces its unlabeled annotation."""
    new_rows = {(item.row_number, item.row_index): item.cells for item in new}
    return [
        item
        for item in stored
        if item.label or item.cells != new_rows.get((item.row_number, item.row_index))
    ] + new
