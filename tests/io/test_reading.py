"""Files and frames are read as the same cells, however they were saved."""

import csv
import gzip
import io
import random
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from tuner.config import ReadOptions
from tuner.errors import TuneError
from tuner.io import delimited, limits
from tuner.io.reading import read_table
from tuner.study.inputs import read_dataset, read_source_cells

NAMES = ["size", "weight", "town", "kind"]
ROWS = [
    [str(i * 7 % 11), f"{i * 3 % 7}.5", ["Oslo", "Bern", "Rome"][i % 3], ["cat", "dog"][i % 2]]
    for i in range(14)
]


def format_lines(separator=",", rows=(NAMES, *ROWS)):
    return "".join(separator.join(row) + "\n" for row in rows)


def insert_line(index, line):
    every = format_lines().splitlines(keepends=True)
    return "".join([*every[:index], line + "\n", *every[index:]])


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


def get_cells(table):
    return [[(cell or "").strip() for cell in row] for row in table.cells.rows()]


SAVED_VARIANTS = {
    "semicolons": format_lines(";"),
    "tabs": format_lines("\t"),
    "bars": format_lines("|"),
    "runs of spaces": "".join(" " + line for line in format_lines("   ").splitlines(keepends=True)),
    "spaces and tabs": format_lines(" \t "),
    "spaces around cells": format_lines(" , "),
    "gzip under a plain name": gzip.compress(format_lines().encode()),
    "byte-order mark": "\ufeff" + format_lines(),
    "byte-order marks of many saves": "\ufeff" * 3 + format_lines(),
    "CRLF": format_lines().replace("\n", "\r\n"),
    "CR": format_lines().replace("\n", "\r"),
    "doubled CR": format_lines().replace("\n", "\r\r\n"),
    "no final newline": format_lines().rstrip(),
    "all quoted": format_lines(",", [[f'"{cell}"' for cell in row] for row in (NAMES, *ROWS)]),
    "quotes and spaces": format_lines(
        " , ", [[f'"{cell}"' for cell in row] for row in (NAMES, *ROWS)]
    ),
    "single quotes": format_lines(",", [[f"'{cell}'" for cell in row] for row in (NAMES, *ROWS)]),
    "comments first": "# made by hand, in 2020\n#\n" + format_lines(),
    "many comments": "# about\n" * 500 + format_lines(),
    "comment with a quote": insert_line(3, '# see,"the notes'),
    "row commented out": insert_line(3, "#1,2.5,Oslo,cat"),
    "header as a comment": "# " + format_lines(),
    "title": "Pets of the town\n\n" + format_lines(),
    "title as wide as the table": "Pets of Oslo, Bern, Rome, and more\n" + format_lines(),
    "title over spaces": "Some of the pets of the town\n" + format_lines(" "),
    "other comment marks": "% about\n" + insert_line(5, "// more"),
    "ruled header": insert_line(1, "-----+-----+---"),
    "padded title": "Pets,,,\nExported,2024-05-01,,\n,,,\n" + format_lines(),
    "separator line": "sep=;\n" + format_lines(";"),
    "group headings": "body,body,place,answer\n" + format_lines().replace("kind", "label"),
    "units": insert_line(1, "cm,kg,,"),
    "one unit and a dash": insert_line(1, "$,-,,"),
    "units and how they were sampled": insert_line(1, "cm,kg,,\nMin,Avg,Smp,Smp"),
    "a survey's kinds of answer": insert_line(1, "Open-Ended Response,,Oslo,Response"),
    "Markdown's ruled line": insert_line(1, ":---,---:,:---:,---"),
    "units as dashes": insert_line(1, "-,-,,"),
    "empty rows": insert_line(4, "\n,,,\n  ") + "\n\n",
    "repeated header": insert_line(6, ",".join(NAMES)),
    "total": format_lines() + "Total,45.5,,\n",
    "footnotes": format_lines() + "\nSource: the town hall\n(14 rows)\n",
    "code fence": "```csv\n" + format_lines() + "```\n",
    "separator after each row": format_lines(",", [NAMES, *([*row, ""] for row in ROWS)]),
}


