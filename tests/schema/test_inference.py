"""Types follow values, options override them, and leaks are left out."""

import numpy as np
import polars as pl
import pytest

from tuner.config import ReadOptions
from tuner.errors import TuneError
from tuner.study.inputs import read_dataset

ROW_COUNT = 300
RNG = np.random.default_rng(0)
SIZES = RNG.normal(size=ROW_COUNT).round(3)
TRUTH = RNG.integers(3, size=ROW_COUNT)
CLASSES = np.array(["ant", "bee", "cat"], object)[TRUTH]
IS_LABELED = np.arange(ROW_COUNT) < 90
LABELS = np.where(IS_LABELED, CLASSES, None)


def read_columns(columns, labels=LABELS, **options):
    cells = {name: list(values) for name, values in columns.items()}
    return read_dataset(cells | {"size": SIZES, "label": list(labels)}, ReadOptions(**options))


def draw_integers(low, high):
    return RNG.integers(low, high, ROW_COUNT)


def draw_texts(template, *limits):
    return [template.format(*row) for row in zip(*(draw_integers(*n) for n in limits), strict=True)]


EXPECTED_TYPES = {
    "salary": (np.sort(draw_integers(20_000, 900_000)), "number"),
    "mach_number": (draw_integers(1000, 10**6), "number"),
    "price_index": (draw_integers(1000, 10**6), "number"),
    "ID_cm": (draw_integers(10, 10**5), "number"),
    "error_code": (draw_integers(100, 9000), "number"),
    "pages_of_code": (draw_integers(1, 40), "number"),
    "region_code": (draw_integers(1, 40), "category"),
    "zip": (draw_integers(10_000, 99_999), "category"),
    "order_id": (draw_integers(10**6, 10**7), "ignored"),
    "tube_id": (SIZES * 2, "number"),
    "spend_to_date": (draw_integers(20_000, 50_000), "number"),
    "date_count": (draw_integers(20_000, 60_000), "number"),
    "release": (draw_texts("{}.{}.{}", (1, 4), (1, 20), (10, 30)), "category"),
    "day": (draw_texts("{}.{}.{}", (1, 29), (1, 13), (20, 25)), "date"),
    "wait": (draw_texts("P{}DT{}H{}M", (0, 9), (0, 24), (0, 60)), "date"),
    "model_name": (draw_texts("w{} v{}", (0, 40), (0, 40)), "text"),
    "full_name": (draw_texts("ann{} lee{}", (0, 40), (0, 10**5)), "ignored"),
    "note": (RNG.choice(["do", "re", *[""] * 10], ROW_COUNT), "category"),
    "price": (RNG.choice(["$100", "¥100", "€100"], ROW_COUNT), "category"),
    "damage": (RNG.choice(["None", ""], ROW_COUNT), "category"),
}


@pytest.mark.parametrize("name", EXPECTED_TYPES)
def test_a_name_never_overrules_the_values(name):
    values, expected = EXPECTED_TYPES[name]
    assert read_columns({name: values}).column_types[name] == expected


def test_mixed_currencies_and_possible_day_numbers_get_a_note():
    amounts = [f"{'$€'[index % 2]}{index % 70 * 3}" for index in range(ROW_COUNT)]
    notes = read_columns({"amount": amounts, "sent": draw_integers(45_300, 45_400)}).notes
    assert '"amount" mixes "$", "€"' in notes[0]
    assert '--column-type "sent=date"' in notes[1]


def test_column_type_overrides_every_inference():
    columns = {
        "row": range(ROW_COUNT),
        "grade": draw_integers(1, 5),
        "sent": [45_292, 45_293] * 150,
        "words": ["a b", "c d"] * 150,
        "checked": np.where(IS_LABELED, 1, None),
    }
    types = dict(zip(columns, ["number", "category", "date", "text", "category"], strict=True))
    types["size"] = "ignored"
    dataset = read_columns(columns, column_type=tuple(map("=".join, types.items())))
    assert dataset.column_types == types
    assert dataset.table.cells["sent"][0] == np.datetime64("2024-01-01", "s").astype(int)


