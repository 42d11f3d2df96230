"""The labeling loop, through the command line. In blobs.csv, row r is of class (r - 2) % 3."""

import csv
import random
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import tuner
from tuner.storage.database import Database
from tuner.storage.studies import load_study
from tuner.study import run as run_module

CLASSES = ("ant", "bee", "cat")
UNLEARNED_NOTE = "has not learned"


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows, encoding="utf-8", **dialect):
    with Path(path).open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def get_expected_label(line):
    return CLASSES[(int(line["row"]) - 2) % 3]


def suggest_and_fill_sheet(run_cli, *arguments):
    result = run_cli("suggest", *arguments, "--out", "sheet.csv")
    assert result.status == 0, result.stderr
    lines = [line | {"label": get_expected_label(line)} for line in read_rows("sheet.csv")]
    write_rows("sheet.csv", lines)
    return lines


def export_labels(run_cli, key_column="x"):
    result = run_cli("label", "--out", "all.csv")
    assert result.status == 0, result.stderr
    return {row[key_column]: row["label"] for row in read_rows("all.csv") if row["label"]}


def is_usage_error(result, *expected_texts):
    return result.status == 2 and all(str(word) in result.stderr for word in expected_texts)


def test_one_iteration_adds_labels_and_does_not_modify_the_table(run_cli, blobs_csv):
    table = blobs_csv.read_bytes()
    run_cli("run", blobs_csv, "--trials", 4)
    lines = suggest_and_fill_sheet(run_cli)
    assert list(lines[0]) == ["row", "x", "y", "z", "guess", "confidence", "why", "label"]
    assert all(line["x"] == read_rows(blobs_csv)[int(line["row"]) - 2]["x"] for line in lines)
    assert all(
        line["guess"] in CLASSES and 0.33 <= float(line["confidence"]) <= 1 for line in lines
    )
    assert run_cli("label", "sheet.csv", "--json").json["new"] == 10
    result = run_cli("run", "--trials", 4)
    assert "10 new" in result.stderr
    assert "24 labels (round 1)" in result.stdout and "34 labels (round 2)" in result.stdout
    with Database() as database:
        round_ = load_study(database).get_round()
        selected_rows = set(round_.row_numbers[~round_.dataset.is_random_sample])
        assert round_.setup["starts"]
    assert selected_rows == {int(line["row"]) for line in lines if "uncertain" in line["why"]}
    assert len(selected_rows) == 8
    assert run_cli("label", "sheet.csv", "--json").json["unchanged"] == 10
    assert run_cli("run", "--trials", 4, "--json").json["round"] == 2
    assert not {line["row"] for line in lines} & {
        line["row"] for line in suggest_and_fill_sheet(run_cli)
    }
    assert blobs_csv.read_bytes() == table


@pytest.mark.parametrize("last", [{}, {"label": ""}, {"size": "big"}])
def test_the_loop_starts_with_no_labels_and_no_study(run_cli, blobs_csv, last):
    rows = [{name: row[name] for name in "xyz"} | last for row in read_rows(blobs_csv)]
    write_rows(
        blobs_csv,
        [row | {"size": "small"} if "size" in row and float(row["x"]) < 1 else row for row in rows],
    )
    suggest_and_fill_sheet(run_cli, blobs_csv, "-n", 12)
    assert run_cli("label", "sheet.csv").status == 0
    data = run_cli("run", "--trials", 2, "--json").json["data"]
    assert (data["labeled"], data["classes"]) == (12, list(CLASSES))


@pytest.mark.parametrize(("blank_count", "column"), [(3, "label"), (30, "size")])
def test_a_last_column_with_few_blanks_is_data_and_either_guess_is_stated(
    run_cli, blobs_csv, blank_count, column
):
    sizes = [""] * blank_count + ["big", "small"] * 75
    rows = zip(read_rows(blobs_csv), sizes, strict=False)
    write_rows(blobs_csv, [{"a": row["x"], "b": row["y"], "size": size} for row, size in rows])
    actual = run_cli("suggest", blobs_csv, "--out", "sheet.csv", "--json").json
    assert actual["label"] == column and 'the last column, "size"' in actual["notes"][0]