@pytest.mark.parametrize("variant", SAVED_VARIANTS)
def test_a_table_reads_the_same_however_it_was_saved(write_file, variant):
    table = read_table(write_file(SAVED_VARIANTS[variant]))
    assert table.cells.columns[:3] == NAMES[:3]
    assert get_cells(table) == ROWS


@pytest.mark.parametrize("seed", range(150))
def test_random_tables_in_random_dialects_read_back_equal(write_file, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", rng.choice([1500, 1 << 20]))
    separator, mark = rng.choice(",;\t|"), rng.choice(".,")
    pieces = ["fee", "é", "名", " so ", '5" disk', '"', ",", ";", "|", "\n", "'", "#", "\\"]
    makers = [
        lambda: str(rng.randint(-999, 999)),
        lambda: f"{rng.gauss(0, 50):.2f}".replace(".", mark),
        lambda: rng.choice(["red", "dark blue", "green", ""]),
        lambda: "a" + "".join(rng.choices(pieces, k=rng.randint(0, 5))) + "z",
    ]
    chosen = [makers[0], makers[1], *rng.choices(makers, k=rng.randint(0, 5))]
    rng.shuffle(chosen)
    rows = [[make() for make in chosen] for _ in range(rng.randint(8, 200))]
    header = [f"field {chr(97 + index)}" for index in range(len(chosen))] * rng.randint(0, 1)
    text = io.StringIO()
    text.write(rng.choice(["", "\ufeff", "# a comment\n"]))
    quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending)
    gaps = rng.choice([0, 0.05])
    for row in [header] * bool(header) + rows:
        writer.writerow(row)
        text.write(ending * (rng.random() < gaps))
    content = text.getvalue().encode()
    table = read_table(write_file(rng.choice([content, gzip.compress(content)])))
    assert get_cells(table) == rows
    assert (table.cells.columns if table.has_header else []) == header


def test_rows_are_numbered_as_a_spreadsheet_shows_them(write_file):
    text = 'Title\n\nn,note\n1,"two\nlines"\n\n# aside\n2,x\n3,y\n4,z\n'
    assert read_table(write_file(text)).row_numbers.tolist() == [4, 7, 8, 9]


@pytest.mark.parametrize("row", ["1,2.5,Oslo", "1,2.5,Oslo,cat,x", "7", '1,2.5,"Oslo,cat,x'])
@pytest.mark.parametrize("index", [2, 7, 15])
def test_a_ragged_row_is_rejected_by_number(write_file, row, index):
    with pytest.raises(TuneError, match=rf"row {index + 1} of t.csv has \d cell"):
        read_table(write_file(insert_line(index, row)))


def test_joined_files_with_columns_in_another_order_are_rejected(write_file):
    swapped = [row[::-1] for row in (NAMES, *ROWS)]
    with pytest.raises(TuneError, match=r"row 16 of t.csv repeats the header in another order"):
        read_table(write_file(format_lines() + format_lines(",", swapped)))


def test_a_short_row_is_not_hidden_by_a_long_one(write_file):
    with pytest.raises(TuneError, match="row 4 "):
        read_table(write_file(insert_line(3, "1,2.5,Oslo\n1,2.5,Oslo,cat,x")))


def test_rows_that_all_stop_before_their_empty_label_are_unlabeled(write_file):
    rows = [row if index < 4 else row[:3] for index, row in enumerate(ROWS)]
    for header in ([NAMES], []):
        for separator in "\t ,":
            dataset = read_dataset(write_file(format_lines(separator, header + rows)))
            assert dataset.labels.tolist() == [0, 1, 0, 1] + [-1] * 10


