"""A value means the same in every format and spelling."""

import csv
import json
from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.export.models import make_random_ensemble
from tests.support.tables import write_rows_to_workbook
from tuner.config import ReadOptions
from tuner.errors import TuneError
from tuner.io import delimited
from tuner.io.reading import read_parsed_batches, read_table, read_values
from tuner.preprocessing.encoders import TableEncoder
from tuner.schema.columns import Column, Schema
from tuner.study.inputs import read_dataset

NAMES = ["index number", "Größe", "lines_of_code", "year to date", "a.b", "ID_mm", "x", "Unit Name"]
SPELLINGS = st.fixed_dictionaries(
    {
        "is_european": st.booleans(),
        "boolean": st.sampled_from([("True", "False"), ("yes", "no"), ("t", "f"), ("Y", "N")]),
        "date": st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y"]),
        "utc_offset": st.sampled_from([0, 9, -3.5]),
        "duration": st.sampled_from([str, lambda value: pd.Timedelta(value).isoformat()]),
        "missing": st.sampled_from(["", "NA", "?"]),
    }
)


def make_rows(seed):
    rng = np.random.default_rng(seed)
    return [
        [
            round(rng.normal(), 2) if rng.random() > 0.2 else None,
            int(rng.integers(100, 900_000)),
            bool(rng.integers(2)),
            date(2024, 1, 25) + timedelta(days=int(rng.integers(300))),
            datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=int(rng.integers(10**7))),
            timedelta(seconds=int(rng.integers(300_000))),
            str(rng.choice(["Oslo", "None", "São Paulo"])) if rng.random() > 0.2 else None,
            rng.normal(size=3).round(2).tolist(),
            "abc"[index % 3],
        ]
        for index in range(60)
    ]


def format_cell(value, spelling):
    match value:
        case None:
            return spelling["missing"]
        case bool():
            return spelling["boolean"][not value]
        case float():
            return str(value).replace(".", "," if spelling["is_european"] else ".")
        case datetime():
            return value.astimezone(timezone(timedelta(hours=spelling["utc_offset"]))).isoformat()
        case date():
            return value.strftime(spelling["date"])
        case timedelta():
            return spelling["duration"](value)
    return str(value)


def write_every_format(directory, names, rows, spelling):
    def format_types(types):
        return [[format_cell(c, spelling) if type(c) in types else c for c in row] for row in rows]

    with (directory / "t.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=";" if spelling["is_european"] else ",")
        writer.writerows([names, *([format_cell(c, spelling) for c in row] for row in rows)])
    cells = [names, *format_types({datetime, list})]
    write_rows_to_workbook(directory / "t.xlsx", cells, is_1904=spelling["is_european"])
    records = [dict(zip(names, r, strict=True)) for r in format_types({date, datetime, timedelta})]
    (directory / "t.jsonl").write_text("\n".join(map(json.dumps, records)))
    frame = pl.DataFrame(rows, names, orient="row")
    frame.write_parquet(directory / "t.parquet")
    return [*directory.iterdir(), frame, pd.DataFrame(rows, columns=names)]


@settings(deadline=None, derandomize=True, database=None, max_examples=8)
@given(st.integers(0, 1000), st.permutations(NAMES), SPELLINGS)
def test_any_two_formats_give_the_same_schema_and_predictions(
    tmp_path_factory, seed, names, spelling
):
    directory = tmp_path_factory.mktemp("formats")
    sources = write_every_format(directory, [*names, "label"], make_rows(seed), spelling)
    datasets = [read_dataset(source) for source in sources]
    types = ["number", "number", "category", "date", "date", "date", "category", *["number"] * 3]
    assert list(datasets[0].column_types.values()) == types
    probabilities = []
    for dataset in datasets:
        assert dataset.schema == datasets[0].schema
        encoder = TableEncoder.fit(dataset.schema, dataset.get_values())
        ensemble = make_random_ensemble(len(encoder.layout.kinds), np.random.default_rng(0))
        for source in sources:
            matrix = encoder.transform(next(read_values(source, dataset.schema)))
            probabilities.append(np.hstack([matrix, ensemble.predict_proba(matrix)]))
    for actual in probabilities:
        np.testing.assert_array_equal(actual, probabilities[0])


def parse_file(path, text, column, **options):
    """Return the first column's values and the notes."""
    path.write_text(text)
    schema = Schema((column,), (column.name, "other"), None, True)
    batches = list(read_parsed_batches(path, schema, ReadOptions(**options)))
    values = np.concatenate([parsed.cells[column.name] for _, parsed, _ in batches])
    return values.tolist(), " ".join(batches[0][2].values())


def convert_to_seconds(text):
    return np.datetime64(text, "s").astype(int)


def test_the_date_order_is_inferred_once_from_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 300)
    days = np.repeat(np.arange(1, 31), 20)
    text = "d,other\n" + "".join(f"{day:02}/11/2024,x\n" for day in days)
    values, notes = parse_file(tmp_path / "t.csv", text, Column("d", "date", day_first=False))
    assert (values, notes) == ((convert_to_seconds("2024-10-31") + days * 86_400).tolist(), "")


