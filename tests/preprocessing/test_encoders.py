"""Columns are encoded alike in training and in prediction."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tuner
from tests.support.docs import load_documented_function
from tuner.errors import TuneError
from tuner.io.reading import read_values
from tuner.preprocessing.column_encoder import ColumnEncoder
from tuner.preprocessing.encoders import ENCODERS, TableEncoder
from tuner.preprocessing.layout import NUMERIC
from tuner.schema.columns import TextValues
from tuner.study.inputs import read_dataset

TOPICS = (
    ["card", "stolen", "wallet", "missing", "blocked", "thief"],
    ["refund", "return", "seller", "order", "cancel", "purchase"],
)


def fit_encoder(data):
    """Return the encoder and the training matrix."""
    data = pl.DataFrame(data) if isinstance(data, dict) else data
    dataset = read_dataset(data, y=np.arange(len(data)) % 2)
    encoder = TableEncoder.fit(dataset.schema, dataset.get_values())
    return encoder, encoder.transform(dataset.get_values())


def encode_data(encoder, data):
    return np.concatenate(
        [encoder.transform(values) for values in read_values(data, encoder.schema)]
    )


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    columns = {
        "size": rng.normal(size=80),
        "town": rng.choice(["Oslo", "Bern"], 80),
        "seen": [f"2024-{1 + i % 12}-{1 + i % 28} {i % 24}:00" for i in range(80)],
        "message": [f"please my {' '.join(rng.choice(TOPICS[i % 2], 3))}" for i in range(80)],
    }
    return *fit_encoder(columns), pl.DataFrame(columns)


def test_numbers_are_centered_on_the_median_and_categories_are_one_hot():
    numbers, categories = [1e12 + 0.5, 1e12 + 2, None, 1e12 + 7], ["a", "b", "A ", "a"]
    encoder, _ = fit_encoder({"n": numbers * 5, "c": categories * 5})
    new = {"c": ["B", "unseen", None], "n": [1e12 + 3, None, float("inf")]}
    assert encode_data(encoder, new).tolist() == [[1, 0, 0, 1], [0, 1, 0, 0], [0, 1, 0, 0]]


def test_thousands_of_levels_make_a_bounded_block():
    levels = np.random.default_rng(0).integers(3000, size=20_000)
    encoder, matrix = fit_encoder({"shop": [f"s{level}" for level in levels]})
    assert encoder.schema.features[0].type == "category"
    assert matrix.shape == (20_000, 102)
    assert (matrix[:, :101].sum(axis=1) == 1).all()


def test_a_stored_encoder_gives_the_same_matrix(mixed):
    encoder, matrix, frame = mixed
    description, arrays = encoder.to_stored()
    restored = TableEncoder.from_stored(json.loads(json.dumps(description)), arrays)
    np.testing.assert_array_equal(encode_data(restored, frame), matrix)


def test_one_row_in_any_form_equals_that_row_of_the_table(mixed):
    encoder, matrix, frame = mixed
    row = frame.row(5, named=True)
    shuffled = dict(reversed(row.items())) | {"extra": 1}
    forms = [shuffled, [row], list(row.values()), frame[5], pd.DataFrame([row]), pd.Series(row)]
    for form in [*forms, np.array([list(row.values())], object)]:
        np.testing.assert_allclose(encode_data(encoder, form), matrix[5:6], atol=1e-5)


def test_an_array_may_hold_the_ignored_columns():
    rows = np.array([[7, 0.5, 3], [7, 1.5, 1], [7, 4.5, 9]])
    encoder, _ = fit_encoder(rows)
    assert encode_data(encoder, rows).tolist() == [[-1, 0], [0, -2], [3, 6]]
    with pytest.raises(TuneError, match="has 5 columns"):
        encode_data(encoder, np.ones((2, 5)))


def test_texts_on_one_topic_are_similar_without_sharing_a_word(mixed):
    texts = TextValues(["card blocked", "walet stollen", "refund", "?"], np.arange(4))
    card, typo, refund, missing = mixed[0].encoders[3].transform(texts)
    assert card @ typo > card @ refund + 0.3
    assert not missing.any()


def test_times_around_midnight_have_similar_phases(mixed):
    phases = mixed[0].encoders[2].transform(np.array([23.5, 24.5, 36]) * 3600)[:, 1:]
    assert np.linalg.norm(phases[0] - phases[1]) < np.linalg.norm(phases[1] - phases[2]) / 4


@pytest.mark.parametrize("serials", [[45292.0, 45300.5], ["45292", "45300.5"]])
def test_a_spreadsheet_serial_number_encodes_as_its_date(serials):
    encoder, _ = fit_encoder({"day": [f"2024-01-{day:02}" for day in (3, 1, 20, 9, 14, 27)]})
    expected = encode_data(encoder, pl.DataFrame({"day": ["2024-01-01", "2024-01-09 12:00"]}))
    np.testing.assert_allclose(encode_data(encoder, pl.DataFrame({"day": serials})), expected)


@dataclass(frozen=True)
class MagnitudeEncoder(ColumnEncoder):
    """The absolute value of the column "offset", scaled to at most 1."""

    scale: float
    onnx_input = "numbers"
    kinds = (NUMERIC,)

    @classmethod
    def supports(cls, column):
        return column.name == "offset"

    @classmethod
    def fit(cls, values):
        return cls(float(np.abs(values).max()))

    def transform(self, values):
        return np.abs(values)[:, None] / self.scale

    def to_stored(self):
        return {"scale": self.scale}, {}

    @classmethod
    def from_stored(cls, description, arrays):
        return cls(description["scale"])

    def add_onnx_nodes(self, graph, cells):
        return graph.add_node("Div", graph.add_node("Abs", cells), np.array(self.scale))


def test_an_encoder_is_one_class_and_one_registration(run_cli, monkeypatch):
    monkeypatch.setitem(ENCODERS, "magnitude", MagnitudeEncoder)
    offsets, noise = np.random.default_rng(0).uniform(-4, 4, (2, 200))
    labels = np.where(np.arange(200) < 40, np.where(np.abs(offsets) > 2, "far", "near"), "")
    pl.DataFrame({"offset": offsets, "noise": noise, "label": labels}).write_csv("offsets.csv")
    assert run_cli("run", "offsets.csv", "--trials", 3).status == 0
    assert run_cli("export-best", "--out", "model", "--format", "onnx").status == 0

    rows = [{"offset": offset, "noise": 0.0} for offset in (-3.5, 3.5, 0.5)]
    model = tuner.load("model")
    assert model.encode(rows)[:, 0] == pytest.approx(
        np.array([3.5, 3.5, 0.5]) / np.abs(offsets).max()
    )
    assert model.predict(rows).tolist() == ["far", "far", "near"]

    monkeypatch.delitem(ENCODERS, "magnitude")
    with pytest.raises(TuneError, match="'magnitude', which is not registered"):
        tuner.load("model")

    pytest.importorskip("onnxruntime")
    actual = load_documented_function("models.md", "onnx_probabilities")("model", rows)
    np.testing.assert_allclose(actual, model.predict_proba(rows), atol=1e-5)


SIZES = np.random.default_rng(0).normal(size=200).round(3)


@pytest.mark.parametrize("sentinels", [[2**31 - 1], [-999], [9998, 9999], [-9999, 1e30]])
def test_sentinels_are_encoded_as_missing_values(sentinels):
    is_sentinel = np.arange(200) % 20 == 0
    values = SIZES.copy()
    values[is_sentinel] = np.resize(sentinels, 10)
    _, matrix = fit_encoder({"n": values})
    np.testing.assert_array_equal(
        matrix, fit_encoder({"n": np.where(is_sentinel, np.nan, SIZES)})[1]
    )
    assert matrix[:, 1].tolist() == is_sentinel.tolist()


def test_a_heavy_tail_and_a_single_outlier_are_not_sentinels():
    for values in (np.exp(4 * SIZES), np.append(SIZES, 500.0)):
        expected = values - np.median(values)
        np.testing.assert_allclose(fit_encoder({"n": values})[1].ravel(), expected, rtol=1e-6)


@pytest.mark.parametrize("factor", [1e20, 1e300, 1e-40])
def test_any_unit_gives_the_same_standardized_values(factor):
    matrix = fit_encoder({"n": SIZES * factor})[1]
    expected = (SIZES - np.median(SIZES)) / SIZES.std()
    np.testing.assert_allclose(matrix.ravel() / matrix.std(), expected, atol=1e-5)


def test_none_is_a_level_if_training_had_it_and_otherwise_missing():
    new = {"c": ["none", "", "NA"]}
    encoded = encode_data(fit_encoder({"c": ["None", "", "Major"] * 9})[0], new).tolist()
    assert encoded == [[0, 0, 1], [1, 0, 0], [1, 0, 0]]
    encoded = encode_data(fit_encoder({"c": ["Minor", "", "Major"] * 9})[0], new).tolist()
    assert encoded == [[1, 0, 0]] * 3


def test_booleans_match_in_any_spelling_but_letter_codes_do_not():
    encoder, _ = fit_encoder({"c": ["True", "False", "yes"] * 9})
    encoded = encode_data(encoder, {"c": ["1", "t", "Y", "1.0", "0", "no"]})
    assert encoded.tolist() == [[1, 0]] * 4 + [[0, 1]] * 2
    assert fit_encoder({"c": ["f", "n", "y"] * 9})[1].shape == (27, 3)