def test_a_rejection_of_a_guessed_label_column_says_how_to_add_one(run_cli, blobs_csv):
    rows = zip(read_rows(blobs_csv), ["big", "small", *["unknown"] * 3] * 30, strict=True)
    write_rows(blobs_csv, [{"a": row["x"], "b": row["y"], "size": size} for row, size in rows])
    assert is_usage_error(
        run_cli("suggest", blobs_csv, "--out", "sheet.csv"), '"size"', "--label label"
    )
    assert "--label" not in run_cli("suggest", "absent.csv", "--out", "sheet.csv").stderr
    assert len(suggest_and_fill_sheet(run_cli, blobs_csv, "--label", "label")) == 10


def test_an_answer_that_lost_its_leading_zeros_is_the_same_class(run_cli, blobs_csv):
    blobs_csv.write_text(
        blobs_csv.read_text().replace("ant", "007").replace("bee", "01").replace("cat", "1")
    )
    run_cli("run", blobs_csv, "--trials", 1)
    Path("sheet.csv").write_text("row,label\n50,7\n51,01\n52,1\n")
    assert run_cli("label", "sheet.csv", "--out", "all.csv", "--json").json["new_classes"] == []
    assert [row["label"] for row in read_rows("all.csv")[48:51]] == ["007", "01", "1"]


def test_a_sheet_may_come_back_sorted_partly_filled_and_in_another_dialect(run_cli, blobs_csv):
    lines = sorted(suggest_and_fill_sheet(run_cli, blobs_csv), key=lambda line: line["y"])
    returned_lines = [
        {"Label": f" {line['label'].upper()}" * (index < 6), "Row": line["row"], "note": "vérifié"}
        | {name: f"{float(line[name]):.2f}".replace(".", ",") for name in "xyz"}
        for index, line in enumerate(lines)
    ]
    write_rows("sheet.csv", returned_lines, "cp1252", delimiter=";")
    assert is_usage_error(run_cli("label", "sheet.csv"), "--encoding cp1252")
    for command in ("suggest", "label"):
        assert is_usage_error(run_cli(command, "--out", "sheet.csv"), "--force")
    summary = run_cli("label", "sheet.csv", "--encoding", "cp1252", "--json").json
    assert (summary["new"], summary["labeled"], summary["new_classes"]) == (6, 30, [])
    assert {line["x"]: line["label"] for line in lines[:6]}.items() <= export_labels(
        run_cli
    ).items()