def test_column_type_number_is_rejected_for_words():
    with pytest.raises(TuneError, match="expects a number"):
        read_columns({"town": ["Oslo", "Bern"] * 150}, column_type=("town=number",))


@pytest.mark.parametrize(
    ("name", "values", "labels", "options"),
    [
        ("refund", np.where(IS_LABELED, TRUTH == 0, False), LABELS, {}),
        ("state", np.where(IS_LABELED & (TRUTH == 1), "closed", "open"), LABELS, {}),
        ("reviewer", np.where(IS_LABELED, "Ann", None), LABELS, {}),
        ("code", TRUTH * 10, CLASSES, {}),
        ("code", TRUTH * 10, CLASSES, {"hide_labels": 0.9}),
        ("label_number", TRUTH, LABELS, {}),
        ("species", CLASSES, LABELS, {}),
    ],
)
def test_a_leak_is_named_and_left_out(name, values, labels, options):
    dataset = read_columns({name: values}, labels, **options)
    assert list(dataset.ignored) == [name]
    assert any(f'leaking the label: "{name}"' in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (TRUTH * 10, LABELS),
        (np.array(["red", "green", "blue"])[TRUTH], LABELS),
        (np.where(np.arange(ROW_COUNT) == 7, 9, TRUTH), CLASSES),
        (np.arange(ROW_COUNT) < 3, LABELS),
    ],
)
def test_a_perfect_predictor_or_a_rare_flag_stays(values, labels):
    assert not read_columns({"marker": values}, labels).ignored


def test_columns_that_the_unlabeled_table_lacks_are_left_out_with_a_note():
    dataset = read_columns({"lead_time": SIZES**2}, unlabeled=pl.DataFrame({"Size": SIZES}))
    assert (list(dataset.ignored), len(dataset)) == (["lead_time"], 2 * ROW_COUNT)
    assert 'lacks: "lead_time"' in dataset.notes[0]


def test_an_unlabeled_table_without_any_of_the_columns_is_rejected():
    with pytest.raises(TuneError, match='no column "size"'):
        read_columns({}, unlabeled=pl.DataFrame({"other": SIZES}))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"size": SIZES, "survived": TRUTH % 2, "port": CLASSES}, '"port", "survived"'),
        ({"size": SIZES, "deck": LABELS, "port": CLASSES}, '"deck", "port"'),
        ({"kind": CLASSES, "size": SIZES}, '"kind"'),
    ],
)
def test_an_unclear_label_is_rejected_with_the_candidates(columns, expected):
    with pytest.raises(TuneError, match=f"could be {expected}. Choose"):
        read_dataset(columns)
    assert read_dataset(columns, require_labels=False).label is None
    default = ReadOptions(default_label=expected.split('"')[1])
    assert read_dataset(columns, default).label == default.default_label


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["['a']", '["b"]', "[]", "a"], [0, 1, -1, 0]),
        (['{"choices": ["b"]}', "a", "['a', 'b']"], [1, 0, -1]),
        ([["a"], ["b"], [], ["a", "b"]], [0, 1, -1, -1]),
        (["a", "b", "a#b", ""], [0, 1, -1, -1]),
        (["[0, 5]", "[5, 9]", ""], [0, 1, -1]),
        (["ZA", "NA", "BW"], [2, 1, 0]),
        (["OK", "NG", "NA", "NA", "NA"], [1, 0, -1, -1, -1]),
    ],
)
def test_list_labels_are_unwrapped_and_na_beside_codes_is_a_class(cells, expected):
    dataset = read_columns({}, cells * (ROW_COUNT // len(cells)))
    assert dataset.labels[: len(cells)].tolist() == expected


def test_rows_with_several_labels_get_a_note():
    assert "several labels" in read_columns({}, ["a", "b", "b#a"] * 100).notes[0]
