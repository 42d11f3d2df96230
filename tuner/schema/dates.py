"""Parsing of dates, times of day and durations into seconds since 1970."""

import math
import re
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from tuner.schema.cells import factorize
from tuner.schema.numbers import is_number

SECONDS_PER_DAY = 86_400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? +)?"
_SEPARATOR = r"(?:[-/年月]|\. ?)"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>[12][0-9]{3}|[0-9]{2})"
_FULL_YEAR = r"(?P<year>[12][0-9]{3})"
_FRACTION = r"(?:[.,](?P<fraction>[0-9]+))?"
_TIME = (
    r"(?P<hour>[01]?[0-9]|2[0-4])[:.](?P<minute>[0-5][0-9])(?:[:.](?P<second>[0-6][0-9]))?"
    rf"{_FRACTION} ?(?P<meridiem>[ap]m)? ?"
    r"(?:z|[a-z]{3,4})? ?(?:[+-][0-9]{1,2}(?::?[0-9]{2})?)?"
)
_OPTIONAL_TIME = f"(?:(?:[t_:-]|,? +){_TIME})?"
_DAY_MONTH = rf"(?P<first>[0-3]?[0-9]){_SEPARATOR}(?P<other>[0-3]?[0-9]){_SEPARATOR}{_YEAR}"
_PATTERNS = [
    re.compile(f"^{pattern}$")
    for pattern in (
        rf"{_FULL_YEAR}{_SEPARATOR}(?P<month>[01]?[0-9]){_SEPARATOR}{_DAY}[.日]?{_OPTIONAL_TIME}",
        _DAY_MONTH + _OPTIONAL_TIME,
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_MONTH}[-/, ]*{_YEAR}{_OPTIONAL_TIME}",
        rf"{_WEEKDAY}{_MONTH} +{_DAY} {_TIME}(?: {_FULL_YEAR})?",
        rf"{_WEEKDAY}{_MONTH}[-/ ]+{_DAY}[-/, ]+{_YEAR}{_OPTIONAL_TIME}",
        rf"{_FULL_YEAR}[-/](?P<month>0[1-9]|1[0-2])",
        rf"{_MONTH}[-/ ]{_FULL_YEAR}",
        _TIME.replace("[:.]", ":"),
        r"(?:(?P<days>-?[0-9]{1,5}) days?,? \+?)?(?P<hour>[0-9]{1,5}):(?P<minute>[0-5][0-9])"
        rf"(?::(?P<second>[0-5][0-9]))?{_FRACTION}",
        r"(?P<sign>-)?p(?:(?P<days>[0-9]{1,6})d)?(?:t(?:(?P<hour>[0-9]{1,7})h)?"
        rf"(?:(?P<minute>[0-9]{{1,9}})m)?(?:(?P<second>[0-9]{{1,10}}){_FRACTION}s)?)?",
    )
]
_CLOCK_GROUPS = ("days", "hour", "minute", "second")
_ISO_ZONE = r"(Z|[+-]\d\d:?\d\d)"
_ISO = re.compile(rf"\d{{4}}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d(?:\.\d+)?{_ISO_ZONE}?)?")
_UTC_OFFSET = re.compile(
    r"(?i):\d\d(?:[.,]\d+)? ?(?:[ap]m)? ?(?:z|utc|gmt|(?:utc|gmt)? ?([+-])(\d\d?):?(\d\d)?)\s*$"
)


def is_date(text: str) -> bool:
    text = text.strip().lower()
    return text not in ("p", "pt") and any(pattern.match(text) for pattern in _PATTERNS)


def is_duration(text: str) -> bool:
    """Whether `text` is a duration or a time of day."""
    return any(pattern.match(text.strip().lower()) for pattern in _PATTERNS[-3:])


def is_number_or_date(text: str) -> bool:
    return is_number(text) or is_date(text)


