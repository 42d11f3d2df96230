"""Assembly of a study's dataset from its main, unlabeled and test tables."""

import difflib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tuner.config import DEFAULT_READ_OPTIONS, ReadOptions
from tuner.errors import Option, TuneError
from tuner.formatting import format_count, format_quoted_list, quote_text
from tuner.io import frames
from tuner.io.reading import read_batches, read_table
from tuner.schema import leaks, matching
from tuner.schema.cells import (
    factorize,
    is_empty_column,
    make_unique_names,
    normalize_name,
    normalize_value,
)
from tuner.schema.columns import Column, Schema
from tuner.schema.inference import infer_schema
from tuner.schema.label_column import select_label_column
from tuner.schema.labels import UNLABELED, LabelEncoder, fit_label_encoder
from tuner.schema.numbers import is_number, parse_number
from tuner.schema.parsing import parse_table, resolve_conventions
from tuner.schema.table import Table, concat_tables
from tuner.study.dataset import Dataset, encode_groups


def read_dataset(
    source: Any,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    y: Any = None,
    *,
    require_labels: bool = True,
    annotations: Sequence[str] | None = None,
) -> Dataset:
    """Read `source`, with labels `y` if given, and the further tables that `options` name.

    `annotations` are the labels from labeling sheets, or None if sheets are not in use. They add
    classes, and allow `options.label` to name a column that does not exist yet.
    """
    options = _shift_column_numbers(source, options)
    if y is not None:
        if isinstance(source, str | os.PathLike):
            raise TuneError("a file carries its own labels. Name their column instead of giving y.")
        source = frames.LabeledData(source, y)
    main = read_table(source, options)
    unlabeled, test = (
        None if other is None else read_table(other, options, main.cells.columns)
        for other in (options.unlabeled, options.test)
    )
    has_separate_labels = frames.as_labeled_data(source) is not None
    has_sheets = annotations is not None
    if has_sheets and _is_new_column_name(main, str(options.label or 1)):
        (name,) = make_unique_names([str(options.label)], 1)
        main = replace(main, cells=main.cells.with_columns(pl.lit(None, pl.String).alias(name)))
    by_option, overrides = _resolve_column_options(main, options)
    roles = {name: option for option, names in by_option.items() for name in names}
    label, label_reason = (
        (main.cells.columns[-1], "given apart")
        if has_separate_labels and options.label is None
        else select_label_column(main, unlabeled, roles, options, require_labels, has_sheets)
    )
    aligned, absent = _align_tables(main, unlabeled, label, {*roles, *overrides})
    nulls = (pl.repeat(None, len(table), dtype=pl.String, eager=True) for table in aligned)
    label_cells = [table.cells[label] for table in aligned] if label else list(nulls)
    location = f"column {quote_text(label)} of {main.name}"
    encoder = fit_label_encoder(label_cells[0], location, options, annotations or ())
    if require_labels:
        _validate_class_count(encoder.names, location)
    known = np.concatenate([encoder.encode(cells) for cells in label_cells])
    given = np.where(np.arange(len(known)) < len(main), known, UNLABELED)
    labels = _hide_labels(given, options.hide_labels or 0, options.seed)

    predictions = leaks.find_prediction_columns(main.cells, encoder) - overrides.keys()
    excluded = dict.fromkeys(predictions, "an earlier prediction")
    excluded |= dict.fromkeys(absent, f"absent from {aligned[-1].name}")
    excluded |= {name: f"given to {Option(role).render('cli')}" for name, role in roles.items()}
    # The caller chose the columns of an array, so none is taken for a copy of `y`.
    is_array = has_separate_labels and not main.has_header
    detector = leaks.LeakDetector(given, label, () if is_array else encoder.names)
    schema, table, reasons, notes = infer_schema(aligned, label, detector, excluded, overrides)
    test, test_labels = _prepare_test(test, schema, encoder, require_labels)

    notes = [*table.notes, *(test.notes if test else ()), *encoder.notes, *notes]
    if listing := format_quoted_list(name for name in absent if name not in roles):
        notes.append(f"The model leaves out what {aligned[-1].name} lacks: {listing}.")
    if options.hide_labels:
        counts = f"{(labels != given).sum():,} of the {(given != UNLABELED).sum():,} labels"
        notes.append(f"--hide-labels {options.hide_labels:g} hides {counts}.")
    if require_labels and (labels != UNLABELED).all():
        notes.append(
            "Every row has a label, so this tunes labeled-only training. To see what unlabeled"
            " rows would add, try --hide-labels 0.9."
        )
    return Dataset(
        schema=schema,
        table=replace(table, cells=table.cells.drop(label) if label else table.cells),
        main_row_count=len(main),
        type_reasons=reasons,
        withheld=frozenset(by_option["ignore"] + by_option["column_type"]) - {*by_option["id"]},
        label_reason=label_reason,
        id_column=next(iter(by_option["id"]), None),
        classes=encoder.names,
        class_values=_get_typed_classes(encoder.names, label_cells[0].dtype),
        labels=labels,
        hidden_labels=np.where(labels == UNLABELED, known, UNLABELED),
        groups=encode_groups(table.cells[by_option["group"][0]]) if by_option["group"] else None,
        test=test,
        test_labels=test_labels,
        notes=tuple(notes),
        source=source,
        options=options,
    )


