"""Which column is the label, which rows are unlabeled, and what each column is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tuner.config import ReadOptions
from tuner.errors import TuneError
from tuner.study.inputs import read_dataset

ROW_COUNT = 120
RNG = np.random.default_rng(0)
SIZES = RNG.normal(size=ROW_COUNT).round(3)
SPARSE_LABELS = ["a", "b"] * 10 + [""] * (ROW_COUNT - 20)


@pytest.fixture
def read_columns(tmp_path):
    """Writes columns, repeated to 120 rows beside a `size` column, and reads them as a dataset."""

    def write_and_read(columns, separator=",", **options):
        cells = {
            name: [str(c[i % len(c)]) for i in range(ROW_COUNT)] for name, c in columns.items()
        }
        pl.DataFrame({"size": SIZES, **cells}).write_csv(tmp_path / "t.csv", separator=separator)
        return read_dataset(tmp_path / "t.csv", ReadOptions(**options))

    return write_and_read


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"Target": "ab", "last": "xyz"}, "Target"),
        ({"first": "xyz", "verdict": SPARSE_LABELS}, "verdict"),
        ({"first": "xyz", "verdict": ["a", "b"] + ["Unlabeled"] * 4}, "verdict"),
        ({"rooms": "12345", "last": "xyz"}, "last"),
        ({"x": SIZES * 2, "y": "0123", "last": "xyz"}, "last"),
        ({"verdict": SPARSE_LABELS, "notes": ["seen it", "odd"] + [""] * 10}, "verdict"),
        ({"verdict": SPARSE_LABELS, "lab result": [*SIZES[:30], *[""] * 90]}, "verdict"),
    ],
)
def test_the_evident_column_is_the_label(read_columns, columns, label):
    assert read_columns(columns).label == label


@pytest.mark.parametrize(
    "columns",
    [
        {"one": SPARSE_LABELS, "two": SPARSE_LABELS},
        {"label": "ab", "target": "ab"},
        {"class": "123", "lived": SPARSE_LABELS},
    ],
)
def test_several_candidates_for_the_label_are_listed(read_columns, columns):
    with pytest.raises(TuneError, match='could be "{}", "{}". Choose with label='.format(*columns)):
        read_columns(columns)


def test_a_column_is_named_in_any_case_or_by_number(read_columns):
    columns = {"Pet Kind": "ab", "last": "xy"}
    assert {read_columns(columns, label=x).label for x in ("pet kind", "PET_KIND ", "2", 2)} == {
        "Pet Kind"
    }
    with pytest.raises(TuneError, match=r'no column "pet knid". Did you mean label=.Pet Kind'):
        read_columns(columns, label="pet knid")


@pytest.mark.parametrize(
    ("cells", "classes", "labels"),
    [
        (["Cat", "cat ", "cat", "dog.", "dog", "dog"], ("cat", "dog"), [0, 0, 0, 1, 1, 1]),
        (["1", "1.0", "1", "10", "2", "NaN"], ("1", "2", "10"), [0, 0, 0, 2, 1, -1]),
        (["007", "7", "1.1", "1.10", "7.0"], ("1.1", "1.10", "007", "7"), [2, 3, 0, 1, 3]),
        (["a", "a\0", "a", "b"], ("a", "b"), [0, 0, 0, 1]),
        (["ja", "nein", "#NV", "not labeled"], ("ja", "nein"), [0, 1, -1, -1]),
        (["-1", "1", "-1"], ("-1", "1"), [0, 1, 0]),
        (["-1", "0", "1", ""], ("-1", "0", "1"), [0, 1, 2, -1]),
        (["-2", "-1", "-1", "0"], ("-2", "-1", "0"), [0, 1, 1, 2]),
        (["0", "1", "2", "-1", "-1.0"], ("0", "1", "2"), [0, 1, 2, -1, -1]),
        (["0", "1"] + ["-1"] * 8, ("0", "1"), [0, 1, -1]),
        (["none", "mild", "?", "N/A"], ("mild", "none"), [1, 0, -1, -1]),
        (["+", "-", ""], ("+", "-"), [0, 1, -1]),
        (["EU", "NA", ""], ("EU", "NA"), [0, 1, -1]),
        (["yes", "no", "NA", "-", "unlabeled"], ("no", "yes"), [1, 0, -1, -1, -1]),
    ],
)
def test_classes_and_unlabeled_rows_are_told_apart(read_columns, cells, classes, labels):
    dataset = read_columns({"label": cells})
    assert (dataset.classes, dataset.labels[: len(labels)].tolist()) == (classes, labels)


def test_a_number_that_a_spreadsheet_respelled_is_the_only_class_with_its_value(read_columns):
    test = pl.DataFrame({"size": SIZES[:4], "label": ["7", "1.1", "2", "02"]})
    columns = {"label": ["1.10", "002", "02", "007"]}
    dataset = read_columns(columns, test=test)
    assert dataset.test_labels.tolist() == [3, 0, 4, 2]
    assert '"002", "02" are different classes' in " ".join(dataset.notes)


def test_a_word_for_missing_among_blanks_is_pointed_out(read_columns):
    columns = {"label": ["Na", "K", "Ca", "", "", ""]}
    assert read_columns(columns).notes[0].startswith('"Na" (20 rows) is read as unlabeled')
    assert read_columns(columns, unlabeled_marker="").classes == ("Ca", "K", "Na")


@pytest.mark.parametrize(
    "cells", [["-1", "0", "1"], ["unknown", "a", "b", "unknown"], ["-999", "0", "1", "-999"]]
)
def test_a_value_that_could_be_a_class_or_a_marker_needs_the_option(read_columns, cells):
    with pytest.raises(TuneError, match="unlabeled_marker="):
        read_columns({"label": cells})
    assert len(read_columns({"label": cells}, unlabeled_marker="").classes) == 3
    assert read_columns({"label": cells}, unlabeled_marker=cells[0]).labels[0] == -1
    assert len(read_columns({"label": cells}, unlabeled=pl.DataFrame({"size": SIZES})).classes) == 3


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([""], "has no labels"),
        (["a", ""], "only one class.*rest="),
        (SIZES, "measurements"),
        (RNG.integers(18, 80, ROW_COUNT), "measurements"),
        ([f"name{i}" for i in range(ROW_COUNT)], "names or free text"),
    ],
)
def test_a_label_column_without_classes_is_rejected(read_columns, cells, message):
    with pytest.raises(TuneError, match=message):
        read_columns({"label": cells})


def test_too_many_classes_are_rejected():
    with pytest.raises(TuneError, match="limit of 1,000"):
        read_dataset(RNG.normal(size=(6000, 1)), y=[f"c{i % 1200}" for i in range(6000)])


def test_rest_supplies_the_second_class(read_columns):
    assert read_columns({"label": ["alert", "", ""]}, rest="fine").class_counts == {
        "alert": 40,
        "fine": 0,
    }


def test_hidden_labels_are_kept_apart_and_every_class_stays(read_columns):
    dataset = read_columns({"label": "a" * 59 + "b"}, hide_labels=0.9)
    assert dataset.class_counts == {"a": 12, "b": 1}
    assert np.maximum(dataset.labels, dataset.hidden_labels).tolist() == ([0] * 59 + [1]) * 2
    assert not ((dataset.labels >= 0) & (dataset.hidden_labels >= 0)).any()


def test_a_fully_labeled_table_mentions_hide_labels(read_columns):
    assert "--hide-labels" in read_columns({"label": "ab"}).notes[0]


def test_labels_in_other_files_change_nothing_that_is_tuned_on(read_columns):
    def read_with_labels(labels):
        table = pl.DataFrame({"LABEL": labels, "extra": [1, 2, 3], "Size": [0.5, 1.5, 2.5]})
        return read_columns({"label": "ab"}, unlabeled=table, test=table)

    one, two = read_with_labels(["a", "B", None]), read_with_labels(["new", "a", "b"])
    assert (one.features_digest, one.labels_digest) == (two.features_digest, two.labels_digest)
    assert one.table.cells["size"][ROW_COUNT:].to_list() == [0.5, 1.5, 2.5]
    assert (one.hidden_labels[ROW_COUNT:].tolist(), two.test_labels.tolist()) == (
        [0, 1, -1],
        [2, 0, 1],
    )


def test_each_file_is_read_by_its_own_decimal_mark(read_columns, tmp_path):
    (tmp_path / "more.csv").write_text("size;n\n0,5;1,250\n1,5;2,500\n")
    dataset = read_columns({"n": [1.125, 0.5], "label": "ab"}, unlabeled=tmp_path / "more.csv")
    assert dataset.table.cells["n"][ROW_COUNT - 2 :].to_list() == [1.125, 0.5, 1.25, 2.5]


def test_each_file_is_read_by_its_own_order_of_day_and_month(read_columns):
    more = pl.DataFrame({"size": [1, 2], "day": ["1/13/1970", "1/2/1970"]})
    dataset = read_columns({"day": ["13/1/1970", "3/1/1970"], "label": "ab"}, unlabeled=more)
    assert (dataset.table.cells["day"][ROW_COUNT - 2 :] / 86_400).to_list() == [12, 2, 12, 1]


WORDS = ["fee", "card", "lost", "late", "help", "twice", "refund", "why"]
COLUMN_TYPES = {
    "counter": (range(ROW_COUNT), "ignored"),
    "shuffled counter": (RNG.permutation(ROW_COUNT), "ignored"),
    "restarting counter": (range(50), "ignored"),
    "counter by tens": (range(0, 10 * ROW_COUNT, 10), "ignored"),
    "case": ([f"Case {n}" for n in range(ROW_COUNT)], "ignored"),
    "customerId": (RNG.integers(10**6, 10**7, ROW_COUNT), "ignored"),
    "reference": ([f"T-{n}" for n in RNG.permutation(ROW_COUNT)], "ignored"),
    "constant": (["same", "Same "], "ignored"),
    "empty": (["", "NA"], "ignored"),
    "reviewer": (["Ann", "Bo"] * 10 + ["Ann"] + [""] * 99, "ignored"),
    "review score": ([3, 4] * 10 + [""] * 100, "ignored"),
    "status": (["ok", "bad"] * 10 + ["pending"] * 100, "ignored"),
    "is labeled": ([1] * 20 + [0] * 100, "ignored"),
    "alarm": ([1] * 20 + [0] * 50 + [1] + [0] * 49, "number"),
    "Unnamed: 0.1": (range(0, 30 * ROW_COUNT, 30), "ignored"),
    "price": ([f"{n} 250,50 kr" for n in range(1, 30)], "number"),
    "income": (RNG.integers(20_000, 90_000, ROW_COUNT), "number"),
    "hour": (range(24), "number"),
    "stray": ([1, 2, 5] * 39 + [1, 2, "five"], "number"),
    "censored": ([*SIZES[:30], *["<LOD"] * 8], "number"),
    "mass": ([f"{n} kg" for n in RNG.integers(1, 99, ROW_COUNT)], "number"),
    "store_id": ([7, 3, 12], "category"),
    "doors": (["2", "3", "4", "5more"], "category"),
    "tick": (["x", "", ""], "category"),
    "species": (["Adelie Penguin (P. adeliae)", "Gentoo Penguin (P. papua)"], "category"),
    "seen": (["2024-01-31", "2024-02-01 10:00", ""], "date"),
    "ticket": ([" ".join(RNG.choice(WORDS, 5)) for _ in range(ROW_COUNT)], "text"),
    "chinese": (
        ["".join(RNG.choice(list("我的卡丢了请退款"), 9)) for _ in range(ROW_COUNT)],
        "text",
    ),
}


@pytest.mark.parametrize("name", COLUMN_TYPES)
def test_each_column_gets_its_type(read_columns, name):
    cells, column_type = COLUMN_TYPES[name]
    assert read_columns({name: cells, "label": SPARSE_LABELS}).column_types[name] == column_type


def test_a_saved_index_with_gaps_cannot_leak_the_order():
    index = RNG.choice(10**5, ROW_COUNT, replace=False)
    table = pl.DataFrame({"Unnamed: 0": index, "size": SIZES, "label": SPARSE_LABELS})
    assert read_dataset(table).ignored == {"Unnamed: 0": "row number"}


def test_earlier_predictions_cannot_give_away_the_labels(read_columns):
    added = {"prediction": "ab", "confidence": [0.9, 0.6], "probability_a": [0.9, 0.4]}
    assert list(read_columns({"label": SPARSE_LABELS, **added}).ignored) == list(added)
    assert not read_columns(
        {"label": SPARSE_LABELS, **added, "prediction": ["rain", "sun"]}
    ).ignored


def test_a_few_numbers_among_thousands_of_missing_cells_are_numbers():
    rare = ["NA"] * 50_000 + [str(size) for size in SIZES[:30]]
    assert read_dataset({"rare": rare}, y=[0, 1] * 25_015).column_types == {"rare": "number"}


def test_a_stray_word_among_numbers_is_named_with_its_row(read_columns):
    notes = read_columns({"n": [1, 2, 5] * 39 + [1, "five", 2], "label": SPARSE_LABELS}).notes
    assert notes[0].startswith('Row 120 of t.csv has "five" in the number column "n"')


def test_other_cells_settle_what_a_comma_or_a_date_means(read_columns):
    columns = {
        "a": ["1,250", "0,5"],
        "b": ["1,250", "12,000,000"],
        "d": ["01/02/2024", "13/02/2024"],
    }
    dataset = read_columns(columns | {"label": SPARSE_LABELS}, separator=";")
    first = dataset.table.cells.row(0, named=True)
    assert (first["a"], first["b"], first["d"]) == (1.25, 1250, 1706745600)
    assert not dataset.notes


def test_dates_that_could_be_read_either_way_are_pointed_out(read_columns):
    assert (
        "month first"
        in read_columns({"d": ["01/02/2024", "03/04/2024"], "label": SPARSE_LABELS}).notes[0]
    )


def test_a_group_is_no_feature_and_blank_groups_stand_alone(read_columns):
    dataset = read_columns(
        {"patient": ["p1", "P1 ", "p2", "", ""], "label": SPARSE_LABELS}, group="Patient"
    )
    assert dataset.column_types["patient"] == "ignored"
    assert dataset.groups[0] == dataset.groups[1] == dataset.groups[5]
    assert len(set(dataset.groups[1:5])) == 4


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_a_label_may_be_followed_by_a_comment(tmp_path, separator):
    labels = ["a", "b  # checked", "a # unsure, ask Al", "# later", f"b{separator}# ok", "c # new"]
    labels += ["a", "b"] * 20
    lines = [f"{size}{separator}{label}" for size, label in zip(SIZES, labels, strict=False)]
    (tmp_path / "t.csv").write_text("\n".join([f"size{separator}label", *lines]))
    dataset = read_dataset(tmp_path / "t.csv")
    assert dataset.classes == ("a", "b", "c")
    assert dataset.labels[:6].tolist() == [0, 1, 0, -1, 1, 2]


@pytest.mark.parametrize("classes", [("#a", "#b"), ("C", "C#"), ("Bay # 1", "Bay # 2"), ("#", "+")])
def test_a_hash_may_be_part_of_a_class(read_columns, classes):
    assert read_columns({"label": [*classes, ""]}).classes == classes


def test_a_hash_in_free_text_does_not_excuse_a_ragged_row(tmp_path):
    (tmp_path / "t.csv").write_text("label,text\n" + "a,fine\nb,broken\n" * 9 + "a,error # 4, disk")
    with pytest.raises(TuneError, match="row 20 of"):
        read_dataset(tmp_path / "t.csv")


FRAME = pd.DataFrame({"size": SIZES[:6]})
PARTIAL_LABELS = [0, 1, None, 1, None, 0]


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical(PARTIAL_LABELS),
        pd.array(PARTIAL_LABELS, "Int8"),
        np.ma.masked_equal([0, 1, 9, 1, 9, 0], 9),
        pd.Series(PARTIAL_LABELS, index=list("abcdef")),
        np.array(PARTIAL_LABELS, float)[:, None],
    ],
)
def test_labels_come_in_any_kind_of_column(y):
    assert read_dataset(FRAME, y=y).labels.tolist() == [0, 1, -1, 1, -1, 0]


@pytest.mark.parametrize(
    ("y", "fix"),
    [
        (pd.Series(PARTIAL_LABELS).sort_values(), "reindex"),
        (pd.Series(PARTIAL_LABELS).dropna(), "reindex"),
        (np.eye(2)[[0, 1] * 3], "argmax"),
        ("size", "label='size'"),
    ],
)
def test_labels_that_do_not_line_up_with_the_rows_are_rejected(y, fix):
    with pytest.raises(TuneError, match=fix):
        read_dataset(FRAME, y=y)


def test_a_number_names_a_column_of_a_frame_whose_columns_are_numbers():
    frame = pd.DataFrame([[["a", "b"][i % 2], "xyz"[i % 3], SIZES[i]] for i in range(12)])
    assert read_dataset(frame, ReadOptions(label=1)).classes == ("x", "y", "z")


def test_a_lazy_frame_is_read():
    frame = pl.LazyFrame({"size": SIZES, "label": SPARSE_LABELS})
    assert read_dataset(frame).class_counts == {"a": 10, "b": 10}


def test_true_and_false_stay_booleans_beside_missing_labels():
    rows = np.random.default_rng(0).random((6, 2))
    assert read_dataset(rows, y=[True, False, np.nan] * 2).class_values == (False, True)


@pytest.mark.parametrize("column_type", [pl.String, pl.Float64])
def test_day_numbers_are_dates_only_under_a_name_that_says_so(column_type):
    days = np.random.default_rng(0).integers(45_292, 45_320, 300)
    cells = pl.DataFrame({"salary": days, "order_date": days}).cast(column_type)
    dataset = read_dataset(cells, y=np.arange(300) % 2)
    assert dataset.column_types == {"salary": "number", "order_date": "date"}
    dates = np.datetime64("2024-01-01", "s") + (days - 45_292).astype("m8[D]")
    assert dataset.table.cells["order_date"].to_list() == dates.astype(int).tolist()
