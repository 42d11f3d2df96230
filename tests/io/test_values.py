"""A row has the same values as a dict, in a frame and in a file."""

import numpy as np
import pandas as pd
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from tuner.io.reading import read_values
from tuner.schema.cells import normalize_level
from tuner.schema.columns import Column, Schema

COLUMNS = tuple(Column(name, name) for name in ("number", "date", "category", "text"))
SCHEMA = Schema(COLUMNS, ("key", *(column.name for column in COLUMNS)), None, True)
DATETIMES = st.datetimes(pd.Timestamp("1950").to_pydatetime(), pd.Timestamp("2100").to_pydatetime())
ROWS = st.fixed_dictionaries(
    {
        "key": st.just("k1"),
        "number": st.none()
        | st.floats()
        | st.integers(-(10**12), 10**12)
        | st.sampled_from(["$1,200.50", "45%", "(3)", "NA", "oops"]),
        "date": st.none()
        | DATETIMES
        | DATETIMES.map(lambda value: value.date())
        | DATETIMES.map(lambda value: value.strftime("%d %b %Y %H:%M"))
        | st.sampled_from([45400, "45400", 45400.5, "25/03/2024", "14:07", "soon"]),
        "category": st.none()
        | st.booleans()
        | st.integers(0, 9)
        | st.sampled_from([1.0, 2.5, "Oslo", " oslo", "?"]),
        "text": st.none() | st.text('ab ,"\né', max_size=12),
    }
)


def read_first_row(data):
    (values,) = read_values(data, SCHEMA)
    return [
        column[0]
        if isinstance(column, np.ndarray)
        else normalize_level(column.distinct[column.codes[0]])
        for column in values
    ]


@settings(deadline=None, derandomize=True, database=None, max_examples=40)
@given(ROWS)
def test_a_row_has_the_same_values_in_every_container(tmp_path_factory, row):
    path = tmp_path_factory.mktemp("values") / "rows.csv"
    pl.DataFrame([row]).write_csv(path)
    expected = read_first_row(path)
    for data in (row, [row, row], pl.DataFrame([row] * 2), pd.DataFrame([row] * 2)):
        np.testing.assert_equal(read_first_row(data), expected)
    np.testing.assert_equal(read_first_row(pd.DataFrame([row])), expected)


def test_a_spreadsheet_day_number_is_a_date_in_a_single_row():
    row = {"number": 1.0, "date": "45400", "category": "a", "text": "b"}
    assert read_first_row(row)[1] == np.datetime64("2024-04-18", "s").astype(int)
