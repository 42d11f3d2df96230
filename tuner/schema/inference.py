"""Inference of each column's type from its values. A name only breaks a tie."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tuner.errors import Option, TuneError
from tuner.formatting import format_quoted_list, quote_text
from tuner.schema import dates, numbers
from tuner.schema.cells import factorize_levels, normalize_category, sample_texts, split_words
from tuner.schema.columns import Column, Schema
from tuner.schema.leaks import LEAK_REASONS, LeakDetector
from tuner.schema.parsing import find_day_month_pairs, parse_table, resolve_conventions
from tuner.schema.table import Table, concat_tables

_MAX_CELL_NOTES = 8
_COMMENT_WORDS = {"note", "notes", "comment", "comments", "remark", "remarks"}
_ID_WORDS = {"id", "uuid", "guid", "uid"}
_CODE_WORDS = _ID_WORDS | {"zip", "zipcode", "postcode", "code"}
# "Unnamed: 0" is pandas' name for a saved index, and "column 1" is an unnamed first column.
_INDEX_NAME = re.compile(r"index|idx|row|rowid|no|nr|key|unnamed 0( \d+)?|column 1")
_VERSION = re.compile(r"\d\.\d\d?\.\d\d?")
_LAST_INTEGER = re.compile(r"[0-9]+(?=\D*$)")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


def infer_schema(
    tables: Sequence[Table],
    label: str | None,
    detector: LeakDetector,
    excluded: Mapping[str, str],
    overrides: Mapping[str, str],
) -> tuple[Schema, Table, dict[str, str], list[str]]:
    """Return the schema of aligned `tables`, their parsed rows, each column's reason, and notes.

    `excluded` maps columns to the reason to ignore them, and `overrides` to their type.
    """
    raw, reasons, notes = concat_tables(tables), dict(excluded), list[tuple[str, str]]()
    columns = [
        _infer_value_type(cells, raw, overrides.get(cells.name), notes)
        for cells in raw.cells
        if cells.name != label and cells.name not in excluded
    ]
    parsed, features = list[Table](), []
    for table in tables:
        resolved, ambiguity_notes = resolve_conventions(columns, [table])
        parsed_table, cell_notes = parse_table(resolved, table)
        columns = columns if parsed else resolved
        parsed.append(parsed_table)
        notes += [*ambiguity_notes.items(), *cell_notes.items()]
    values = concat_tables(parsed).cells
    for column in columns:
        name, column_type, reason = column.name, column.type, "given to --column-type"
        if name not in overrides or (column.is_numeric and values[name].is_nan().all()):
            column_type, reason = _classify_column(column, raw, values[name], detector)
        reasons[name] = reason
        if column_type != "ignored":
            features.append(column if column_type == column.type else Column(name, column_type))
    if not features:
        listing = "; ".join(f"{quote_text(name)}: {reasons[name]}" for name in list(reasons)[:5])
        raise TuneError(
            t"{raw.name} has no column to learn from ({listing or 'only the label'})."
            t" Check its separators, or keep a column with {Option('column_type')}."
        )
    floats = {column.name: values[column.name] for column in features if column.is_numeric}
    kept = [note for name, note in notes if name in floats]
    if len(kept) > _MAX_CELL_NOTES:
        kept[_MAX_CELL_NOTES:] = [f"{len(kept) - _MAX_CELL_NOTES:,} more columns have such cells."]
    if leaks := format_quoted_list(name for name in reasons if reasons[name] in LEAK_REASONS):
        kept.append(f"Left out for leaking the label: {leaks}. --column-type keeps a column.")
    schema = Schema(tuple(features), tuple(raw.cells.columns), label, raw.has_header)
    return schema, replace(raw, cells=raw.cells.with_columns(floats.values())), reasons, kept


def is_comment_name(name: str) -> bool:
    return not _COMMENT_WORDS.isdisjoint(split_words(name))


def _infer_value_type(
    cells: pl.Series, table: Table, override: str | None, notes: list[tuple[str, str]]
) -> Column:
    """Return a number or date column if most of a sample parses as such, else a category."""
    name, texts, unit = cells.name, [], ""
    if override in ("category", "text"):
        return Column(name, override)
    if (values := numbers.cast_sample(cells)) is None:
        texts = sample_texts(cells)
        unit = numbers.infer_unit(texts) if len(set(texts)) > 8 or override else ""
        values = np.array([numbers.parse_number(text, unit=unit) for text in texts])
    valid = values[np.isfinite(values)]
    invalid = [text for text, value in zip(texts, values, strict=False) if not np.isfinite(value)]
    has_few_invalid = len(invalid) <= max(1, len(texts) / 20) and len(valid) >= 3
    # Codes such as "refused" or "<5" among many distinct measurements.
    has_codes = len(valid) > 0.6 * len(values) and len({*invalid}) <= 5 and len({*valid}) > 20
    if override == "number" or (not override and (not invalid or has_few_invalid or has_codes)):
        if override or not _is_serial_date(name, valid, notes):
            if len(currencies := numbers.find_currencies(texts)) > 1:
                note = f"Column {quote_text(name)} mixes {format_quoted_list(currencies)}."
                notes.append((name, f"{note} The currency is not kept: give it its own column."))
            is_boolean = bool(len(valid)) and np.isin(valid, (0, 1)).all()
            return Column(name, "number", "boolean" if is_boolean else "", unit)
        override = "date"
    if not override:
        is_version = sum(bool(_VERSION.fullmatch(text)) for text in texts) >= 0.95 * len(texts)
        if is_version or sum(map(dates.is_date, texts)) < 0.8 * len(texts):
            return Column(name, "category")
    is_duration = bool(texts) and sum(map(dates.is_duration, texts)) >= 0.8 * len(texts)
    offsets = [offset for offset in map(dates.parse_utc_offset, texts) if offset is not None]
    offset = int(np.median(offsets)) if offsets else None
    day_first = table.decimal_mark == "," if find_day_month_pairs(cells) else None
    return Column(name, "date", "duration" * is_duration, day_first=day_first, utc_offset=offset)


def _is_serial_date(name: str, values: np.ndarray, notes: list[tuple[str, str]]) -> bool:
    """Whether numbers may be a spreadsheet's days from 1941 to 2039, and `name` agrees."""
    if not len(values) or not 15_000 < values.min() <= values.max() < 51_136:
        return False
    if re.search(r"(?<!\bto )\bdate\b|^day$|^datum$", " ".join(split_words(name))):
        return True
    if 40_000 < values.min() < values.max() < 48_000:
        note = f"Column {quote_text(name)} is read as numbers. If they are a spreadsheet's dates,"
        notes.append((name, f"{note} give --column-type {quote_text(name + '=date')}."))
    return False


