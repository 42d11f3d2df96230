"""The HTML report, as `tune report` writes it."""

import re

import numpy as np
import pytest


def get_section(page: str, name: str) -> str:
    return page.partition(f'<section id="{name}"')[2].partition("</section>")[0]


def test_a_mislabeled_row_is_named_by_its_spreadsheet_number_and_every_round_is_listed(
    run_cli, blobs_csv, tmp_path
):
    run_cli("run", blobs_csv, "--trials", 2)
    lines = blobs_csv.read_text().splitlines()
    lines[100] = "4,0,0,cat"  # In the ant cluster, at spreadsheet row 101.
    blobs_csv.write_text("\n".join(lines))
    run_cli("run", "--trials", 6)
    page = (tmp_path / run_cli("report", "--json").json["out"]).read_text()
    assert '<td>blobs.csv</td><td class="number">101</td><td>cat</td>' in page
    assert page.partition('id="rounds"')[2].count('class="track"') == 2
    assert (
        "round 1" in (tmp_path / run_cli("report", "--round", 1, "--json").json["out"]).read_text()
    )
    blobs_csv.write_text("\n".join(["# A comment shifts the row numbers.", *lines]))
    assert run_cli("run", "--json").json["round"] == 2
    assert (
        ">102</td><td>cat</td>" in (tmp_path / run_cli("report", "--json").json["out"]).read_text()
    )


@pytest.mark.parametrize(
    ("options", "score_format", "majority_score"),
    [
        (("--trials", 1), ".1%", "33.3%"),
        (("--trials", 40), ".1%", "33.3%"),
        (("--trials", 4, "--method", "self-training"), ".1%", "33.3%"),
        (("--trials", 4, "--metric", "roc_auc"), ".3f", "0.500"),
    ],
)
def test_every_kind_of_study_has_a_report(
    run_cli, blobs_csv, tmp_path, load_optuna_trials, options, score_format, majority_score
):
    summary = run_cli("run", blobs_csv, *options, "--json").json
    assert run_cli("report", "--out", "page.html").status == 0
    page = (tmp_path / "page.html").read_text()

    value, low, high = (
        format(summary["expected"][k], score_format) for k in ("value", "low", "high")
    )
    assert f'<p class="headline">{value}</p>' in page
    assert f"between <b>{low}</b> and <b>{high}</b>" in page
    assert f"same answer would score {majority_score}" in page

    points = re.findall(r"<circle([^>]*)><title>Trial (\d+):", get_section(page, "trials"))
    assert sorted(int(number) for _, number in points) == list(range(summary["trials"]))
    assert {int(number) for style, number in points if "stroke" in style} == set(summary["members"])

    settings = get_section(page, "settings")
    has_effects = summary["trials"] == 40
    assert ("Too few trials to tell" not in settings) == has_effects
    assert ('aria-label="Score by learning_rate"' in settings) == has_effects
    assert ('id="ramp"' in settings) == has_effects

    training = get_section(page, "training")
    number = int(re.findall(r"[Tt]rial (\d+)", training)[-1])
    learning_rate = load_optuna_trials()[number][3]["learning_rate"]
    assert float(re.search(r"learning_rate <b>(.*?)</b>", training)[1]) == pytest.approx(
        learning_rate, rel=0.01
    )
    assert 'aria-label="Losses over training"' in training
    assert (">round</text>" in training) == ("self-training" in options)
    for name in ("ant", "bee", "cat"):
        assert f"<title>{name}: " in training

    # `blobs_csv` has 8 labeled rows of each class, in well-separated clusters.
    rows = re.findall(r'<th scope="row".*?</tr>', get_section(page, "mistakes"), re.S)
    confusion = np.array([[int(n or 0) for n in re.findall(r">(\d*)</td>", row)] for row in rows])
    assert confusion.sum(axis=1).tolist() == [8, 8, 8]
    assert confusion.trace() >= 20
    assert f"{confusion.trace()} came out right" in page


def test_a_fully_labeled_table_of_many_classes_has_a_report(run_cli, tmp_path):
    rng = np.random.default_rng(0)
    rows = (f"{rng.normal(i % 32):.3f},{rng.normal():.3f},kind {i % 32}" for i in range(128))
    (tmp_path / "many.csv").write_text("\n".join(["x,y,label", *rows]))
    run_cli("run", "many.csv", "--trials", 2)
    page = (tmp_path / run_cli("report", "--json").json["out"]).read_text()
    assert "The commonest mistakes" in page
    assert "no unlabeled rows" in page


def test_a_report_never_replaces_the_table(run_cli, blobs_csv):
    table = blobs_csv.read_bytes()
    run_cli("run", blobs_csv, "--trials", 1)
    assert run_cli("report", "--out", blobs_csv).status == 2
    assert blobs_csv.read_bytes() == table


@pytest.mark.parametrize("command", ["report", "dashboard"])
def test_without_a_study_nothing_is_made_and_the_first_step_is_named(run_cli, tmp_path, command):
    result = run_cli(command)
    assert (result.status, "tune run" in result.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_a_suspect_row_of_the_unlabeled_file_is_named_with_that_file(run_cli, blobs_csv, tmp_path):
    (tmp_path / "more.csv").write_text("x,y,z\n" + "0,3,0\n" * 200 + "4,0,0\n")
    (tmp_path / "sheet.csv").write_text("row,label\n202,cat\n")
    run_cli("run", blobs_csv, "--unlabeled", "more.csv", "--trials", 1)
    run_cli("label", "sheet.csv")
    run_cli("run", "--trials", 6)
    page = (tmp_path / run_cli("report", "--json").json["out"]).read_text()
    assert '<td>more.csv</td><td class="number">202</td><td>cat</td>' in page
    assert "picked on purpose (1 of these)" in page and "somewhat worse" not in page


def test_a_group_that_is_never_held_out_is_not_counted_as_predicted(run_cli, blobs_csv, tmp_path):
    head, *lines = blobs_csv.read_text().splitlines()
    lines[0] = "9,9,9,dog"
    grouped = [f"site {index // 4},{line}" for index, line in enumerate(lines)]
    blobs_csv.write_text("\n".join([f"site,{head}", *grouped]))
    run_cli("run", blobs_csv, "--group", "site", "--trials", 2)
    page = (tmp_path / run_cli("report", "--json").json["out"]).read_text()
    assert "20 labeled rows were each predicted" in page