def test_an_excel_sheet_round_trips(run_cli, blobs_csv):
    run_cli("suggest", blobs_csv, "--out", "sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    for cells in list(book.active.rows)[1:]:
        cells[-1].value = get_expected_label({"row": cells[0].value})
    book.save("sheet.xlsx")
    assert run_cli("label", "sheet.xlsx", "--json").json["new"] == 10


def test_a_likely_typo_is_reported_and_its_correction_removes_the_class(run_cli, blobs_csv):
    lines = suggest_and_fill_sheet(run_cli, blobs_csv)
    write_rows("sheet.csv", [lines[0] | {"label": "catt"}, lines[1] | {"label": "dog"}])
    stdout = run_cli("label", "sheet.csv").stdout
    assert f'"catt" (row {lines[0]["row"]}) is a new class, and may be a typo for "cat"' in stdout
    assert f'"dog" (row {lines[1]["row"]}) is a new class.' in stdout
    write_rows("sheet.csv", [lines[0] | {"label": "cat"}])
    assert run_cli("label", "sheet.csv", "--json").json["corrected"] == 1
    assert set(export_labels(run_cli).values()) == {*CLASSES, "dog"}


def test_a_question_mark_withdraws_a_label_and_the_row_is_not_asked_again(run_cli, blobs_csv):
    line = suggest_and_fill_sheet(run_cli, blobs_csv, "-n", 1)[0]
    run_cli("label", "sheet.csv")
    write_rows("sheet.csv", [line | {"label": "?"}])
    assert run_cli("label", "sheet.csv", "--json").json["labeled"] == 24
    rows = {int(line["row"]) for line in suggest_and_fill_sheet(run_cli, "-n", 10_000)}
    assert rows == set(range(26, 152)) - {int(line["row"])}


def test_a_sheet_may_name_rows_that_were_never_suggested(run_cli, blobs_csv):
    suggest_and_fill_sheet(run_cli, blobs_csv, "-n", 1)
    write_rows("own.csv", [{"row": 151, "label": "cat"}, {"row": 150, "label": "bee"}])
    assert run_cli("label", "own.csv", "--json").json["new"] == 2
    assert export_labels(run_cli)[read_rows(blobs_csv)[-1]["x"]] == "cat"


@pytest.mark.parametrize(
    ("corrupt_lines", "expected_text"),
    [
        (lambda a, b: [a | {"row": b["row"]}], "does not match"),
        (lambda a, b: [a | {"row": 999}], "does not match"),
        (lambda a, b: [a | {"row": ""}], "number"),
        (lambda a, b: [a | {"label": "ant"}, a | {"label": "bee"}], "two labels"),
    ],
)
def test_a_corrupt_sheet_is_rejected_atomically(run_cli, blobs_csv, corrupt_lines, expected_text):
    first, second, *rest = suggest_and_fill_sheet(run_cli, blobs_csv)
    write_rows("sheet.csv", [*rest, *corrupt_lines(first, second)])
    assert is_usage_error(run_cli("label", "sheet.csv"), expected_text)
    assert len(export_labels(run_cli)) == 24


def test_neither_unrecorded_answers_nor_other_files_are_replaced(run_cli, blobs_csv):
    suggest_and_fill_sheet(run_cli, blobs_csv)
    Path("other.csv").write_text("a,b\n1,2\n")
    files = {name: Path(name).read_bytes() for name in ("sheet.csv", "blobs.csv", "other.csv")}
    for name in files:
        assert is_usage_error(run_cli("suggest", "--out", name), name)
    for name in ("sheet.csv", "blobs.csv"):
        assert is_usage_error(run_cli("label", "--out", name), name)
    assert files == {name: Path(name).read_bytes() for name in files}
    run_cli("label", "sheet.csv")
    assert run_cli("suggest", "--out", "sheet.csv").status == 0


@pytest.mark.parametrize("recorded_first", [True, False])
def test_labels_follow_their_rows_through_a_shuffle_and_an_append(
    run_cli, blobs_csv, recorded_first
):
    rows = read_rows(blobs_csv)
    expected = {(row["x"], row["y"]): row["label"] for row in rows if row["label"]}
    expected |= {
        (line["x"], line["y"]): line["label"] for line in suggest_and_fill_sheet(run_cli, blobs_csv)
    }
    if recorded_first:
        run_cli("label", "sheet.csv")
    rows += [{"x": "9", "y": str(y), "z": "9", "label": ""} for y in range(5)]
    random.Random(0).shuffle(rows)
    write_rows(blobs_csv, rows)
    assert run_cli("label", "sheet.csv", "--out", "all.csv").status == 0
    assert {(r["x"], r["y"]): r["label"] for r in read_rows("all.csv") if r["label"]} == expected


def test_a_bare_row_number_is_rejected_when_it_could_mean_two_rows(run_cli, blobs_csv):
    line = suggest_and_fill_sheet(run_cli, blobs_csv, "-n", 1)[0]
    run_cli("label", "sheet.csv")
    write_rows(blobs_csv, read_rows(blobs_csv)[::-1])
    write_rows("own.csv", [{"row": line["row"], "label": "dog"}])
    assert is_usage_error(run_cli("label", "own.csv"), "more than one row")


def test_an_edited_row_is_rejected_until_an_id_identifies_it(run_cli, blobs_csv):
    rows = [{"ref": f"R{index:03}"} | row for index, row in enumerate(read_rows(blobs_csv))]
    write_rows(blobs_csv, rows)
    edited, deleted = suggest_and_fill_sheet(run_cli, blobs_csv, "-n", 2)
    run_cli("label", "sheet.csv")
    rows[int(edited["row"]) - 2]["x"] = "0.5"
    del rows[int(deleted["row"]) - 2]
    write_rows(blobs_csv, rows[::-1])
    assert is_usage_error(run_cli("run", "--trials", 2), edited["row"], deleted["row"], "--id")
    assert "no row has their id now: 1" in run_cli("run", "--trials", 2, "--id", "ref").stdout
    actual = export_labels(run_cli, key_column="ref")
    assert (len(actual), actual[edited["ref"]]) == (25, edited["label"])


def test_labels_typed_into_the_file_count_unless_a_sheet_disagrees(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 2)
    line, rows = suggest_and_fill_sheet(run_cli, "-n", 1)[0], read_rows(blobs_csv)
    run_cli("label", "sheet.csv")
    suggested_row = rows[int(line["row"]) - 2]
    suggested_row["label"] = "bee" if line["label"] == "ant" else "ant"
    write_rows(blobs_csv, rows)
    assert is_usage_error(run_cli("run"), f"row {line['row']} (", "disagree")
    suggested_row["label"], rows[0]["label"] = line["label"], "cat"
    next(row for row in rows if not row["label"])["label"] = "ant"
    write_rows(blobs_csv, rows[::-1])
    assert "2 new, 1 changed" in run_cli("run", "--trials", 2).stderr


def test_rows_of_an_unlabeled_file_keep_their_hidden_labels_hidden(run_cli, blobs_csv):
    rows = [row | {"label": CLASSES[index % 3]} for index, row in enumerate(read_rows(blobs_csv))]
    write_rows("few.csv", rows[:24])
    write_rows("many.csv", rows[24:])
    lines = suggest_and_fill_sheet(run_cli, "few.csv", "--unlabeled", "many.csv", "-n", 60)
    assert {line["file"] for line in lines} == {"many.csv"}
    assert run_cli("label", "sheet.csv", "--out", "all.csv").status == 0
    label_pairs = [
        (a["label"], b["label"]) for a, b in zip(read_rows("all.csv"), rows, strict=True)
    ]
    assert [exported == true for exported, true in label_pairs if exported] == [True] * 84


def test_a_tables_own_columns_neither_clash_with_the_sheets_nor_run_as_formulas(run_cli, blobs_csv):
    rows = [
        {"row": index % 4, "why": f"=A{index % 5}"} | row
        for index, row in enumerate(read_rows(blobs_csv))
    ]
    write_rows(blobs_csv, rows)
    for line in suggest_and_fill_sheet(run_cli, blobs_csv):
        row = rows[int(line["row"]) - 2]
        assert (line["row (2)"], line["why"]) == (str(row["row"]), f"'{row['why']}")
    assert run_cli("label", "sheet.csv", "--json").json["new"] == 10


def test_without_a_study_nothing_is_suggested_or_stored(run_cli):
    assert is_usage_error(run_cli("suggest", "--out", "sheet.csv"), "tune run FILE")
    assert is_usage_error(run_cli("label", "sheet.csv"), "tune run FILE")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("abbreviation", ["bumble", "Bombus", "b"])
def test_a_shortened_class_is_reported(run_cli, blobs_csv, abbreviation):
    blobs_csv.write_text(blobs_csv.read_text().replace("bee", "Bumblebee (Bombus terrestris)"))
    run_cli("suggest", blobs_csv, "--out", "sheet.csv")
    write_rows("sheet.csv", [read_rows("sheet.csv")[0] | {"label": abbreviation}])
    assert 'typo for "Bumblebee (Bombus terrestris)"' in run_cli("label", "sheet.csv").stdout


def test_a_model_that_has_not_learned_the_answers_says_so(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1)
    suggest_and_fill_sheet(run_cli)
    assert not run_cli("export-best").stderr
    run_cli("label", "sheet.csv")
    assert all(UNLEARNED_NOTE in run_cli(command).stderr for command in ("export-best", "report"))
    run_cli("run", "--trials", 1)
    assert not run_cli("export-best").stderr
    assert run_cli("report", "--json").json["out"] == "reports/blobs.html"
    assert run_cli("report", "--round", 1, "--json").json["out"] == "reports/blobs-round-1.html"


def test_a_third_class_beside_true_and_false_stays_apart(run_cli, blobs_csv):
    table = pl.read_csv(blobs_csv).with_columns(pl.col("label") == "ant")
    table.write_parquet("flags.parquet")
    run_cli("suggest", "flags.parquet", "--out", "sheet.csv")
    write_rows("sheet.csv", [line | {"label": "maybe"} for line in read_rows("sheet.csv")])
    run_cli("label", "sheet.csv")
    run_cli("run", "--trials", 1)
    run_cli("export-best")
    predicted = run_cli("predict", "models/flags", "flags.parquet", "--json").json
    assert list(predicted["classes"]) == ["false", "maybe", "true"]


def test_a_table_that_has_moved_is_explained_by_every_command(run_cli, blobs_csv):
    suggest_and_fill_sheet(run_cli, blobs_csv)
    blobs_csv.rename("moved.csv")
    for command in (["label", "sheet.csv"], ["suggest", "--out", "next.csv"], ["run"]):
        assert is_usage_error(run_cli(*command), "If it has moved")


def test_answers_about_one_column_never_label_another(run_cli, blobs_csv):
    table = pl.read_csv(blobs_csv).with_columns(mood=pl.Series(["up", "down"] * 9 + [None] * 132))
    table.write_csv(blobs_csv)
    suggest_and_fill_sheet(run_cli, blobs_csv)
    run_cli("label", "sheet.csv")
    assert is_usage_error(
        run_cli("run", "--label", "mood", "--trials", 1), "another column", "--study"
    )
    assert run_cli("run", "--trials", 1, "--json").json["data"]["labeled"] == 34


def test_until_two_classes_are_labeled_each_command_points_to_more_labeling(run_cli, blobs_csv):
    write_rows(blobs_csv, [{name: row[name] for name in "xyz"} for row in read_rows(blobs_csv)])
    lines = suggest_and_fill_sheet(run_cli, blobs_csv)
    assert is_usage_error(run_cli("run"), "has no labels")
    write_rows("sheet.csv", [line | {"label": "ant"} for line in lines])
    assert "tune suggest --out sheet.csv" in run_cli("label", "sheet.csv").stdout
    write_rows("sheet.csv", lines)
    assert "Next:\n  tune run" in run_cli("label", "sheet.csv").stdout


def test_suggested_rows_that_are_labeled_in_the_file_are_still_not_random(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1)
    rows = read_rows(blobs_csv)
    for line in suggest_and_fill_sheet(run_cli, "--strategy", "margin", "-n", 4):
        rows[int(line["row"]) - 2]["label"] = line["label"]
    write_rows(blobs_csv, rows)
    assert "leaves out 4 labels not picked at random" in run_cli("run", "--trials", 1).stdout


def test_run_learns_answers_recorded_while_it_waited_for_the_lock(run_cli, blobs_csv, monkeypatch):
    run_cli("run", blobs_csv, "--trials", 1)
    suggest_and_fill_sheet(run_cli, "-n", 3)
    acquire_lock = Database.acquire_lock

    def lock_after_labeling(database, name, *args):
        if name == "blobs":
            assert run_cli("label", "sheet.csv").status == 0
        return acquire_lock(database, name, *args)

    monkeypatch.setattr(Database, "acquire_lock", lock_after_labeling)
    assert tuner.run(trials=1).summary["data"]["labeled"] == 24 + 3
    assert UNLEARNED_NOTE not in run_cli("export-best").stderr


def test_answers_recorded_after_the_table_was_read_stay_unlearned(run_cli, blobs_csv, monkeypatch):
    run_cli("run", blobs_csv, "--trials", 1)
    suggest_and_fill_sheet(run_cli, "-n", 3)
    open_round = run_module._open_round
    monkeypatch.setattr(
        run_module, "_open_round", lambda *a: (run_cli("label", "sheet.csv"), open_round(*a))[1]
    )
    assert tuner.run(trials=1).summary["data"]["labeled"] == 24
    assert UNLEARNED_NOTE in run_cli("export-best").stderr
