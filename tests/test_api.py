"""The Python interface."""

import inspect
import subprocess
import sys

import numpy as np
import optuna
import pytest

import tuner

ROWS = np.random.default_rng(1).normal(1, 2, (20, 3))


def test_python_takes_arrays_prints_nothing_and_leaves_no_file(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    y = np.array([0, 1] * 4 + [np.nan] * 12)
    trial_numbers = []
    result = tuner.run(ROWS, y, trials=2, progress=lambda trial: trial_numbers.append(trial.number))
    assert trial_numbers == [0, 1]
    assert set(result.model.predict(ROWS)) <= {0, 1}
    assert result.expected["low"] <= result.expected["value"] <= result.expected["high"]
    assert "Expected accuracy on new rows" in repr(result)
    assert tuple(capfd.readouterr()) == ("", "") and not list(tmp_path.iterdir())


def test_ranges_may_be_given_as_numpys_numbers():
    search = {"hidden_width": {"choices": list(np.array([8]))}, "noise": np.float32(0.25)}
    search["learner"] = "mlp"
    params = tuner.run(ROWS, [0, 1] * 10, trials=1, search=search).best["params"]
    assert (params["hidden_width"], params["noise"]) == (8, 0.25)


def test_a_notebook_shows_class_names_as_text():
    result = tuner.run(ROWS, np.array(["<b>", "a"] * 4 + [""] * 12), trials=1)
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()


def test_the_objective_works_in_a_user_created_optuna_study(blobs_csv):
    objective = tuner.objective(blobs_csv, search={"learner": "mlp", "hidden_width": [8, 16]})
    study = optuna.create_study()
    study.optimize(objective, n_trials=2, n_jobs=2)
    assert 8 <= study.best_params["hidden_width"] <= 16
    assert study.best_trial.user_attrs["accuracy"] > 0.7
    with pytest.raises(tuner.TuneError, match="minimize"):
        optuna.create_study(direction="maximize").optimize(objective, n_trials=1)


def test_progress_receives_the_public_trial_fields():
    trials = []
    tuner.run(ROWS, [0, 1, None, None] * 5, trials=8, progress=trials.append)
    assert sum(trial.control for trial in trials) == 2
    assert sum(trial.blind for trial in trials) == 4
    assert all(0 <= trial.accepted <= 1 and trial.started <= trial.finished for trial in trials)
    assert trials[0].pruned is None and trials[0].evidence["held_out"].shape == (10, 2)


def test_an_in_memory_run_equals_a_stored_run(tmp_path):
    options = {"y": [0, 1, None, None] * 5, "trials": 4}
    in_memory = tuner.run(ROWS, **options)
    stored = tuner.run(ROWS, storage=tmp_path / "studies.db", **options)
    run_specific = {"seconds": 0, "storage": ""}
    assert in_memory.summary | run_specific == stored.summary | run_specific
    assert np.array_equal(in_memory.model.predict_proba(ROWS), stored.model.predict_proba(ROWS))


def test_an_in_memory_run_does_not_import_sqlalchemy():
    script = (
        "import sys, numpy, tuner\n"
        "tuner.run(numpy.random.default_rng(0).normal(size=(20, 2)), [0, 1] * 10, trials=1)\n"
        "print('sqlalchemy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_an_error_names_a_parameter_in_python_and_a_flag_on_the_cli(run_cli, blobs_csv):
    with pytest.raises(tuner.TuneError, match=r"^hide_labels\b") as raised:
        tuner.run(blobs_csv, hide_labels=2)
    assert raised.value.parameters == ["hide_labels"]
    assert run_cli("run", blobs_csv, "--hide-labels", 2).stderr.startswith("error: --hide-labels ")


def test_the_signature_of_run_lists_the_options_with_their_defaults():
    parameters = inspect.signature(tuner.run).parameters
    assert list(parameters)[:3] == ["data", "y", "progress"]
    assert (parameters["metric"].default, parameters["seed"].default) == ("accuracy", 0)


def test_messages_name_parameters_rather_than_flags(run_cli, blobs_csv):
    with pytest.raises(tuner.TuneError, match=r"^trials must be an integer"):
        tuner.run(blobs_csv, trials=0)
    tuner.run(blobs_csv, trials=1)
    changes = tuner.run(blobs_csv, trials=1, seed=1).summary["changes"]
    assert changes == ["seed changed from 0 to 1"]
