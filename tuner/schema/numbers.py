"""Parsing of formatted numbers, such as 1.234,5, (12), $3, 45% and 7 kg."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import zip_longest

import numpy as np
import polars as pl

from tuner.schema.cells import factorize, is_missing, normalize_text, sample_indices

_CURRENCY = re.compile(r" ?(?:[A-Z]{0,2}[$€£¥₹₩₽]|\b(?:USD|EUR|GBP|CHF)\b) ?")
_FLOAT = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_UNAMBIGUOUS_FLOAT = re.compile(r"-?[0-9]{1,30}(?:\.(?![0-9]{3}$)[0-9]+)?")
_COMMA_FLOAT = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ ',.])(?:\d{2,3}\1)*\d{3}(?:(?!\1)[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_UNIT = re.compile(r"[+-]?\d[\d.,]*(?: \d{3}[\d.,]*)*( ?(?:[^\W\d]|°)[^\d\s]{0,11})")
_MARK = re.compile("[.,]")
_MAX_LENGTH = 80
_UNANIMOUS_VOTE_COUNT = 100


@lru_cache(4096)
def parse_number(text: str, decimal_mark: str = ".", unit: str = "") -> float:
    """Return NaN if `text` is no number. `decimal_mark` applies only if `text` is ambiguous."""
    if _UNAMBIGUOUS_FLOAT.fullmatch(text):
        return float(text)
    text = normalize_text(text).removesuffix(unit)
    if len(text) > _MAX_LENGTH:
        return math.nan
    (text, currency_count), divisor = _CURRENCY.subn("", text), 1
    # The accounting format shows zero as a dash.
    text = "0" if currency_count and text.strip() == "-" else text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if text.endswith("%"):
        text, divisor = text[:-1].rstrip(), 100
    grouped = _GROUPED.fullmatch(text)
    if grouped and not (grouped[1] == decimal_mark and _AMBIGUOUS.fullmatch(text)):
        text = text.replace(grouped[1], "")
    if _COMMA_FLOAT.fullmatch(text):
        text = text.replace(",", ".")
    return float(text) / divisor if _FLOAT.fullmatch(text) else math.nan


def parse_number_column(cells: pl.Series, decimal_mark: str = ".", unit: str = "") -> np.ndarray:
    """Return float64 values, with NaN for each cell that is not a finite number."""
    is_text, plain = cells.dtype == pl.String, cells
    if is_text and decimal_mark == ",":
        # A point may separate thousands, so it is replaced to make the cast fail.
        plain = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    floats = plain.cast(pl.Float64, strict=False)
    if is_text and floats.null_count() > cells.null_count():
        indices = (floats.is_null() & cells.is_not_null()).arg_true()
        floats = floats.scatter(indices, plain[indices].str.strip_chars().cast(float, strict=False))
        indices = indices.filter(floats[indices].is_null())
        texts, codes = factorize(cells[indices])
        parsed = np.array([parse_number(text, decimal_mark, unit) for text in texts], float)
        floats = floats.scatter(indices, parsed[codes])
    values = floats.to_numpy()
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values


def cast_sample(cells: pl.Series) -> np.ndarray | None:
    """Return a sample of `cells` as floats if all are unformatted numbers or missing, else None."""
    sample = (present := cells.drop_nulls())[sample_indices(len(present), 400)]
    floats = sample.cast(pl.Float64, strict=False)
    has_gaps = cells.dtype == pl.String and 0 < floats.null_count() < len(floats) / 2
    if has_gaps and all(map(is_missing, sample.filter(floats.is_null()).unique())):
        floats = floats.drop_nulls()
    return None if floats.has_nulls() or cells.dtype == pl.Boolean else floats.to_numpy()


def is_number(text: str) -> bool:
    return not math.isnan(parse_number(text))


def is_ambiguous_number(text: str, unit: str = "") -> bool:
    return abs(parse_number(text, ".", unit) - parse_number(text, ",", unit)) > 0


def find_currencies(texts: Iterable[str]) -> list[str]:
    return sorted({currency.strip() for text in texts for currency in _CURRENCY.findall(text)})


def infer_decimal_mark(texts: Iterable[str], unit: str = "") -> str | None:
    """Return the decimal mark of the majority of the unambiguous `texts`."""
    votes: Counter[str] = Counter()
    for text in texts:
        marks = _MARK.findall(text, 0, _MAX_LENGTH)
        if marks and parse_number(text, ".", unit) == parse_number(text, ",", unit):
            is_grouping = len(marks) > 1 and marks[0] == marks[-1]
            votes[{".": ",", ",": "."}[marks[0]] if is_grouping else marks[-1]] += 1
            if len(votes) == 1 and votes.total() == _UNANIMOUS_VOTE_COUNT:
                break
    return votes.most_common(1)[0][0] if votes else None


def infer_file_decimal_mark(rows: Sequence[Sequence[str]], separator: str | None) -> str | None:
    mark = infer_decimal_mark(cell for row in rows[:40] for cell in row[:40])
    if mark or separator == ",":
        return mark
    columns = list(zip_longest(*(row[:40] for row in rows), fillvalue=""))
    with_comma = (cell for cells in columns for cell in cells if separator == ";" and "," in cell)
    is_comma = any(map(is_ambiguous_number, with_comma)) or any(map(_has_thousands_points, columns))
    return "," if is_comma else None


def _has_thousands_points(texts: Sequence[str]) -> bool:
    """Detect 1.250 beside 987: as a decimal, it would be far below the integers."""
    with_point = {text.strip() for text in texts if "." in text}
    if len(with_point) < 5 or not all(map(_AMBIGUOUS.fullmatch, with_point)):
        return False
    integers = [parse_number(text) for text in texts if text.strip().isdigit()]
    return (
        any(text.endswith("0") for text in with_point)
        and 0 < max(integers, default=0) < 1000
        and bool(np.median(integers) > 10 * np.median([*map(parse_number, with_point)]))
    )


def infer_unit(texts: list[str]) -> str:
    """Return the unit suffix of at least 90% of `texts`, or ""."""
    matches = (_UNIT.fullmatch(normalize_text(text)) for text in texts)
    units = Counter(match[1].strip() for match in matches if match)
    return next((unit for unit, count in units.most_common(1) if count >= 0.9 * len(texts)), "")
