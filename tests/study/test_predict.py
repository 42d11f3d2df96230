"""`tune predict` gives each row back as it was typed, with a prediction."""

import csv
import os
from datetime import date
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import tuner
from tuner.config import ReadOptions
from tuner.errors import TuneError
from tuner.files import write_atomically
from tuner.io import delimited
from tuner.io.reading import read_table


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Predicts Low for a negative size, and High for a positive one."""
    directory = tmp_path_factory.mktemp("predict")
    sizes = [(-1) ** i * (1 + i * 7 % 10 / 7) for i in range(60)]
    rows = [
        f"{size:.2f},{['Oslo', 'Bern', 'Rome'][i % 3]},{['High', 'Low'][i % 2] * (i < 24)}"
        for i, size in enumerate(sizes)
    ]
    (directory / "t.csv").write_text("\n".join(["size,town,label", *rows]))
    tuner.run(directory / "t.csv", trials=4, storage=directory / "s.db").export(directory / "m")
    return directory / "m"


@pytest.fixture
def predict(run_cli, model):
    def run(text, *options):
        Path("new.csv").write_text(text)
        return run_cli("predict", model, "new.csv", *options)

    return run


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


def test_columns_are_matched_by_name_and_cells_pass_through(predict):
    result = predict('code;TOWN;Size\n007;Oslo;+2,00\n"a;b";Paris;-1,50\n1e5;;\nx;Bern;big\n')
    rows = parse_csv(result.stdout)
    assert [list(row.values())[:3] for row in rows] == [
        ["007", "Oslo", "+2,00"],
        ["a;b", "Paris", "-1,50"],
        ["1e5", "", ""],
        ["x", "Bern", "big"],
    ]
    assert [row["prediction"] for row in rows[:2]] == ["High", "Low"]
    assert 'Row 5 of new.csv has "big"' in result.stderr
    assert '"Paris"' in result.stderr


@pytest.mark.parametrize(
    "text", ["-2 Oslo\n", "-2,Oslo,High\n", "-2,Oslo,\n", "town,size\nOslo,-2"]
)
def test_a_single_row_is_predicted_with_or_without_header_and_label(predict, text):
    assert [row["prediction"] for row in parse_csv(predict(text).stdout)] == ["Low"]


def test_probabilities_are_those_of_the_loaded_model(predict, model):
    (row,) = parse_csv(predict("size,town\n0.4,Bern\n", "--probabilities").stdout)
    expected = tuner.load(model).predict_proba({"size": 0.4, "town": "Bern"})[0]
    written = [float(row[f"probability_{name}"]) for name in ("High", "Low")]
    assert written == pytest.approx(expected, abs=1e-5)
    assert float(row["confidence"]) == max(written)


def test_a_missing_column_is_named(predict):
    result = predict("weight,town\n1,Oslo\n")
    assert result.status == 2
    assert 'no column "size"' in result.stderr


FORMULAS = "size,town,=note\n-1.5,Oslo,=1+1\n+2,Bern,@SUM(A1)\n-1e1,Rome,-2+3\n1,Oslo,-\n"


def test_formulas_gain_an_apostrophe_that_reading_removes(predict):
    predict(FORMULAS, "--out", "out.csv")
    rows = parse_csv(Path("out.csv").read_text())
    assert [row["'=note"] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-2+3", "-"]
    assert [row["size"] for row in rows] == ["-1.5", "+2", "-1e1", "1"]
    assert read_table("out.csv").cells[:, :3].equals(read_table("new.csv").cells)


def test_formulas_are_text_in_a_workbook(predict):
    predict(FORMULAS, "--out", "out.xlsx")
    size, _, note, *_ = openpyxl.load_workbook("out.xlsx").active[2]
    assert (size.value, note.value, note.data_type) == (-1.5, "=1+1", "s")


def test_an_earlier_prediction_is_kept_beside_the_new_one(predict):
    (row,) = parse_csv(predict("size,town,prediction\n2,Oslo,mine\n").stdout)
    assert (row["prediction"], row["prediction (2)"]) == ("High", "mine")


def test_the_input_is_never_overwritten(predict):
    Path("link.csv").symlink_to("new.csv")
    for out in ("new.csv", "link.csv"):
        assert predict("size,town\n1,Oslo\n", "--out", out).status == 2
        assert Path("new.csv").read_text() == "size,town\n1,Oslo\n"


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx", "out.parquet", "out.tsv.gz"])
def test_batches_are_written_in_order_and_a_late_failure_changes_nothing(predict, monkeypatch, out):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 300)
    text = "size,town\n" + "2,Oslo\n-2,Bern\n-3,Rome\n" * 100
    assert predict(text, "--out", out).status == 0
    assert predict(text + "1,Oslo,x\n", "--out", out).status == 2
    assert read_table(out).cells["prediction"].to_list() == ["High", "Low", "Low"] * 100
    assert {path.name for path in Path().iterdir()} == {"new.csv", out}


def test_an_atomic_write_keeps_the_mode_and_rejects_a_directory(tmp_path):
    path = tmp_path / "private"
    path.touch(0o600)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    with pytest.raises(TuneError, match="is a directory"), write_atomically(tmp_path):
        pass


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("comment", ["", "# checked\n"])
def test_a_row_of_empty_cells_is_predicted_unless_it_pads_the_end(
    predict, model, separator, comment
):
    text = f"size,town\n,\n2,Oslo\n,\n{comment}-,-\n-2,Bern\n,\n,\n".replace(",", separator)
    rows = parse_csv(predict(text).stdout)
    assert [row["size"] for row in rows] == ["", "2", "", "-", "-2"]
    assert [row["prediction"] for row in rows] == tuner.load(model).predict("new.csv").tolist()


def test_blank_and_ruled_lines_and_a_footer_are_not_predicted(predict):
    text = "size,town\n---,---\n2,Oslo\n\n-2,Bern\n3,Rome\n,\nSource: the registry,\n"
    assert [row["size"] for row in parse_csv(predict(text).stdout)] == ["2", "-2", "3"]


@pytest.mark.parametrize(
    "text",
    [
        "size,town\nbig,Paris\n" + "1,Oslo\n2,Bern\n" * 4,
        "size,town,x\nbig,,\n" + "1,Oslo,3\n2,Bern,4\n" * 4,
        "town,size\n" + "Oslo,1\nBern,2\n" * 4 + "New York,\n",
    ],
)
def test_an_odd_first_or_last_row_is_not_taken_for_units_or_a_footnote(predict, text):
    assert [row["town"] for row in parse_csv(predict(text).stdout)] == [
        row["town"] for row in parse_csv(text)
    ]


def test_parquet_columns_keep_their_types(run_cli, model):
    cells = pl.DataFrame(
        {"size": [2, -2], "town": "Oslo", "day": date(2024, 3, 5), "v": [[1, 2], [3, 4]]}
    )
    cells.write_parquet("new.parquet")
    run_cli("predict", model, "new.parquet", "--out", "out.parquet", "--probabilities")
    written = pl.read_parquet("out.parquet")
    assert written[:, :4].schema == cells.schema
    assert written.rows()[1][:5] == (*cells.row(1), "Low")


def test_a_class_such_as_1_10_keeps_its_zero_in_a_workbook(run_cli):
    rows = [
        f"{(-1) ** index * (2 + index / 100)},{['1.1', '1.10'][index % 2]}" for index in range(40)
    ]
    Path("t.csv").write_text("\n".join(["size,label", *rows]))
    tuner.run("t.csv", trials=2).export("m")
    run_cli("predict", "m", "t.csv", "--out", "out.xlsx")
    assert read_table("out.xlsx").cells["prediction"][:2].to_list() == ["1.1", "1.10"]


def test_an_empty_row_of_a_workbook_keeps_its_index(run_cli, model):
    book = openpyxl.Workbook()
    for row in (["size", "town"], [2, "Oslo"], [], [-2, "Bern"]):
        book.active.append(row)
    book.save("new.xlsx")
    rows = parse_csv(run_cli("predict", model, "new.xlsx").stdout)
    assert [row["size"] for row in rows] == ["2", "", "-2"]
    assert [row["prediction"] for row in rows] == ["High", "", "Low"]


def test_a_blank_line_in_a_single_column_is_a_missing_cell(tmp_path):
    (tmp_path / "one.csv").write_text("size\n2\n\n-2\n\n\n")
    table = read_table(tmp_path / "one.csv", ReadOptions(keep_empty_rows=True))
    assert table.row_numbers.tolist() == [2, 3, 4]


def test_long_text_can_be_read_in_a_workbook(predict):
    predict(f"size,town,remark\n1,Oslo,{'many expected_text ' * 20}\n", "--out", "out.xlsx")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert sheet.column_dimensions["C"].width > 50 and sheet["C2"].alignment.wrap_text


def test_redirected_output_is_utf_8_whatever_the_system_uses(start_process, model, tmp_path):
    (tmp_path / "new.csv").write_text("size,town\n2,東京\n", encoding="utf-8")
    options = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "encoding": "utf-8"}
    out, _ = start_process(
        "tuner", "predict", model, "new.csv", "--out", "-", **options
    ).communicate()
    assert parse_csv(out)[0]["town"] == "東京"


def test_output_that_nobody_reads_ends_quietly(start_process, model):
    for command in (["--help"], ["predict", model, model.parent / "t.csv"]):
        process = start_process("tuner", *command, env=os.environ | {"PYTHONUNBUFFERED": ""})
        process.stdout.close()
        assert process.stderr.read() == ""