def _classify_column(
    column: Column, table: Table, parsed: pl.Series, detector: LeakDetector
) -> tuple[str, str]:
    """Return the column's type, which may be "ignored", and the reason."""
    cells = table.cells[column.name]
    present = parsed.drop_nans().to_numpy() if column.is_numeric else np.empty(0)
    if len(present) and present.min() < present.max():
        if leak := detector.describe_leak(parsed, parsed.to_numpy()[detector.rows]):
            return "ignored", leak
        if column.type == "date":
            return "date", "times or durations" if column.subtype else "dates"
        is_named = table.has_header or not column.name.startswith("column ")
        return _classify_numbers(present, split_words(column.name) if is_named else [])
    distinct, codes = factorize_levels(cells[detector.rows], normalize_category)
    levels = np.array(distinct, object)[codes]
    if len(distinct) - ("" in distinct) <= 1:
        all_levels = set(factorize_levels(cells, normalize_category).distinct) - {""}
        # One value beside many blanks is a boolean flag.
        if not all_levels or (len(all_levels) == 1 and (levels != "").mean() >= 0.9):
            return "ignored", "constant" if all_levels else "empty"
    if leak := detector.describe_leak(cells, np.where(levels == "", np.nan, codes)):
        return "ignored", leak
    return _classify_strings(cells, levels[levels != ""].tolist(), (levels != "").mean())


