"""The rows that a study has put on labeling sheets, and the labels that came back."""

import zlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, Self


class Annotation(NamedTuple):
    """A snapshot of a row: its number on the sheet, its index in the table, and its raw cells.

    `cells` has every column but the label's; the cell of an ignored column is None. `is_random`
    is true for a random pick. `label` is the annotator's text, or None while there is none.
    """

    row_number: int
    row_index: int
    cells: dict[str, str | None]
    is_random: bool
    label: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            "row": self.row_number,
            "place": self.row_index,
            "cells": self.cells,
            "fair": self.is_random,
            "answer": self.label,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            stored["row"], stored["place"], stored["cells"], stored["fair"], stored["answer"]
        )


class AnnotationStore(Protocol):
    def load_annotations(self) -> list[Annotation]:
        """Return the annotations, oldest first."""

    def save_annotations(self, annotations: Sequence[Annotation]) -> None:
        """Replace all annotations atomically."""

    def lock_annotations(self) -> AbstractContextManager[None]:
        """Exclude other writers. Hold it from `load_annotations` to `save_annotations`."""


def compute_checksum(annotations: Sequence[Annotation]) -> int:
    """Return the CRC-32 of the labels, which is 0 if there are none."""
    lines = (f"{item.row_number} {item.label}\n" for item in annotations if item.label)
    return zlib.crc32("".join(lines).encode())
