"""Removal of test rows that are also labeled training rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from tuner.formatting import format_count
from tuner.schema.cells import factorize_levels, is_empty_column, normalize_category
from tuner.schema.columns import Column
from tuner.schema.table import Table
from tuner.study.dataset import Dataset


def drop_test_overlap(dataset: Dataset) -> Dataset:
    """Remove the test rows that equal a labeled row in every feature and in the id column."""
    test, labeled = dataset.test, dataset.table.take(np.flatnonzero(dataset.labels >= 0))
    if test is None or dataset.test_labels is None or not labeled:
        return dataset
    columns = list(dataset.schema.features)
    if dataset.id_column and not is_empty_column(test.cells[dataset.id_column]):
        columns.append(Column(dataset.id_column, "category"))
    kept = np.flatnonzero(~np.isin(_hash_rows(test, columns), _hash_rows(labeled, columns)))
    if len(kept) == len(test):
        return dataset
    note = (
        f"The test score leaves out {format_count(len(test) - len(kept), 'row')} of the"
        f" {len(test):,} in {test.name}, which the labeled training rows also contain."
    )
    test_labels, notes = dataset.test_labels[kept], (*dataset.notes, note)
    return replace(dataset, test=test.take(kept), test_labels=test_labels, notes=notes)


def _hash_rows(table: Table, columns: list[Column]) -> np.ndarray:
    def normalize_column(column: Column) -> pl.Series:
        if column.is_numeric:
            return table.cells[column.name] + 0.0
        levels, codes = factorize_levels(table.cells[column.name], normalize_category)
        return pl.Series(column.name, levels).gather(codes)

    return pl.DataFrame(list(map(normalize_column, columns))).hash_rows().to_numpy()
