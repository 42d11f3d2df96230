"""A table of cells, with the row numbers and conventions of its source."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tuner.schema.cells import cast_to_text


@dataclass(frozen=True, eq=False)
class Table:
    """`row_numbers` are as a spreadsheet shows them. Undetermined conventions are None."""

    name: str
    cells: pl.DataFrame
    row_numbers: np.ndarray
    has_header: bool = True
    decimal_mark: str | None = None
    notes: tuple[str, ...] = ()
    separator: str | None = None
    day_first: bool | None = None
    epoch_serial_day: int = 25_569  # The spreadsheet day number of 1970-01-01.

    def __len__(self) -> int:
        return len(self.row_numbers)

    def take(self, indices: np.ndarray | slice) -> Table:
        return replace(self, cells=self.cells[indices], row_numbers=self.row_numbers[indices])


def concat_tables(tables: Sequence[Table]) -> Table:
    """Concatenate the rows of tables that have the same columns, as text where types differ."""
    if len(tables) == 1:
        return tables[0]
    columns = [
        pl.concat(map(cast_to_text, parts) if len({part.dtype for part in parts}) > 1 else parts)
        for parts in zip(*(table.cells for table in tables), strict=True)
    ]
    return replace(
        tables[0],
        cells=pl.DataFrame(columns),
        row_numbers=np.concatenate([table.row_numbers for table in tables]),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
    )