def _shift_column_numbers(data: Any, options: ReadOptions) -> ReadOptions:
    """In a pandas frame with the columns 0, 1, 2, a number is a name, counted from 0."""
    if not (hasattr(data, "iloc") and data.ndim == 2 and list(data) == list(range(data.shape[1]))):
        return options

    def shift_number(column: Any) -> Any:
        return int(column) + 1 if str(column).isdecimal() else column

    shifted = {name: shift_number(getattr(options, name)) for name in ("label", "id", "group")}
    pairs = (text.rpartition("=") for text in options.column_type)
    shifted["column_type"] = tuple(f"{shift_number(name)}={type_}" for name, _, type_ in pairs)
    return replace(options, ignore=tuple(map(shift_number, options.ignore)), **shifted)


def _resolve_column_options(
    table: Table, options: ReadOptions
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Return the columns that each option excludes, and the type of each overridden column."""
    pairs = (text.rpartition("=") for text in options.column_type)
    types = {matching.find_column(table, name, "column_type"): type_ for name, _, type_ in pairs}
    given = {"ignore": options.ignore, "id": (options.id,), "group": (options.group,)}
    by_option = {"column_type": [name for name in types if types[name] == "ignored"]}
    for name, columns in given.items():
        by_option[name] = [matching.find_column(table, c, name) for c in columns if c is not None]
    return by_option, types


def _align_tables(
    main: Table, unlabeled: Table | None, label: str | None, unexpanded: set[str]
) -> tuple[list[Table], list[str]]:
    """Return the tables with the same columns, and the names of those that `unlabeled` lacks."""
    cells = matching.expand_vectors(main.cells, {label or "", *unexpanded})
    # A separator at the end of each line creates an unnamed empty column.
    while cells.columns[-1] == f"column {cells.width}" != label and is_empty_column(cells[:, -1]):
        cells = cells[:, :-1]
    main, names = replace(main, cells=cells), [name for name in cells.columns if name != label]
    if unlabeled is None:
        return [main], []
    others = matching.expand_vectors(unlabeled.cells, names).columns
    matches = matching.match_names(names, others if unlabeled.has_header else ())
    required = tuple(Column(name, "text") for name in (main.has_header and matches) or names)
    schema = Schema(required, tuple(cells.columns), label, main.has_header)
    absent = [name for name in names if name not in schema.feature_names]
    return [main, matching.align_columns(schema, unlabeled)], absent


def _prepare_test(
    test: Table | None, schema: Schema, encoder: LabelEncoder, require_labels: bool
) -> tuple[Table | None, np.ndarray | None]:
    if test is None or schema.label is None:
        return None, None
    test = matching.align_columns(schema, test)
    labels = encoder.encode(cells := test.cells[schema.label])
    is_unknown = labels == len(encoder.names)
    if require_labels and (is_unknown | (labels == UNLABELED)).all():
        raise TuneError(
            t"{test.name} has none of the classes {format_quoted_list(encoder.names)} in column"
            t" {quote_text(schema.label)}. {Option('test')} needs labels: use tune predict."
        )
    features, notes = resolve_conventions(schema.features, [test])
    if is_unknown.any():
        names = format_quoted_list(factorize(cells.filter(is_unknown)).distinct, 3)
        notes[schema.label] = (
            f"{test.name} has {format_count(int(is_unknown.sum()), 'row')} of classes that no"
            f" labeled row has, which the model cannot get right: {names}."
        )
    test = replace(test, notes=(*test.notes, *notes.values()))
    return parse_table(features, test)[0], labels


def _hide_labels(labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Mark a random `fraction` of each class as unlabeled, keeping at least one row of each."""
    if not 0 <= fraction < 1:
        raise TuneError(t"{Option('hide_labels')} is {fraction}. Give a fraction such as 0.9.")
    if not fraction:
        return labels
    priorities = np.random.default_rng(seed).random(len(labels))
    visible = np.full_like(labels, UNLABELED)
    for label in np.unique(labels[labels != UNLABELED]):
        rows = np.flatnonzero(labels == label)
        visible_count = max(1, round((1 - fraction) * len(rows)))
        visible[rows[np.argsort(priorities[rows])[:visible_count]]] = label
    return visible


def _is_new_column_name(table: Table, name: str) -> bool:
    """Whether `name` is not a column number, and is not similar to any column's name."""
    keys = [normalize_name(column) for column in table.cells.columns]
    is_similar = difflib.get_close_matches(normalize_name(name), keys, 1, 0.8)
    return not (name.strip().isdecimal() or is_similar)


def read_source_cells(dataset: Dataset, indices: np.ndarray) -> pl.DataFrame:
    """Read the rows at `indices` again, to return their cells as typed."""
    unique, order = np.unique(indices, return_inverse=True)
    schema, parts, start = dataset.schema, [], 0
    for source in (dataset.source, dataset.options.unlabeled):
        if source is not None and start <= unique.max(initial=0):
            for batch in read_batches(source, dataset.options, schema.names if start else ()):
                part = batch.take(unique[(start <= unique) & (unique < start + len(batch))] - start)
                if start < dataset.main_row_count:
                    part = replace(part, has_header=True)
                parts.append(matching.align_columns(schema, part))
                start += len(batch)
    return concat_tables(parts).cells[order]


def _validate_class_count(classes: Sequence[str], location: str) -> None:
    if not classes:
        raise TuneError(
            t"{location} has no labels. Name the label column with {Option('label')}, or get"
            t" rows to label first from tune suggest."
        )
    if len(classes) == 1:
        raise TuneError(
            t"{location} has only one class, {quote_text(classes[0])}. Label another class,"
            t" or give {Option('rest', 'CLASS')} if most unlabeled rows are of one other class."
        )


def _get_typed_classes(classes: tuple[str, ...], dtype: pl.DataType) -> tuple[Any, ...]:
    """Return the classes as values of the label column's `dtype`."""
    if dtype == pl.Boolean and {*map(normalize_value, classes)} <= {"true", "false"}:
        return tuple(normalize_value(name) == "true" for name in classes)
    if dtype.is_numeric() and all(map(is_number, classes)):
        are_integers = all(name.lstrip("-").isdigit() for name in classes)
        return tuple(map(int if are_integers else parse_number, classes))
    return classes