def _classify_numbers(values: np.ndarray, words: list[str]) -> tuple[str, str]:
    sample = values[:: len(values) // 3000 + 1]
    if (sample % 1 != 0).any() or np.abs(values).max() > 1e30:
        return "number", "real numbers"
    distinct_count, last_word = len(np.unique(sample)), "".join(words[-1:])
    if distinct_count > min(31, 0.9 * len(sample)) and _is_row_counter(values):
        return "ignored", "row number"
    # Mostly distinct integers may be measurements or keys, and repeated ones counts or codes.
    if distinct_count > max(len(sample) / 3, 6) and _INDEX_NAME.fullmatch(" ".join(words)):
        return "ignored", "row number"
    if distinct_count > len(sample) / 2 and last_word in _ID_WORDS:
        return "ignored", "identifier"
    has_fixed_width = len(f"{sample.min():.0f}") == len(f"{sample.max():.0f}") > 3
    may_be_codes = 2 < distinct_count <= min(100, len(sample) / 2) or has_fixed_width
    if may_be_codes and last_word in _CODE_WORDS and "of" not in words:
        return "category", "integers that are named as codes"
    return "number", "integers"


def _is_row_counter(values: np.ndarray) -> bool:
    """Whether integers count rows, possibly with gaps or restarts, or shuffled."""
    if len(steps := np.diff(values)) < 3:
        return False
    # A constant step of any size counts rows too, except between Unix timestamps.
    has_constant_step = len(values) >= 20 and (steps == steps[0]).all() and values[0] < 1e9
    if has_constant_step or max((steps == 1).mean(), (steps == -1).mean()) >= 0.9:
        return True
    gaps = np.diff(np.sort(values))
    # Measurements this dense would have duplicates.
    is_dense = np.median(gaps) <= min(10, len(values) ** 0.5 / 5) or gaps.max() == 1
    return bool(is_dense and (gaps == 0).mean() <= 0.02 and len(values) >= 12)


def _classify_strings(cells: pl.Series, texts: list[str], fill_rate: float) -> tuple[str, str]:
    """`texts` are the normalized cells of a sample, without the missing ones."""
    levels, words = set(texts), split_words(cells.name) or [""]
    ratio = len(levels) / max(len(texts), 1)
    word_count = np.mean([_count_words(text) for text in texts[:: len(texts) // 500 + 1]] or 0)
    if fill_rate < 0.25 and word_count >= 1.7 and is_comment_name(cells.name):
        return "ignored", "occasional remarks"
    if ratio > 0.5 and len(levels) > 5 and word_count <= 3:
        # Short phrases are text if their words recur. "Case 17" and most names are identifiers.
        has_rare_words = len({word for text in levels for word in text.split()}) > len(texts) / 2
        is_numbered = ratio > 0.95 and len({_LAST_INTEGER.sub("", text) for text in levels}) == 1
        if is_numbered or (has_rare_words and words[-1] in _ID_WORDS | {"name"} and word_count < 3):
            return "ignored", "identifier"
    if (word_count >= 3 and len(levels) > 30) or (word_count >= 1.7 and ratio > 0.5):
        return "text", "varied phrases"
    if texts and all(map(_VERSION.fullmatch, levels)):
        return "category", "version numbers"
    # A sample of a long column can have no duplicates although the column has.
    if ratio > 0.8 and len(levels) > 10 and cells.n_unique() > 0.8 * cells.count():
        return "ignored", "identifier"
    return "category", "repeated values"


def _count_words(text: str) -> float:
    is_url = text.startswith(("http://", "https://", "www."))
    return 3 if is_url else max(len(text.split()), len(_UNSPACED_SCRIPT.findall(text)) / 2)