def test_rows_that_lack_a_middle_cell_are_not_shifted(write_file):
    rows = [row if index % 3 else row[:2] + row[3:] for index, row in enumerate(ROWS)]
    with pytest.raises(TuneError, match="row 2 "):
        read_table(write_file(format_lines(" ", [NAMES, *rows])))


def test_a_row_that_starts_with_a_hash_is_data_in_a_column_of_words(write_file):
    rows = [["#12", "1"], ["#blessed all day", "2"], ["plain", "3"], ["#ff0000", "4"]]
    assert get_cells(read_table(write_file(format_lines(",", [["tag", "n"], *rows])))) == rows


def test_an_unlabeled_text_that_starts_with_a_hash_is_no_comment(write_file):
    rows = [["card is lost", "a"], ["fee too high", "b"], ["# Steps to take", ""], ["why so", ""]]
    assert get_cells(read_table(write_file(format_lines(",", [["text", "label"], *rows])))) == rows
    texts = [row[:1] for row in rows]
    assert (
        get_cells(
            read_table(write_file(format_lines(",", [["text"], *texts])), expected_names=["text"])
        )
        == texts
    )


def test_quotes_that_are_just_characters_lose_no_rows(write_file):
    rows = [['"Hello', "a"], ["fine", "b"], ['a 5"', "a"], ['"So" he message', "b"], ["end", "a"]]
    assert get_cells(read_table(write_file(format_lines("\t", [["text", "label"], *rows])))) == rows


def test_backslash_escapes_are_understood(write_file):
    table = read_table(write_file('text,n\n"say \\"a, b\\" now",1\nplain,2\nmore,3\n'))
    assert get_cells(table)[0] == ['say "a, b" now', "1"]


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("red,small,yes\nblue,big,no\nred,big,no\nblue,small,yes\n", False),
        ("colour,size,buy\nred,small,yes\nblue,big,no\nred,big,no\nblue,small,yes\n", True),
        ("0,1,2\n0.5,1.5,1\n0.2,1.1,0\n0.7,3.5,1\n", True),
        ("2019,2020,2021,fate\n" + "5,7,9,up\n4,4,3,down\n" * 4, True),
        ("2020-01,2020-02,fate\n" + "5,7,up\n4,4,down\n" * 4, True),
        ("1.5,2.5,y\n" + "5,7,n\n4,4,m\n" * 4, False),
        ("0,5 1,5 1\n2,5 3,5 0\n", False),
        (",text\n0,my card is lost\n1,the fee is high\n2,why so\n", True),
        ("1,2,3\n4,5,6\n7,9,9\n", False),
        ("?,2.5,a\n1,3.5,b\n2,4.5,a\n", False),
        ("0,0,rare\n" + "5,7,up\n4,4,down\n" * 4, False),
        ("-1 0.30 0 0 1 0.5000\n", False),
        (
            "ham\tsee you at the station at noon, ok\nspam\twin a prize\nham\tyes\nspam\tcall\n",
            False,
        ),
    ],
)
def test_a_header_is_told_from_data(write_file, text, header):
    table = read_table(write_file(text))
    assert (table.has_header, len(table)) == (header, text.count("\n") - header)


def test_row_names_without_a_heading_do_not_shift_the_columns(write_file):
    rows = [[str(index + 1), *row] for index, row in enumerate(ROWS)]
    table = read_table(write_file(format_lines(" ", [NAMES, *rows])))
    assert table.cells["town"].to_list() == [row[2] for row in ROWS]


def test_repeated_and_blank_names_become_distinct(write_file):
    table = read_table(write_file("a,a,,*,label\n1,2,3,0,x\n4,5,6,1,y\n"))
    assert table.cells.columns == ["a", "a (2)", "column 3", "[*]", "label"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_and_then_read(write_file, encoding):
    path = write_file(format_lines().replace("Bern", "Zürich").encode(encoding))
    with pytest.raises(TuneError, match="encoding='cp1252'"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding=encoding)).cells["town"][1] == "Zürich"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n\n# nothing\n", "is empty|no rows"),
        (b"a,b,label\n", "no rows"),
        (b"<html>", "markup"),
        (b"%PDF-1.4", "not in a supported format"),
        (gzip.compress(format_lines().encode())[:-12], "truncated"),
        (b"PK\x03\x04broken", "not a readable workbook"),
        (b"PAR1\x15broken", "damaged Parquet"),
    ],
)
def test_a_file_that_is_no_table_is_rejected(write_file, content, message):
    with pytest.raises(TuneError, match=message):
        read_table(write_file(content))


