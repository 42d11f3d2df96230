"""`tune run`, `export-best` and `list`, as a user meets them."""

import csv
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import tuner
from tests.support.docs import ROOT

DATA = ROOT / "data"
ROWS = np.random.default_rng(1).normal(1, 2, (20, 3))


def read_column(path, name):
    with Path(path).open() as file:
        return [row[name] for row in csv.DictReader(file)]


def test_with_nothing_to_tune_the_digits_example_runs_and_its_export_scores_as_reported(run_cli):
    result = run_cli("run", "--trials", 4, "--json")
    assert "bundled digits example" in result.stderr
    assert "--example employee" in result.stderr
    assert result.json["data"]["labeled"] == 69
    assert result.json["unvalidated"] == ["1"]
    run_cli("export-best")
    run_cli("predict", "models/digits", DATA / "digits_test.csv", "--out", "out.csv")
    right = np.equal(
        read_column("out.csv", "prediction"), read_column(DATA / "digits_test.csv", "label")
    )
    assert result.json["test"]["value"] == pytest.approx(right.mean())
    assert right.mean() > 0.833  # Logistic regression's accuracy.


def test_the_employee_example_starts_from_the_demo_and_scores_its_three_files(
    run_cli, load_optuna_trials
):
    out = run_cli("run", "--example", "employee", "--trials", 1).stdout
    for rows in ("40 labeled rows", "160 unlabeled rows", "40 test rows"):
        assert f"Accuracy on {rows}" in out
    assert load_optuna_trials("employee")[0][3] == {
        "alpha_start": 0.1,
        "alpha_end": 0.9,
        "learning_rate": 0.01,
        "batch_size": 4,
        "hidden_width": 10,
    }


def test_labels_in_the_unlabeled_and_test_files_never_reach_the_model(tmp_path):
    rng, outcomes = np.random.default_rng(0), []
    for scrambled in (False, True):
        files = {}
        for name in ("unlabeled", "test"):
            table = np.loadtxt(DATA / f"employee_{name}.txt")
            if scrambled:
                table[:, -1] = rng.permutation(table[:, -1])
            files[name] = tmp_path / f"{name}.txt"
            np.savetxt(files[name], table, fmt="%g", delimiter="\t")
        result = tuner.run(DATA / "employee_labeled.txt", storage=":memory:", trials=4, **files)
        outcomes.append(
            (result.model.predict_proba(table[:, :-1]), result.summary["test"]["value"])
        )
    assert np.array_equal(outcomes[0][0], outcomes[1][0])
    assert outcomes[0][1] > outcomes[1][1]


@pytest.mark.parametrize("rarer", [0, 1])
def test_the_test_score_ranks_the_rarer_class_even_with_nearly_equal_classes(rarer):
    rng = np.random.default_rng(0)
    true_labels = np.where(np.arange(200) % 21 < 10, rarer, 1 - rarer)
    rows, labels = (
        rng.normal(true_labels[:, None], 1, (200, 2)),
        np.where(np.arange(200) < 42, true_labels, -1),
    )
    test = rows[42:], true_labels[42:]
    result = tuner.run(rows, labels, test=test, metric="average_precision", trials=1)
    shares = result.summary["shares"]
    assert shares["0"] == pytest.approx(0.5, abs=0.05)
    expected = average_precision_score(
        test[1] == rarer, result.model.predict_proba(test[0])[:, rarer]
    )
    assert result.summary["test"]["value"] == pytest.approx(expected)


def test_a_quarter_of_trials_are_supervised_only_and_half_of_each_kind_non_adaptive(
    run_cli, blobs_csv, load_optuna_trials
):
    run_cli("run", blobs_csv, "--trials", 8)
    trials = load_optuna_trials()
    roles = sorted(attributes["role"] for *_, attributes in trials)
    kinds = ["control", *["pseudo-label"] * 3]
    assert roles == [f"{mode} {kind}" for mode in ("blind", "guided") for kind in kinds]
    for *_, params, attributes in trials:
        assert ("alpha_start" in params) == attributes["role"].endswith("pseudo-label")
        assert 0 <= attributes["accepted"] <= 1 and 0 <= attributes["accuracy"] <= 1


