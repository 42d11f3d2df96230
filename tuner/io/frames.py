"""Conversion of arrays, data frames, dicts and lists of rows to tables."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tuner.errors import TuneError
from tuner.formatting import quote_text
from tuner.io.limits import check_column_count
from tuner.schema.cells import make_unique_names
from tuner.schema.matching import expand_vectors
from tuner.schema.table import Table

IN_MEMORY_NAME = "the data"


class LabeledData(NamedTuple):
    data: Any
    y: Any


def as_labeled_data(source: Any) -> LabeledData | None:
    """Interpret a pair as data and labels, unless it may be two rows."""
    if not isinstance(source, tuple) or len(source) != 2:
        return None
    data = source[0]
    is_rows = isinstance(data, list) and data and isinstance(data[0], list | tuple | dict)
    is_table = is_rows or isinstance(data, dict) or len(getattr(data, "shape", ())) > 1
    return LabeledData(*source) if is_table or isinstance(source, LabeledData) else None


def convert_to_table(data: Any, y: Any = None, name: str = IN_MEMORY_NAME) -> Table:
    """Convert a frame, a dict of columns or cells, a list of rows or an array, with labels `y`."""
    names, columns = _split_columns(data, name)
    has_header = names is not None
    check_column_count(name, len(columns))
    names = make_unique_names(names, len(columns))
    if y is not None:
        names = make_unique_names([*names, "label"], len(names) + 1)
        columns.append(_validate_labels(y, data))
    series = [_convert_to_series(*pair, name) for pair in zip(names, columns, strict=True)]
    if len(lengths := sorted(set(map(len, series)))) > 1:
        raise TuneError(
            f"{name} has columns or labels of {lengths[0]:,} and of {lengths[-1]:,} rows."
            " Give each row one value in each."
        )
    cells = pl.DataFrame(series)
    if any(column.dtype.is_nested() for column in series):
        cells = expand_vectors(cells, cells.select(pl.col(pl.String)).columns)
        check_column_count(name, cells.width)
        nested = (column for column in cells if column.dtype.is_nested())
        cells = cells.with_columns(_convert_objects(c.to_list()).alias(c.name) for c in nested)
    return Table(name, cells, np.arange(len(cells)) + 1 + has_header, has_header)


def _validate_labels(y: Any, data: Any) -> Any:
    if isinstance(y, str):
        raise TuneError(f"y holds the labels themselves. Name their column with label={y!r}.")
    if hasattr(y, "iloc") and hasattr(data, "iloc") and not y.index.equals(data.index):
        # A default index, as on labels built from a list, implies no alignment.
        has_default_index = y.index.tolist() == list(range(len(data)))
        if not has_default_index and y.index.isin(data.index).all():
            raise TuneError(
                "y is indexed unlike the rows. Give y.reindex(X.index) to match them by index,"
                " or y.to_numpy() to match them by position."
            )
    labels = y if hasattr(y, "to_numpy") else _convert_to_array(y)
    if sum(size > 1 for size in labels.shape) > 1:
        raise TuneError(
            f"y has shape {labels.shape}, but each row takes one label. For one-hot labels, give"
            " y.argmax(axis=1), with -1 where a row has none."
        )
    return labels if len(labels.shape) == 1 else np.asarray(labels).reshape(-1)


def extract_single_row(
    data: Any, feature_count: int
) -> tuple[tuple[str, ...] | None, list[Any]] | None:
    """Return the column names, if any, and the cells, if `data` is one row of scalars."""
    if isinstance(data, list) and len(data) == 1 and isinstance(data[0], Mapping | list | tuple):
        data = data[0]
    if isinstance(data, Mapping):
        keys, cells = list(data), list(data.values())
    elif isinstance(data, pl.DataFrame) and len(data) == 1:
        keys, cells = data.columns, list(data.row(0))
    elif hasattr(data, "iloc") and (len(data) == 1 if data.ndim == 2 else feature_count > 1):
        keys, cells = data.keys().tolist(), data.to_numpy(object, na_value=None).ravel().tolist()
    elif isinstance(data, np.ndarray) and (data.ndim == 1 or (data.ndim == 2 and len(data) == 1)):
        keys, cells = [], data.ravel().tolist()
    elif isinstance(data, list | tuple):
        keys, cells = [], list(data)
    else:
        return None
    # For a model of one feature, a flat list is a column.
    is_column = feature_count == 1 < len(cells) and not keys and getattr(data, "ndim", 1) == 1
    others = () if set(map(type, cells)) <= {float, int} else cells
    has_json_vector = keys and any(isinstance(cell, str) and cell[:1] == "[" for cell in others)
    if not cells or is_column or has_json_vector or any(map(_is_sequence, others)):
        return None
    return None if keys == list(range(len(keys))) else tuple(map(str, keys)), cells


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _convert_to_array(values: Any) -> np.ndarray:
    """Keep a list's items as objects: NumPy would turn the numbers in a mixed list into text."""
    values = values.tolist() if isinstance(values, np.ma.MaskedArray) else values
    return np.asarray(values, object if isinstance(values, list | tuple) else None)