def test_a_separator_that_is_not_known_is_named_as_the_cause(write_file):
    with pytest.raises(TuneError, match=r"only one column.*Separate cells by"):
        read_dataset(write_file(format_lines("::")))


def test_limits_are_rejected_by_name(write_file, monkeypatch):
    with pytest.raises(TuneError, match="over 20,000 columns"):
        read_table(write_file(("1," * 30_000 + "1\n") * 2))
    with pytest.raises(
        TuneError, match=r'row 3 of t.csv has over 1,000,000 characters in column "b'
    ):
        read_table(write_file(f"a,b\n1,x\n2,{'y' * 1_000_001}\n3,z\n"))
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 100)
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(TuneError, match="characters in a line"):
        read_table(write_file(gzip.compress(b"x" * 100_000)))


def test_a_file_of_many_batches_keeps_its_values_and_names_a_late_stray(write_file, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 400)
    values = np.random.default_rng(0).normal(size=(300, 2)).round(2)
    rows = [[*map(str, row), "ab"[index % 2]] for index, row in enumerate(values)]
    rows[200][0], rows[250][1], rows[100] = "NA", "oops", ["?", "?", ""]
    values[200, 0] = values[250, 1] = values[100] = np.nan
    dataset = read_dataset(write_file(format_lines(",", [["x", "z", "label"], *rows])))
    np.testing.assert_array_equal(dataset.table.cells.to_numpy(), values)
    assert 'Row 252 of t.csv has "oops"' in dataset.notes[0]
    assert read_source_cells(dataset, np.array([250, 3])).rows() == [
        tuple(rows[250]),
        tuple(rows[3]),
    ]


def test_a_late_thousands_point_is_not_taken_for_a_decimal_one(write_file, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 400)
    rows = [["1,125", "0,5", "a"], ["2,5", "7", "b"]] * 100 + [["1.250", "oops", "a"]]
    dataset = read_dataset(write_file(format_lines(";", [["x", "z", "label"], *rows])))
    assert dataset.table.cells["x"].to_list() == [1.125, 2.5] * 100 + [1250]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["987", "1.250", "2.375", "12.001", "3.125", "4.625"], [987, 1250]),
        (["987", "1.125", "2.375", "12.001", "3.125", "4.625"], [987, 1.125]),
        (["10", "12.500", "13.250", "9.750", "8.375", "11.125"], [10, 12.5]),
        (["9.870", "1.250", "2.375", "12.001", "3.125", "4.625"], [9.87, 1.25]),
    ],
)
def test_points_group_thousands_where_decimals_would_be_written_otherwise(
    write_file, texts, values
):
    rows = [[text, f"Lee, {text[0]}", "ab"[index % 2]] for index, text in enumerate(texts)]
    dataset = read_dataset(write_file(format_lines(";", [["n", "who", "label"], *rows])))
    assert dataset.table.cells["n"][:2].to_list() == values


def test_classes_keep_their_spelling_in_large_files(write_file, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 400)
    codes = ["007", "1.1", "1.10"]
    rows = [
        [f"{index % 7}.5", codes[index % 3] * (index < 30), f"{index % 5}.5"]
        for index in range(300)
    ]
    path = write_file(format_lines(",", [["x", "code", "z"], *rows]))
    dataset = read_dataset(path, ReadOptions(label="code", unlabeled=path, test=path))
    assert dataset.classes == ("1.1", "1.10", "007")
    assert dataset.test_labels[:3].tolist() == dataset.hidden_labels[300:303].tolist() == [2, 0, 1]