def test_trials_is_the_rounds_total(run_cli, blobs_csv):
    assert run_cli("run", blobs_csv, "--trials", 2, "--json").json["trials"] == 2
    assert "already" in run_cli("run").stderr
    assert run_cli("run", "--trials", 3, "--json").json["trials"] == 3
    assert run_cli("run", "--trials", 1, "--json").json["trials"] == 3


@pytest.mark.parametrize(
    ("edit", "options", "phrase"),
    [
        ((",\n", ",cat\n"), (), "the labels changed (24 to 25 labeled)"),
        (("label\n", "label\n1,2,3,\n"), (), "the data changed (150 to 151 rows)"),
        (("label\n", "label\n1,2,3,\n"), (), "the labeled rows moved"),
        (("", ""), ("--ignore", "z"), 'the data changed: now without "z"'),
        (("", ""), ("--seed", 1), "--seed changed from 0 to 1"),
        (("", ""), ("--metric", "f1_macro"), "--metric changed from accuracy to f1_macro"),
        (("", ""), ("--config", "ranges.toml"), "the search range of noise changed"),
    ],
)
def test_a_change_starts_a_round_and_preserves_the_previous_one(
    run_cli, blobs_csv, load_optuna_trials, edit, options, phrase
):
    Path("ranges.toml").write_text("[search]\nnoise = [0, 0.1]")
    run_cli("run", blobs_csv, "--trials", 2)
    run_cli("export-best", "--out", "before")
    before = load_optuna_trials()
    blobs_csv.write_text(blobs_csv.read_text().replace(*edit, 1))
    result = run_cli("run", "--trials", 1, "--json", *options)
    assert result.json["round"] == 2
    assert phrase in result.stderr
    assert load_optuna_trials() == before
    assert len(load_optuna_trials("blobs (round 2)")) == 1
    run_cli("export-best", "--round", 1, "--out", "after")
    assert Path("after/model.json").read_bytes() == Path("before/model.json").read_bytes()
    assert run_cli("run", "--json").json["round"] == 2
    assert [row["round"] for row in run_cli("list", "--json").json["studies"]] == [1, 2]


def test_explicit_trials_override_the_stored_study_file_until_the_round_ends(run_cli, blobs_csv):
    Path("s.toml").write_text('file = "blobs.csv"\ntrials = 2')
    run_cli("run", "s.toml", "--trials", 1)
    assert run_cli("run", "--json").json["target"] == 1
    run_cli("run", "--trials", 100_000, "--timeout", 0.01)
    assert run_cli("run", "--timeout", 0.01, "--json").json["target"] == 100_000
    assert run_cli("run", "--seed", 1, "--json").json["target"] == 2
    assert run_cli("run", "--json").json["target"] == 2


def test_a_later_round_has_40_trials_and_tries_the_last_rounds_best(
    run_cli, blobs_csv, load_optuna_trials
):
    best = run_cli("run", blobs_csv, "--trials", 1, "--json").json["best"]["params"]
    assert run_cli("run", "--seed", 1, "--json").json["trials"] == 40
    guided = [
        t[3] for t in load_optuna_trials("blobs (round 2)") if t[4]["role"].startswith("guided")
    ]
    assert guided[0] == best


def test_an_unrelated_file_of_the_same_name_is_rejected(run_cli, blobs_csv, load_optuna_trials):
    run_cli("run", blobs_csv, "--trials", 1)
    Path("other").mkdir()
    for header in ("x,y,z,label", "a,b,c,label"):
        rows = [f"{a},{b},{c},{'pq'[i % 2] * (i < 8)}" for i, (a, b, c) in enumerate(ROWS)]
        Path("other/blobs.csv").write_text("\n".join([header, *rows]))
        result = run_cli("run", "other/blobs.csv", "--trials", 1)
        assert result.status == 2 and "--study" in result.stderr
    assert len(run_cli("list", "--json").json["studies"]) == 1


def test_a_file_that_moved_and_grew_stays_with_its_study(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1)
    Path("moved").mkdir()
    Path("moved/blobs.csv").write_text(blobs_csv.read_text() + "1,2,3,\n")
    blobs_csv.unlink()
    assert run_cli("export-best").status == 0
    assert "If it has moved" in run_cli("run").stderr
    assert run_cli("run", "moved/blobs.csv", "--trials", 1, "--json").json["round"] == 2