def _split_columns(data: Any, source: str) -> tuple[list[str] | None, list[Any]]:
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return data.columns, data.get_columns()
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = {key: [row.get(key) for row in data] for key in {k: 0 for r in data for k in r}}
    if hasattr(data, "to_frame"):
        return _split_columns(data.to_frame(), source) if data.name else (None, [data])
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {field: data[field] for field in data.dtype.names}
    if hasattr(data, "toarray"):
        data = data.toarray()
    if hasattr(data, "items"):
        keys, columns = list(data.keys()), [cells for _, cells in data.items()]
        columns = columns if all(map(_is_sequence, columns)) else [[cell] for cell in columns]
        return None if keys == list(range(len(keys))) else list(map(str, keys)), columns
    array = _convert_to_array(data)
    if array.ndim == 1 and any(isinstance(cell, str) for cell in array[:100]):
        array = array[:, None]
    if array.ndim < 2 or not array.size:
        raise TuneError(
            f"{source} has shape {array.shape}, but a table needs rows and columns."
            " Give rows of equal length, such as [[1, 2], [3, 4]]."
        )
    array = array.reshape(len(array), -1)
    check_column_count(source, array.shape[1])
    return None, list(array.T)


def _convert_to_series(name: str, cells: Any, source: str) -> pl.Series:
    """Return numbers, booleans or text. Dates become text, and are parsed as in a file."""
    if not isinstance(cells, pl.Series):
        if hasattr(cells, "isna") and getattr(cells.dtype, "kind", "O") not in "fmM":
            has_nulls = cells.isna().any()
            cells = cells.to_numpy(object, na_value=None) if has_nulls else cells.to_numpy()
        array = _convert_to_array(cells)
        if array.ndim == 2:
            return pl.Series(name, array.tolist() if array.dtype == object else array, strict=False)
        if array.dtype.kind in "cV" or array.ndim != 1:
            raise TuneError(f"{quote_text(name)} in {source} is not a column of numbers or text.")
        if array.dtype.kind in "mM":
            array = array.astype(f"{array.dtype.kind}8[us]")
        if array.dtype.kind == "f" and array.dtype != np.float32:
            array = array.astype(np.float64, copy=False)
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        is_object = array.dtype.kind in "OSU"
        cells = _convert_objects(array.tolist(), True) if is_object else pl.Series(array)
    dtype = cells.dtype
    if dtype == pl.Duration:
        cells = cells.dt.to_string("iso")
    elif dtype == pl.Datetime and not getattr(dtype, "time_zone", None):
        cells = cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    elif dtype in (pl.Object, pl.Binary):
        cells = _convert_objects(cells.to_list())
    elif not (dtype.is_numeric() or dtype.is_nested() or dtype == pl.Boolean):
        cells = cells.cast(pl.String)
    return cells.alias(name)


def _convert_objects(cells: list[Any], allow_lists: bool = False) -> pl.Series:
    cells = [c.tolist() if isinstance(c, np.number | np.bool_ | np.ndarray) else c for c in cells]
    cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
    present = [cell for cell in cells if cell is not None]
    if (types := set(map(type, present))) in ({bool}, {int}, {float}, {int, float}):
        return pl.Series(cells, dtype=pl.Float64 if float in types else None, strict=False)
    if present and all(isinstance(cell, timedelta) for cell in present):
        return pl.Series(cells, dtype=pl.Duration("us"))
    if allow_lists and types == {list}:
        return pl.Series(cells, strict=False)
    cells = [cell.decode(errors="replace") if isinstance(cell, bytes) else cell for cell in cells]
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