def test_a_time_zone_gets_a_note_if_training_had_none(tmp_path):
    text = "d,other\n2024-11-03T10:00:00Z,x\n"
    assert "time zones" in parse_file(tmp_path / "t.csv", text, Column("d", "date"))[1]
    assert not parse_file(tmp_path / "t.csv", text, Column("d", "date", utc_offset=0))[1]


def test_an_ambiguous_date_needs_the_option_or_the_training_files_order(tmp_path):
    path, text, november = tmp_path / "t.csv", "d,other\n03/11/2024,x\n", "2024-11-03"
    expected = [convert_to_seconds(november)]
    with pytest.raises(TuneError, match=r'"03/11/2024".*date_order='):
        parse_file(path, text, Column("d", "date"))
    assert parse_file(path, text, Column("d", "date"), date_order="dmy") == (expected, "")
    values, notes = parse_file(path, text, Column("d", "date", day_first=True))
    assert values == expected and "--date-order mdy" in notes
    assert parse_file(path, text.replace("/", "."), Column("d", "date"))[0] == expected


@pytest.mark.parametrize(
    ("text", "training_mark", "options", "expected", "has_note"),
    [
        ("n,other\n1.125,x\n", ",", {}, 1.125, False),
        ("n;other\n1,125;x\n", ".", {}, 1.125, False),
        ("n;other\n1.125;x\n", ",", {}, 1125, True),
        ("n\tother\n1,125\tx\n", ".", {}, 1125, True),
        ("n\tother\n1,125\tx\n", ".", {"decimal_mark": "comma"}, 1.125, False),
        ("n,other\n2.450,x\n543,x\n1.250,x\n3.125,x\n4.625,x\n5.375,x\n", ".", {}, 2.45, False),
    ],
)
def test_each_file_has_its_own_decimal_mark(
    tmp_path, text, training_mark, options, expected, has_note
):
    column = Column("n", "number", decimal_mark=training_mark)
    values, notes = parse_file(tmp_path / "t.csv", text, column, **options)
    assert (values[0], "--decimal-mark" in notes) == (expected, has_note)


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        (
            Column("c", "date", utc_offset=3600),
            ["1970-01-01T09:00:00+09:00", "1970-01-01 01:00"],
            0,
        ),
        (Column("c", "date", utc_offset=0), ["1970-01-01T00:00:00Z", "1969-12-31 20:30 -0330"], 0),
        (Column("c", "date"), ["1970-01-01T00:00:00+09:00", "1970-01-01T00:00:00Z"], 0),
        (Column("c", "date", "duration"), ["-PT1H", "-1 days +23:00:00"], -3600),
        (Column("c", "date", "duration"), ["PT0.25S", "0:00:00.25"], 0.25),
        (Column("c", "date", "duration"), ["45400", f"P{10**30}D"], np.nan),
        (Column("c", "number"), [timedelta(minutes=2)] * 2, 120),
        (Column("c", "number", "boolean"), ["Yes", "t", "TRUE", "1"], 1),
        (Column("c", "number"), ["yes", "no"], np.nan),
    ],
)
def test_spellings_of_a_value_parse_alike(column, cells, expected):
    ((values,),) = read_values({"c": cells}, Schema((column,), ("c",), None, True))
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("is_1904", [False, True])
def test_times_durations_and_day_numbers_do_not_depend_on_the_workbooks_epoch(tmp_path, is_1904):
    rows = [
        [
            time(hour, 30),
            timedelta(days=40 * hour),
            45_292 - 1462 * is_1904 + hour**2,
            "ab"[hour % 2],
        ]
        for hour in range(5)
    ]
    header = ["opened", "took", "due_date", "label"]
    dataset = read_dataset(write_rows_to_workbook(tmp_path / "t.xlsx", [header, *rows], is_1904))
    assert dataset.table.cells.row(2) == (9000, 80 * 86_400, convert_to_seconds("2024-01-05"))


