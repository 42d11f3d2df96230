"""`tune inspect`."""

import json
from argparse import Namespace
from datetime import datetime, timedelta

import numpy as np

from tuner.cli.parser import get_given_options
from tuner.cli.terminal import print_table
from tuner.config import RunConfig, validate_options
from tuner.formatting import format_quoted_list, quote_text
from tuner.schema.cells import factorize, normalize_category
from tuner.schema.numbers import parse_number_column
from tuner.study.dataset import Dataset
from tuner.study.inputs import read_dataset
from tuner.study.overlap import drop_test_overlap

_MAX_LINES = 60


def handle_inspect(args: Namespace) -> None:
    config = RunConfig.from_options(validate_options(get_given_options(args)))
    dataset = drop_test_overlap(read_dataset(args.file, config, require_labels=False))
    labeled = sum(dataset.class_counts.values())
    if args.json:
        output = {
            "rows": len(dataset),
            "labeled": labeled,
            "label": dataset.label,
            "classes": dataset.class_counts,
            "columns": dataset.column_types,
            "ignored": dataset.ignored,
            "reasons": dataset.type_reasons,
            "notes": dataset.notes,
        }
        print(json.dumps(output))
        return
    unlabeled = len(dataset) - labeled
    print(f"{dataset.name}: {len(dataset):,} rows, {labeled:,} labeled, {unlabeled:,} unlabeled")
    if dataset.test is not None:
        print(f"{dataset.test.name}: {len(dataset.test):,} test rows")
    if dataset.label is None:
        candidates = f" It could be {dataset.label_reason}." if dataset.label_reason else ""
        print(f"No column is evidently the label.{candidates} Name it with --label.")
    else:
        print(f"Label: {quote_text(dataset.label)} ({dataset.label_reason})")
        _print_truncated_table([(name, f"{n:,}") for name, n in dataset.class_counts.items()])
    print("Columns:")
    _print_truncated_table(
        [
            (name, type_, _describe_column(dataset, name, type_) if index < _MAX_LINES else "")
            for index, (name, type_) in enumerate(dataset.column_types.items())
        ]
    )
    for note in dataset.notes:
        print(note)


def _print_truncated_table(rows: list[tuple[str, ...]]) -> None:
    print_table([(quote_text(name)[1:-1], *rest) for name, *rest in rows[:_MAX_LINES]], indent="  ")
    if len(rows) > _MAX_LINES:
        print(f"  and {len(rows) - _MAX_LINES:,} more, which --json lists")


def _describe_column(dataset: Dataset, name: str, column_type: str) -> str:
    if column_type == "ignored":
        return dataset.ignored[name]
    cells = dataset.table.cells[name]
    if column_type in ("number", "date"):
        values = parse_number_column(cells)
        format_value = _format_timestamp if column_type == "date" else "{:.10g}".format
        if any(c.name == name and c.subtype == "duration" for c in dataset.schema.features):
            format_value = _format_duration
        text = f"{format_value(np.nanmin(values))} to {format_value(np.nanmax(values))}"
        missing_count = np.isnan(values).sum()
    else:
        texts, codes = factorize(cells)
        levels = list(map(normalize_category, texts))
        spellings = {
            level: text.strip() for level, text in zip(levels, texts, strict=True) if level
        }
        examples = format_quoted_list(list(spellings.values())[: 1 if column_type == "text" else 3])
        text = f"{len(spellings):,} different: {examples}"
        missing_count = np.array([not level for level in levels])[codes].sum()
    return f"{dataset.type_reasons[name]}; {text}" + (
        f"; {missing_count:,} missing" if missing_count else ""
    )


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=seconds))


def _format_timestamp(seconds: float) -> str:
    text = str(datetime(1970, 1, 1) + timedelta(seconds=seconds))
    return text.removeprefix("1970-01-01 ").removesuffix(" 00:00:00")