def make_measurements(count=400):
    values = np.random.default_rng(0).normal(size=(count, 3)).round(3)
    return [
        ["x", "z", "w", "label"],
        *([*map(str, row), "ab"[index % 2]] for index, row in enumerate(values)),
    ]


def replace_row(index, row):
    rows = make_measurements()
    rows[3][1], rows[index] = "NA", row
    return format_lines(",", rows)


IRREGULAR_VARIANTS = {
    "none": replace_row(200, ["1", "2", "3", "a"]),
    "a byte-order mark": "\ufeff" + format_lines(",", make_measurements()),
    "a mark and no header": "\ufeff" + format_lines(",", make_measurements()[1:]),
    "a title": "Readings,,,\n" + format_lines(",", make_measurements()[1:]),
    "a header of two lines": '"x\nin cm"' + format_lines(",", make_measurements())[1:],
    "a commented header": "# " + format_lines(",", make_measurements()),
    "a guarded formula": replace_row(200, ["1", "2", "3", "'=a"]),
    "a row of missing cells": replace_row(200, ["NA", "NA", "NA", ""]),
    "a last row of missing cells": replace_row(400, ["NA", "NA", "NA", ""]),
    "another spelling of missing": replace_row(200, ["?", "null", "1", "a"]),
    "infinity": replace_row(200, ["1", "inf", "1", "a"]),
    "a blank line": replace_row(200, []),
    "a repeated header": replace_row(200, make_measurements()[0]),
    "a total": replace_row(400, ["Total", "1", "2", ""]),
    "blank lines at the end": format_lines(",", make_measurements()) + "\r\n\r\n",
    "bare carriage returns": format_lines(",", make_measurements()).replace("\n", "\r"),
    "carriage returns halfway": format_lines(",", make_measurements()[:9])
    + format_lines(",", make_measurements()[9:]).replace("\n", "\r"),
    "aligned columns": format_lines("   ", [["", *row, ""] for row in make_measurements()]),
    "cells of many lines": format_lines(
        ",", [[f'"{r[0][:2]},\r\n""a""\nb"', *r] for r in make_measurements()]
    ),
    "a start like compressed data": format_lines(
        ",", [["x^" + row[0][:2], *row] for row in make_measurements()]
    ),
}


@pytest.mark.parametrize("variant", IRREGULAR_VARIANTS)
def test_a_large_file_is_read_as_a_small_one_is(write_file, monkeypatch, variant):
    def read_summary():
        dataset = read_dataset(write_file(IRREGULAR_VARIANTS[variant]))
        return (
            dataset.row_numbers.tolist(),
            dataset.features_digest,
            dataset.labels_digest,
            dataset.notes,
        )

    with monkeypatch.context() as line_by_line:
        line_by_line.setattr(delimited, "_MAX_PATTERN_WIDTH", 0)
        expected = read_summary()
    assert len(expected[0]) >= 399
    monkeypatch.setattr(delimited, "BATCH_CHARACTERS", 2000)
    assert read_summary() == expected


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_past_notes_titles_and_margins(tmp_path):
    typed = [[None, int(a), float(b), c, d] for a, b, c, d in ROWS]
    data = [[], ["Pets"], [None, *NAMES], [None, "-", "-"], *typed, [], [None, "Total", 4.5]]
    table = read_table(
        write_workbook(tmp_path / "a b.xlsx", Notes=[["About"], ["this"]], Data=data)
    )
    assert (table.cells.columns, get_cells(table), table.row_numbers[0]) == (NAMES, ROWS, 5)


def test_a_workbook_keeps_small_numbers_codes_and_dates(tmp_path):
    row = [1.25e-12, "007", date(2020, 1, 2), datetime(2020, 1, 2, 3, 4), time(3, 4), True]
    path = write_workbook(tmp_path / "t.xlsx", Data=[list("abcdef"), row])
    expected = ["1.25e-12", "007", "2020-01-02", "2020-01-02 03:04:00", "03:04:00", "true"]
    assert get_cells(read_table(path)) == [expected]