def parse_timestamp(
    text: str, day_first: bool | None, utc_offset: int | None, epoch_serial_day: int | None
) -> float:
    """Return seconds, or NaN if `text` is not a date or a time.

    With `utc_offset`, the default for a `text` without one, the result is in UTC; otherwise the
    clock is taken as written. With `epoch_serial_day`, a number is a spreadsheet's day number.
    """
    text, offset = text.strip().lower(), 0
    if utc_offset is not None:
        offset = utc_offset if (given := parse_utc_offset(text)) is None else given
    for pattern in _PATTERNS:
        match = pattern.match(text)
        if match and (day_first is not None or "first" not in pattern.groupindex):
            with suppress(ValueError):
                return _convert_groups(match.groupdict(), day_first) - offset
    with suppress(ValueError):
        if epoch_serial_day and 15_000 < (days := float(text.replace(",", "."))) < 80_000:
            return round((days - epoch_serial_day) * SECONDS_PER_DAY) - offset
    return math.nan


def parse_timestamp_column(
    cells: pl.Series,
    day_first: bool | None = None,
    utc_offset: int | None = None,
    epoch_serial_day: int | None = None,
) -> np.ndarray:
    """Return `parse_timestamp` of each cell, as float64."""
    seconds = _cast_iso(cells := cells.cast(pl.String), utc_offset)
    if len(indices := np.flatnonzero(np.isnan(seconds))):
        texts, codes = factorize(cells[indices])
        parsed = [parse_timestamp(text, day_first, utc_offset, epoch_serial_day) for text in texts]
        seconds[indices] = np.array(parsed)[codes]
    return seconds


def parse_utc_offset(text: str) -> int | None:
    """Return the UTC offset that ends `text`, in seconds."""
    if not (match := _UTC_OFFSET.search(text)):
        return None
    sign, hours, minutes = match.groups("0")
    return int(f"{sign}60") * (60 * int(hours) + int(minutes))


def _cast_iso(texts: pl.Series, utc_offset: int | None) -> np.ndarray:
    """Convert the cells that have the first cell's ISO 8601 format, in one vectorized call."""
    if not (match := _ISO.fullmatch(str(texts.first(ignore_nulls=True)))):
        return np.full(len(texts), np.nan)
    separator, zone = match.groups()
    if zone and utc_offset is None:
        texts, zone = texts.str.replace(f"{_ISO_ZONE}$", ""), None
    iso_format = "%Y-%m-%d" + f"{separator}%H:%M:%S%.f" * bool(separator) + "%#z" * bool(zone)
    timestamps = texts.str.to_datetime(iso_format, strict=False, time_unit="ms", cache=False)
    seconds = np.floor(timestamps.to_physical().to_numpy() / 1000)
    # Polars parses 05-03-24 as a date in the year 5.
    return np.where(np.abs(seconds) < 3e10, seconds, np.nan) - (0 if zone else utc_offset or 0)


def _convert_groups(groups: dict[str, Any], day_first: bool | None) -> float:
    """Raise ValueError if the month has no such day."""
    days, hour, minute, second = [int(groups.get(name) or 0) for name in _CLOCK_GROUPS]
    if meridiem := groups.get("meridiem"):
        hour = hour % 12 + 12 * (meridiem == "pm")
    seconds = days * SECONDS_PER_DAY + hour * 3600 + minute * 60 + second
    if "year" not in groups:
        return (seconds + float(f"0.{groups['fraction'] or 0}")) * (-1 if groups.get("sign") else 1)
    day, month = groups.get("day") or groups.get("first", 1), groups.get("month") or groups["other"]
    if "first" in groups and not day_first:
        day, month = month, day
    year = int(groups["year"] or 1970)
    year += (year < 100) * 1900 + (year < 69) * 100
    month = int(month) if month.isdigit() else _MONTHS.index(month) + 1
    return (date(year, month, int(day)) - date(1970, 1, 1)).days * SECONDS_PER_DAY + seconds
