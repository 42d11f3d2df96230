"""The schema of a table, and the typed values of its columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

_COLUMN_KEYS = ("name", "kind", "subtype", "unit", "decimal", "day_first", "utc_offset")


class TextValues(NamedTuple):
    """A category or text column: its `distinct` spellings ("" for null), and each row's index."""

    distinct: list[str]
    codes: np.ndarray


# An array holds float64 numbers, or seconds for dates, with NaN for a missing value.
type ColumnValues = np.ndarray | TextValues


@dataclass(frozen=True)
class Column:
    """A feature column. `type` is number, category, date or text.

    `subtype` is "boolean" for numbers that are 0 or 1, and "duration" for dates without a day.
    The last three fields are the training file's conventions, which apply only where the file
    being read is ambiguous. With a `utc_offset` in seconds, dates are instants in UTC.
    """

    name: str
    type: str
    subtype: str = ""
    unit: str = ""
    decimal_mark: str = field(default=".", compare=False)
    day_first: bool | None = field(default=None, compare=False)
    utc_offset: int | None = field(default=None, compare=False)

    @property
    def is_numeric(self) -> bool:
        """Whether the cells are parsed into floats."""
        return self.type in ("number", "date")

    def to_dict(self) -> dict[str, Any]:
        return dict(zip(_COLUMN_KEYS, vars(self).values(), strict=True))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(*(stored[key] for key in _COLUMN_KEYS))


@dataclass(frozen=True)
class Schema:
    """`names` lists every column in order, including the label and the ignored columns."""

    features: tuple[Column, ...] = field(hash=False)
    names: tuple[str, ...]
    label: str | None
    has_header: bool

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.features)

    @cached_property
    def has_only_numbers(self) -> bool:
        return all(column.type == "number" for column in self.features)

    def to_dict(self) -> dict[str, Any]:
        """Return every field but `features`, which are stored with their encoders."""
        return {"names": list(self.names), "label": self.label, "header": self.has_header}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], features: Iterable[Column]) -> Self:
        return cls(tuple(features), tuple(stored["names"]), stored["label"], stored["header"])
