"""Cells become the numbers and timestamps that they spell."""

import numpy as np
import polars as pl
import pytest

from tuner.schema.dates import parse_timestamp, parse_timestamp_column
from tuner.schema.numbers import parse_number, parse_number_column


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        (" 1e-3 ", ".", 0.001),
        ("1,5", ".", 1.5),
        ("0,383", ".", 0.383),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0.125", ",", 0.125),
        ("1.234,5", ".", 1234.5),
        ("1,234,567.5", ",", 1234567.5),
        ("1\xa0234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("\u22123", ".", -3),
        ("3-", ".", -3),
        ("($1,200.50)", ".", -1200.5),
        ("12,5 €", ",", 12.5),
        (" $ -   ", ".", 0),
        ("45%", ".", 0.45),
        ("\uff11\uff12", ".", 12),
        ("10.0.0.1", ".", np.nan),
        ("1,2,3", ".", np.nan),
        ("1_000", ".", np.nan),
        ("inf", ".", np.nan),
    ],
)
def test_numbers_are_read_as_people_write_them(text, decimal, value):
    np.testing.assert_array_equal(
        [parse_number(text, decimal), *parse_number_column(pl.Series([text]), decimal)], value
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2024-03-05", "2024-03-05"),
        ("2024/3/5 14:07", "2024-03-05T14:07"),
        ("2024-03-05T14:07:09.123+02:00", "2024-03-05T14:07:09"),
        ("2024-03-05-14.07.09.675872", "2024-03-05T14:07:09"),
        ("05.03.2024", "2024-03-05"),
        ("5/3/99 12:30 AM", "1999-03-05T00:30"),
        ("5-Mar-24", "2024-03-05"),
        ("March 5th, 2024 2:07 pm", "2024-03-05T14:07"),
        ("Tue, 05 Mar 2024 14:07:09 GMT", "2024-03-05T14:07:09"),
        ("05/Mar/2024:14:07:09 +0000", "2024-03-05T14:07:09"),
        ("Tue Mar  5 14:07:09 2024", "2024-03-05T14:07:09"),
        ("Mar  5 14:07:09", "1970-03-05T14:07:09"),
        ("2024-03", "2024-03-01"),
        ("14:07", "1970-01-01T14:07"),
        ("2024/03/05 2:07:09 PM GMT+1", "2024-03-05T14:07:09"),
        ("5. 3. 2024", "2024-03-05"),
        ("2024. 03. 05. 14:07", "2024-03-05T14:07"),
        ("2024年3月5日", "2024-03-05"),
        ("26:07:09", "1970-01-02T02:07:09"),
        ("2 days 14:07:09", "1970-01-03T14:07:09"),
        ("2023-02-30", "NaT"),
        ("soon", "NaT"),
    ],
)
def test_dates_are_read_as_people_write_them(text, expected):
    value = (np.datetime64(expected, "s") - np.datetime64("1970-01-01")) / np.timedelta64(1, "s")
    np.testing.assert_array_equal(parse_timestamp_column(pl.Series([text]), True), value)


@pytest.mark.parametrize(
    "first", ["1970-01-02T00:00:00+01:00", "1970-01-02T00:00:00", "1970-01-02"]
)
@pytest.mark.parametrize(
    ("utc_offset", "expected"), [(None, [7200, 7200, 7200, 7200]), (60, [7200, 0, 27_000, 7140])]
)
def test_a_timestamp_has_one_value_alone_and_in_any_column(first, utc_offset, expected):
    texts = [f"1970-01-01T02:00:00{zone}" for zone in ("Z", "+02:00", "-0530", "")]
    column = parse_timestamp_column(pl.Series([first, *texts]), utc_offset=utc_offset)
    assert column[1:].tolist() == expected
    assert [parse_timestamp(text, None, utc_offset, None) for text in texts] == expected
