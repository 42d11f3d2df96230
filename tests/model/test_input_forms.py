"""A row gives the same probabilities as a dict, in a frame and in a file."""

import csv
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tuner
from tests.export.models import make_random_model, save_model

TOWNS = [f"Town{index}" for index in range(25)]  # Enough levels to be hashed.
WORDS = ["card", "stolen", "wallet", "refund", "order", "cancel", "404", "über", "can't"]

missing = st.sampled_from([None, "", "NA", "n/a", "?"])
numbers = st.floats(-1e6, 1e6) | st.integers(-1000, 1000)
datetimes = st.datetimes(datetime(2000, 1, 1), datetime(2040, 1, 1)).map(
    lambda value: value.replace(microsecond=0, fold=0)
)
# Cells such as 1,234 and 01/02/2024 are excluded: a file's other rows decide how they are parsed.
date_formats = st.sampled_from(["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%d %b %Y"])
free_text = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), max_size=12)
rows = st.fixed_dictionaries(
    {
        "size": numbers | numbers.map(" {} ".format) | st.sampled_from([np.nan, np.inf]) | missing,
        "color": st.sampled_from(["Red", "RED ", "green", 1, 1.0, "01", True, np.nan])
        | free_text
        | missing,
        "town": st.sampled_from(TOWNS) | st.sampled_from(TOWNS).map(str.upper) | missing,
        "seen": datetimes
        | datetimes.map(datetime.date)
        | st.builds(datetime.strftime, datetimes, date_formats)
        | st.integers(40_000, 50_000)
        | st.integers(40_000, 50_000).map(str)
        | missing,
        "message": st.lists(st.sampled_from(WORDS) | free_text, max_size=5).map(" ".join) | missing,
    }
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    rng = np.random.default_rng(0)
    training_rows = [
        {
            "size": rng.normal(),
            "color": ["Red", "green", "1", "true", ""][index % 5],
            "town": TOWNS[index % 25],
            "seen": str(
                np.datetime64("2024-01-01T00:00:00") + rng.integers(30_000_000).astype("m8[s]")
            ),
            "message": " ".join(rng.choice(WORDS, 4)),
        }
        for index in range(150)
    ]
    directory = tmp_path_factory.mktemp("model")
    save_model(make_random_model(training_rows), directory)
    model = tuner.load(directory)
    assert list(model.columns.values()) == ["number", "category", "category", "date", "text"]
    return model


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(rows, min_size=1, max_size=3))
@example([{"size": "1.5", "color": 1.0, "town": "Town3", "seen": "45400", "message": "card"}])
def test_a_row_gives_the_same_probabilities_in_every_form(model, tmp_path_factory, batch):
    path = tmp_path_factory.getbasetemp() / "rows.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(model.columns))
        writer.writeheader()
        writer.writerows(batch)
    for predict in (model.encode, model.predict_proba):
        expected = np.concatenate([predict(row) for row in batch])
        forms = {
            "list of dicts": predict(batch),
            "pandas frame": predict(pd.DataFrame(batch)),
            "Polars frame": predict(pl.read_csv(path, infer_schema=False)),
            "one-row frames": np.concatenate([predict(pl.DataFrame([row])) for row in batch]),
            "file": predict(path),
        }
        for name, actual in forms.items():
            np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-4, err_msg=name)
