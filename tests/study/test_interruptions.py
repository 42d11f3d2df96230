"""An interrupted, resumed or distributed study equals an uninterrupted one."""

import json
import signal
import socket
import time
from subprocess import DEVNULL

import numpy as np
import pytest

import tuner
from tuner.search import tpe
from tuner.storage.database import Database
from tuner.storage.studies import list_studies

ROWS = np.random.default_rng(1).normal(1, 2, (20, 3))
TRIALS = 64  # Enough for TPE and for pruning to take part.


@pytest.fixture
def study_config_path(tmp_path, blobs_csv):
    """A study of small networks, whose trials are quick."""
    path = tmp_path / "blobs.toml"
    search = "hidden_width = [4, 8]\nbatch_size = [4, 8]\nsteps = 100"
    path.write_text(f'file = "blobs.csv"\ntrials = {TRIALS}\n[search]\n{search}')
    return path


@pytest.fixture
def assert_matches_uninterrupted_run(run_cli, study_config_path, load_optuna_trials):
    def compare_studies():
        uninterrupted = tuner.run(
            study_config_path, storage="reference.db", jobs=1, trials=len(load_optuna_trials())
        )
        assert load_optuna_trials() == load_optuna_trials(storage="reference.db")
        run_cli("export-best")
        exported = tuner.load("models/blobs").predict_proba(ROWS)
        assert np.array_equal(exported, uninterrupted.model.predict_proba(ROWS))

    return compare_studies


def count_stored_trials() -> int:
    with Database() as database:
        return sum(study.get_round().count_trials() for study in list_studies(database))


def wait_for_trial(process, after: int) -> int:
    while (count := count_stored_trials()) <= after:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return count


def test_neither_jobs_nor_resuming_change_a_study(
    run_cli, study_config_path, assert_matches_uninterrupted_run, monkeypatch
):
    monkeypatch.setattr(tpe, "_MAX_HISTORY", 16)
    for trials, jobs in ((7, 2), (41, 5), (TRIALS, 2)):
        run_cli("run", study_config_path, "--trials", trials, "--jobs", jobs)
    assert_matches_uninterrupted_run()


def test_signals_and_kills_leave_a_study_that_ends_the_same(
    run_cli, study_config_path, start_process, assert_matches_uninterrupted_run
):
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        process = start_process("tuner", "run", study_config_path, "--trials", 100_000, "--json")
        count_before_signal = wait_for_trial(process, count_stored_trials())
        process.send_signal(number)
        stdout, stderr = process.communicate()
        assert count_before_signal <= count_stored_trials() and "Traceback" not in stderr
        if number != signal.SIGKILL:
            assert (process.returncode, json.loads(stdout)["trials"]) == (
                128 + number,
                count_stored_trials(),
            )
        assert run_cli("export-best", "--json").json["trials"] == count_stored_trials()
    assert run_cli("run", "--trials", count_stored_trials() + 3).status == 0
    assert_matches_uninterrupted_run()


def test_a_timeout_ends_the_run_with_a_summary(run_cli, study_config_path):
    run_cli("run", study_config_path, "--trials", 1)
    result = run_cli("run", "--trials", 100_000, "--timeout", 0.2)
    assert result.status == 0
    assert "of 100,000 trials" in result.stdout and "Expected accuracy" in result.stdout


def test_pruning_skips_non_adaptive_trials_and_can_be_disabled(
    run_cli, study_config_path, load_optuna_trials
):
    search_ranges = {"learning_rate": {"choices": [1e-6, 0.05]}, "hidden_width": 8, "steps": 100}
    for pruning in (True, False):
        tuner.run(
            study_config_path, study=str(pruning), pruning=pruning, search=search_ranges, trials=80
        )
    pruned = [trial[4] for trial in load_optuna_trials("True") if trial[1] == "PRUNED"]
    assert pruned and all(attributes["role"].startswith("guided") for attributes in pruned)
    assert {trial[1] for trial in load_optuna_trials("False")} == {"COMPLETE"}


def get_free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def test_a_cluster_that_loses_a_worker_gives_the_local_study(
    study_config_path, start_process, assert_matches_uninterrupted_run
):
    address, redirection = get_free_address(), {"stdout": DEVNULL, "stderr": DEVNULL}
    dashboard_options = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    start_process("dask", "scheduler", "--host", address, *dashboard_options, **redirection)
    worker = (
        "dask",
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--nthreads",
        1,
        "--no-nanny",
        *dashboard_options,
    )
    workers = [start_process(*worker, **redirection) for _ in range(2)]
    from distributed import Client

    with Client(address, timeout=60, set_as_default=False) as client:
        client.wait_for_workers(2)
        tuner.run(
            study_config_path,
            cluster=address,
            progress=lambda t: t.number == 20 and workers[0].kill(),
        )
        assert workers[0].wait() == -signal.SIGKILL
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert [[name for name in names if "tuner" in name] for names in plugins.values()] == [[]]
    assert_matches_uninterrupted_run()


def test_an_absent_scheduler_is_named_and_nothing_is_stored(
    run_cli, study_config_path, monkeypatch
):
    monkeypatch.setattr("tuner.search.cluster._CONNECT_TIMEOUT_SECONDS", 0.2)
    result = run_cli("run", study_config_path, "--cluster", get_free_address())
    assert result.status == 2 and "dask scheduler" in result.stderr
    assert Database().is_missing