def test_number_cells_are_not_read_by_the_decimal_comma_of_text_cells(tmp_path):
    rows = [[1.125 + index, f"{index},5", f"{index},25", "ab"[index % 2]] for index in range(6)]
    dataset = read_dataset(
        write_workbook(tmp_path / "t.xlsx", Data=[["a", "b", "c", "label"], *rows])
    )
    assert dataset.table.cells.row(1) == (2.125, 1.5, 1.25)


def test_a_workbook_has_durations_of_over_a_day(tmp_path):
    rows = [[timedelta(hours=hours), "ab"[hours % 2]] for hours in (2, 23, 25, 70)]
    dataset = read_dataset(write_workbook(tmp_path / "t.xlsx", Data=[["took", "label"], *rows]))
    assert (dataset.table.cells["took"] / 3600).to_list() == [2, 23, 25, 70]


def test_two_sheets_with_tables_need_a_choice(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", Old=[NAMES, *ROWS], New=[NAMES, *ROWS[:9]])
    with pytest.raises(TuneError, match=r'"Old", "New". Choose with sheet='):
        read_table(path)
    assert [len(read_table(path, ReadOptions(sheet=s))) for s in ("new", 1)] == [9, 14]


def test_a_far_stray_cell_is_rejected_before_it_exhausts_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(TuneError, match="stray cell"):
        read_table(tmp_path / "t.xlsx")


def test_typed_sources_give_the_same_dataset_as_text(write_file, tmp_path):
    text = "n,when,town,label\n1.5,2020-01-02,Oslo,1\n,2020-03-04,,2\n2.5,,Bern,\n"
    text += "4,2021-01-01,Oslo,1\n"
    path = write_file(text)
    frame = pd.read_csv(path, parse_dates=["when"])
    frame.to_parquet(tmp_path / "t[1].parquet")
    sources = [frame, frame.convert_dtypes(), frame.astype({"town": "category"})]
    sources += [pl.read_csv(path, try_parse_dates=True), tmp_path / "t[1].parquet"]
    clean = read_dataset(path)
    for source in sources:
        dataset = read_dataset(source)
        assert dataset.features_digest == clean.features_digest
        assert (dataset.labels.tolist(), dataset.class_values) == ([0, 1, -1, 0], (1, 2))


def test_a_flat_list_is_one_column_of_texts_and_never_a_row():
    texts = [f"please help with item {name}" for name in "abcdef"]
    assert read_dataset(texts, y=[0, 1] * 3).column_types == {"column 1": "text"}
    with pytest.raises(TuneError, match="needs rows and columns"):
        read_dataset(np.arange(6.0), y=[0, 1] * 3)


def test_a_column_of_vectors_is_spread_into_numbers():
    rows = np.random.default_rng(0).normal(size=(6, 3))
    for frame in (pl.DataFrame({"v": rows}), pd.DataFrame({"v": list(rows)})):
        np.testing.assert_array_equal(read_dataset(frame, y=[0, 1] * 3).table.cells, rows)


def test_npz_holds_arrays_and_never_objects(tmp_path):
    rows = np.random.default_rng(0).normal(size=(6, 2, 2))
    np.savez(tmp_path / "t.npz", X=rows, y=[0, 1, 2, -1, -1, -1])
    dataset = read_dataset(tmp_path / "t.npz")
    np.testing.assert_array_equal(dataset.table.cells.to_numpy(), rows.reshape(6, 4))
    assert dataset.labels.tolist() == [0, 1, 2, -1, -1, -1]
    np.savez(tmp_path / "t.npz", X=np.array([[{}, 1]], object))
    with pytest.raises(TuneError, match="never loaded"):
        read_dataset(tmp_path / "t.npz")