def test_a_project_directory_can_be_moved(run_cli, blobs_csv, monkeypatch, tmp_path):
    run_cli("run", blobs_csv, "--trials", 1)
    Path("new").mkdir()
    for name in ("blobs.csv", "studies"):
        shutil.move(name, "new")
    monkeypatch.chdir("new")
    result = run_cli("run", "--trials", 2, "--json").json
    assert (result["round"], result["trials"]) == (1, 2)


def test_an_option_is_stored_until_it_is_given_empty(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--ignore", "z", "--trials", 1)
    assert "z" in run_cli("run", "--json").json["data"]["ignored"]
    assert not run_cli("run", "--ignore", "", "--trials", 1, "--json").json["data"]["ignored"]


def test_an_error_about_a_stored_option_says_how_to_remove_it(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--test", shutil.copy(blobs_csv, "held.csv"), "--trials", 1)
    Path("held.csv").unlink()
    assert "--test '' removes it" in run_cli("run").stderr
    assert "test" not in run_cli("run", "--test", "", "--json").json


def test_the_summary_says_what_the_score_covers_when_only_one_class_is_labeled(run_cli, blobs_csv):
    blobs_csv.write_text(blobs_csv.read_text().replace("bee", "").replace("cat", ""))
    out = run_cli("run", blobs_csv, "--rest", "other", "--trials", 2).stdout
    assert "not a fair sample" in out and 'No row is labeled "other"' in out


def test_no_command_writes_its_output_over_the_database(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1)
    run_cli("export-best")
    for command in (["predict", "models/blobs", blobs_csv], ["label"], ["suggest"], ["report"]):
        assert run_cli(*command, "--out", "studies/studies.db").status == 2
        assert run_cli("list", "--json").json["studies"]


def test_mistyped_names_create_nothing_and_list_what_exists(run_cli, blobs_csv, tmp_path):
    run_cli("run", blobs_csv, "--trials", 1)
    before = sorted(tmp_path.rglob("*"))
    for command in ("run", "export-best", "list"):
        result = run_cli(command, "--study", "blbos")
        assert result.status == 2 and "'blobs'" in result.stderr
        result = run_cli(command, "--storage", "studies/studeis.db")
        assert result.status == 2 and "studies.db" in result.stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_a_diverged_trial_is_recorded_and_the_study_continues(
    run_cli, blobs_csv, load_optuna_trials
):
    tuner.run(blobs_csv, trials=8, search={"learning_rate": {"choices": [0.05, 1e6]}})
    for _, state, value, params, attributes in load_optuna_trials():
        diverged = params.get("learning_rate", 0) > 1
        assert (state == "PRUNED") == (value is None) == diverged
        assert ("diverged" in attributes.get("pruned", "")) == diverged
    assert {trial[1] for trial in load_optuna_trials()} == {"PRUNED", "COMPLETE"}


def test_when_every_trial_diverges_the_error_says_so(run_cli, blobs_csv):
    with pytest.raises(tuner.TuneError, match="diverged"):
        tuner.run(blobs_csv, trials=2, search={"learner": "mlp", "learning_rate": 1e6})
    assert "none yet" in run_cli("list").stdout


def test_a_trial_refitted_from_its_seed_equals_the_stored_one(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 4)
    for number in range(4):
        run_cli("export-best", "--trial", number, "--out", f"kept{number}")
    members = run_cli("run", "--trials", 32, "--json").json["members"]
    dropped = min(set(range(4)) - set(members))
    assert run_cli("export-best", "--trial", dropped, "--json").json["members"] == [dropped]
    kept, again = (tuner.load(m).predict_proba(ROWS) for m in (f"kept{dropped}", "models/blobs"))
    assert np.array_equal(kept, again)
    assert "0 to 31" in run_cli("export-best", "--trial", 32).stderr


def test_a_fully_labeled_table_gets_labeled_only_trials(run_cli, blobs_csv, load_optuna_trials):
    blobs_csv.write_text("".join(blobs_csv.read_text().splitlines(keepends=True)[:25]))
    assert "--hide-labels" in run_cli("run", blobs_csv, "--trials", 3).stdout
    assert all(trial[4]["role"].endswith("control") for trial in load_optuna_trials())


def test_the_command_that_an_onnx_error_suggests_fixes_it(run_cli, blobs_csv):
    head, *lines = blobs_csv.read_text().splitlines()
    words = np.random.default_rng(0).choice(["seen", "near", "the", "old", "red", "barn"], (150, 9))
    noted = [f"{' '.join(note)},{line}" for note, line in zip(words, lines, strict=True)]
    blobs_csv.write_text("\n".join([f"field note,{head}", *noted]))
    run_cli("run", blobs_csv, "--trials", 1, "--ignore", "z")
    refusal, _, command = run_cli("export-best", "--format", "onnx").stderr.partition("first: tune")
    assert 'the text column "field note"' in refusal and not Path("models").exists()
    assert run_cli(*shlex.split(command), "--trials", 1).status == 0
    assert run_cli("export-best", "--format", "onnx").status == 0
    assert list(tuner.load("models/blobs").columns) == ["x", "y"]


def test_hidden_labels_are_mentioned_on_every_run(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1, "--hide-labels", 0.5)
    assert "--hide-labels 0.5 hides 12 of the 24 labels" in run_cli("run").stdout
    assert (
        run_cli("run", "--hide-labels", "", "--trials", 1, "--json").json["data"]["labeled"] == 24
    )


def test_a_class_that_only_the_test_file_has_is_named(run_cli, blobs_csv):
    Path("test.csv").write_text(blobs_csv.read_text().replace("cat", "Kitten"))
    out = run_cli("inspect", blobs_csv, "--test", "test.csv").stdout
    assert "test.csv has 8 rows of classes that no labeled row has" in out and '"Kitten"' in out


def test_with_one_label_a_class_no_score_is_claimed(run_cli, blobs_csv):
    out = run_cli("run", blobs_csv, "--trials", 2, "--hide-labels", 0.9).stdout
    assert "cannot be estimated" in out and "%" not in out.partition("Accuracy on")[0]
    page = Path(run_cli("report", "--json").json["out"]).read_text()
    assert "Unknown" in page and "Likely between" not in page


def test_with_every_label_in_one_group_the_model_works_and_no_command_shows_a_score(
    run_cli, blobs_csv
):
    head, *lines = blobs_csv.read_text().splitlines()
    sited = [f"site {index // 30},{line}" for index, line in enumerate(lines)]
    blobs_csv.write_text("\n".join([f"site,{head}", *sited]))
    run_cli("run", blobs_csv, "--group", "site", "--trials", 1)
    out = run_cli("run", "--seed", 1, "--trials", 4).stdout
    assert '--group ""' in out and "labels had no say" in out and "not known whether" in out
    assert (
        "%" not in out + run_cli("list").stdout.partition("\n")[2] + run_cli("export-best").stdout
    )
    page = Path(run_cli("report", "--json").json["out"]).read_text()
    assert page.count("not estimated") == 2 and "Where it goes wrong" not in page
    assert tuner.load("models/blobs").predict(3 * np.eye(3)).tolist() == ["ant", "bee", "cat"]
    assert "Expected accuracy" in run_cli("run", "--group", "", "--trials", 1).stdout


def test_a_trial_exported_alone_is_not_given_the_studys_verdict(
    run_cli, blobs_csv, load_optuna_trials
):
    run_cli("run", blobs_csv, "--trials", 4)
    assert "as a whole" not in run_cli("export-best").stdout
    for number, _, _, params, _ in load_optuna_trials():
        control = "alpha_start" not in params
        rows = "the labeled rows only" if control else "labeled and unlabeled rows"
        out = run_cli("export-best", "--trial", number).stdout
        card = Path("models/blobs/README.md").read_text()
        for text in (out, card, repr(tuner.load("models/blobs"))):
            assert f"Trial {number} learned from {rows}. In the study as a whole, " in text
        assert (f"From labeled rows only: trial {number}." in card) == control


def test_a_timeout_before_any_trial_still_ends_with_a_model(run_cli, blobs_csv):
    summary = run_cli("run", blobs_csv, "--timeout", 0.001, "--json").json
    assert 1 <= summary["trials"] < summary["target"] and summary["members"]


def test_a_round_without_trials_names_the_previous_round(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tuner.study.tuning.RunCallback.should_stop", True)
        run_cli("run", "--seed", 1)
    assert "--round 1" in run_cli("export-best").stderr
    assert run_cli("export-best", "--round", 1).status == 0