def test_points_in_a_workbooks_text_cells_separate_thousands_beside_decimal_commas(tmp_path):
    rows = [["n", "x", "label"], ["1.234", "0,5", "a"], ["2.345", "1,25", "b"], ["7", "3,5", "a"]]
    dataset = read_dataset(write_rows_to_workbook(tmp_path / "t.xlsx", rows))
    assert dataset.table.cells.row(0) == (1234, 0.5)


def test_a_single_row_may_hold_a_vector():
    schema = read_dataset({"v": np.eye(4)[:, :2] / 2, "n": [0.5, 1, 4, 3]}, y=[0, 1] * 2).schema
    for vector in ([1.5, 2], "[1.5, 2]", "[1.5 2. ]"):
        (values,) = read_values({"v": vector, "n": 3}, schema)
        assert np.concatenate(values).tolist() == [1.5, 2, 3]


RECORDS = [{"text": f"t{i}", "meta": {"size": i / 2}, "label": ["a"][: i % 2]} for i in range(4)]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, RECORDS)),
        "\ufeff" + json.dumps(RECORDS, indent=1),
        f"```\n{json.dumps(RECORDS)}\n```",
    ],
)
def test_json_records_are_a_table(tmp_path, text):
    (tmp_path / "t").write_text(text, "utf-8")
    cells = read_table(tmp_path / "t").cells
    assert cells.row(1, named=True) == {"text": "t1", "meta.size": 0.5, "label": "['a']"}


def test_a_directory_of_parquet_parts_is_one_table(tmp_path):
    for name, size in [("town=Bern/part-0", 1), ("town=Oslo/part-1", 2), ("_temporary/part-2", 3)]:
        pl.DataFrame({"size": [size]}).write_parquet(tmp_path / f"{name}.parquet", mkdir=True)
    (tmp_path / "_SUCCESS").touch()
    assert read_table(tmp_path).cells.rows() == [(1, "Bern"), (2, "Oslo")]


def test_a_zeek_log_keeps_its_field_names(tmp_path):
    directives = (
        "#separator \\x09\n#path\tdns\n#fields\tts\tport\tproto\n#types\ttime\tport\tenum\n"
    )
    (tmp_path / "dns.log").write_text(directives + "1.5\t53\tudp\n2.5\t-\ttcp\n#close\tnow\n")
    cells = read_table(tmp_path / "dns.log").cells
    assert cells.to_dict(as_series=False) == {
        "ts": ["1.5", "2.5"],
        "port": ["53", "-"],
        "proto": ["udp", "tcp"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("% a, b\n@RELATION r\n@attribute a numeric\n@data\n1,x\n", "ARFF"),
        ("+1 1:0.5 3:2\n-1 2:1\n+1 1:1 2:1e-3\n", "libsvm"),
        ('[{"annotations": [], "data": {"text": "a"}}]', "Export CSV"),
        ('{"a": 1}\n{"a": ', "not valid JSON"),
    ],
)
def test_other_text_formats_are_rejected_by_name(tmp_path, text, message):
    (tmp_path / "t").write_text(text)
    with pytest.raises(TuneError, match=message):
        read_table(tmp_path / "t")


def test_order_numbers_that_start_with_a_hash_are_data_and_a_commented_row_gets_a_note(tmp_path):
    for hashed_count, row_count in [(10, 30), (1, 29)]:
        lines = [f"{'#' * (2 < i <= 2 + hashed_count)}{100 + i},0.5,a" for i in range(30)]
        (tmp_path / "t.csv").write_text("\n".join(["order,x,label", *lines]))
        table = read_table(tmp_path / "t.csv")
        assert (len(table), len(table.notes)) == (row_count, 30 - row_count)


def test_repeated_names_get_a_note(tmp_path):
    (tmp_path / "t.csv").write_text("score,score,label\n1,2,a\n3,4,b\n")
    assert '"score", which are matched by order' in read_table(tmp_path / "t.csv").notes[0]
