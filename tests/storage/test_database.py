"""One suite for SQLite and PostgreSQL, then what is particular to each."""

import re
import resource
import shlex
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import optuna
import pytest
from optuna.storages import RDBStorage
from sqlalchemy import Engine, event, inspect, make_url, text

import tuner
from tests.storage.conftest import PASSWORD
from tuner.storage import database, rounds, tables
from tuner.storage.database import Database
from tuner.storage.studies import load_study

ROWS = np.random.default_rng(1).normal(1, 2, (20, 3))


def test_a_stored_study_resumes_and_exports_like_one_in_memory(
    run_cli, blobs_csv, storage, load_optuna_trials
):
    expected = tuner.run(blobs_csv, storage=":memory:", trials=4)
    run_cli("run", blobs_csv, "--storage", storage, "--trials", 2)
    assert run_cli("run", "--storage", storage, "--trials", 4).status == 0
    blobs_csv.unlink()
    run_cli("export-best", "--storage", storage)
    assert np.array_equal(
        tuner.load("models/blobs").predict_proba(ROWS), expected.model.predict_proba(ROWS)
    )
    best = min(load_optuna_trials(storage=storage), key=lambda trial: trial[2])
    assert (best[0], best[3]) == (expected.best["trial"], expected.best["params"])


def test_a_trial_is_stored_atomically(blobs_csv, storage, load_optuna_trials, monkeypatch):
    tuner.run(blobs_csv, storage=storage, trials=1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(rounds, "write_blob", lambda *_: 1 / 0)  # The last step of the transaction.
        tuner.run(storage=storage, trials=2)
    assert len(load_optuna_trials(storage=storage)) == 1
    assert tuner.run(storage=storage).summary["trials"] == 2


def test_a_commit_that_is_repeated_adds_no_trial(
    blobs_csv, storage, load_optuna_trials, monkeypatch
):
    write = Database.write
    tuner.run(blobs_csv, storage=storage, trials=1)
    monkeypatch.setattr(Database, "write", lambda *a: [write(*a), write(*a)][1])
    tuner.run(storage=storage, trials=2, seed=1)
    assert [t[0] for t in load_optuna_trials("blobs (round 2)", storage)] == [0, 1]


def test_a_value_larger_than_one_chunk_round_trips(blobs_csv, storage, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 1000)
    tuner.run(blobs_csv, storage=storage, trials=1)
    with Database(storage) as db:
        assert load_study(db).get_round().row_numbers.tolist() == list(range(2, 152))


def test_runs_started_together_on_a_new_database_add_no_trial(
    blobs_csv, storage, load_optuna_trials
):
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(
            lambda name: tuner.run(blobs_csv, storage=storage, study=name, trials=2), "aabb"
        )
        assert [run.summary["round"] for run in runs] == [1] * 4
    assert [trial[0] for trial in load_optuna_trials("a", storage)] == [0, 1]
    assert load_optuna_trials("a", storage) == load_optuna_trials("b", storage)


def test_during_a_run_others_can_read_and_a_second_run_waits(run_cli, blobs_csv, storage):
    result = {}

    def run_other_commands(trial):
        if trial.number == 0:
            result["list"] = run_cli("list", "--storage", storage, "--json").json["studies"]
            result["export"] = run_cli("export-best", "--storage", storage, "--json").json
            result["run"] = run_cli("run", "--storage", storage, "--timeout", 0.2)

    tuner.run(blobs_csv, storage=storage, trials=3, progress=run_other_commands)
    assert result["list"][0]["expected"] == result["export"]["expected"]
    assert result["run"].status == 2 and "Waiting" in result["run"].stderr


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE tuner_format",
        "CREATE UNIQUE INDEX ix_studies",
        "CREATE TABLE trial_params",
        "CREATE TABLE alembic_version",
        "INSERT INTO alembic_version",
        "INSERT INTO tuner_format",
    ],
)
def test_interrupted_creation_is_completed_by_the_next_run(
    run_cli, blobs_csv, storage, load_optuna_trials, statement
):
    def interrupt(_connection, _cursor, sql, *_):
        if sql.strip().startswith(statement):
            raise KeyboardInterrupt

    event.listen(Engine, "before_cursor_execute", interrupt)
    try:
        assert run_cli("run", blobs_csv, "--storage", storage).status == 130
    finally:
        event.remove(Engine, "before_cursor_execute", interrupt)
    assert run_cli("list", "--storage", storage, "--json").json["studies"] == []
    assert run_cli("run", blobs_csv, "--storage", storage, "--trials", 1).status == 0
    assert len(load_optuna_trials(storage=storage)) == 1
    with Database(storage) as db:
        indexes = db.read(lambda connection: inspect(connection).get_indexes("studies"))
    assert [index["column_names"] for index in indexes] == [["study_name"]]


def test_a_database_of_another_optuna_version_is_not_modified(run_cli, blobs_csv, storage):
    with Database(storage) as db:
        RDBStorage(db.location.url.render_as_string(hide_password=False)).engine.dispose()
        db.write(lambda c: c.execute(text("UPDATE alembic_version SET version_num = 'v3.0.0.a'")))
        assert "another version of Optuna" in run_cli("run", blobs_csv, "--storage", storage).stderr
        assert not db.read(lambda connection: inspect(connection).has_table("tuner_format"))


def test_an_in_memory_database_runs_a_study(run_cli, blobs_csv):
    assert run_cli("run", blobs_csv, "--storage", ":memory:", "--trials", 1, "--json").json[
        "trials"
    ]
    assert list(Path().iterdir()) == [Path(blobs_csv.name)]


def test_a_newer_format_is_rejected(run_cli, blobs_csv, storage):
    run_cli("run", blobs_csv, "--storage", storage, "--trials", 1)
    with Database(storage) as db:
        db.write(lambda c: c.execute(text("UPDATE tuner_format SET version = version + 1")))
    for command in ("run", "list", "export-best"):
        assert "Upgrade" in run_cli(command, "--storage", storage).stderr


def test_another_programs_database_is_not_modified(run_cli, blobs_csv, storage):
    with Database(storage) as db:
        db.write(lambda c: c.execute(text("CREATE TABLE studies (patient TEXT)")))
    assert "another program" in run_cli("run", blobs_csv, "--storage", storage).stderr


def test_plain_optuna_studies_share_the_database_unmodified(run_cli, blobs_csv, storage):
    url = Database(storage).location.url.render_as_string(hide_password=False)
    optuna_study = optuna.create_study(storage=url, study_name="blobs")
    assert "--study" in run_cli("run", blobs_csv, "--storage", storage).stderr
    assert (
        run_cli("run", blobs_csv, "--storage", storage, "--study", "b", "--trials", 1).status == 0
    )
    assert optuna_study.trials == []


def test_a_study_deleted_with_optuna_restarts_at_round_1(run_cli, blobs_csv, storage):
    run_cli("run", blobs_csv, "--storage", storage, "--trials", 2)
    url = Database(storage).location.url.render_as_string(hide_password=False)
    optuna.delete_study(study_name="blobs", storage=url)
    assert run_cli("list", "--storage", storage, "--json").json["studies"] == []
    result = run_cli("run", "--storage", storage, "--trials", 1, "--json").json
    assert (result["round"], result["trials"]) == (1, 1)


def test_a_run_survives_a_server_restart_and_keeps_its_lock(blobs_csv, postgres):
    storage, errors = postgres.create_database(), []
    restart_timer = threading.Timer(0.3, postgres.run_pg_ctl, ["start"])

    def restart_server(trial):
        if trial.number == 0:
            postgres.run_pg_ctl("stop")
            restart_timer.start()
        if trial.number == 19:
            with pytest.raises(tuner.TuneError, match="still running") as error:
                tuner.run(storage=storage, timeout=0.1)
            errors.append(error)

    interrupted = tuner.run(blobs_csv, storage=storage, trials=20, progress=restart_server)
    restart_timer.join()
    uninterrupted = tuner.run(blobs_csv, storage=":memory:", trials=20)
    assert np.array_equal(
        interrupted.model.predict_proba(ROWS), uninterrupted.model.predict_proba(ROWS)
    )
    assert errors


def test_after_a_long_outage_the_same_command_finishes(blobs_csv, postgres, monkeypatch):
    monkeypatch.setattr(database, "RETRY_TIMEOUT_SECONDS", 0.2)
    storage = postgres.create_database()
    with pytest.raises(tuner.TuneError, match="same command") as error:
        stop = lambda trial: trial.number or postgres.run_pg_ctl("stop")  # noqa: E731
        tuner.run(blobs_csv, storage=storage, trials=2, progress=stop)
    postgres.run_pg_ctl("start")
    assert PASSWORD not in str(error.value)
    assert tuner.run(blobs_csv, storage=storage, trials=2).summary["trials"] == 2


def test_the_dashboard_reads_from_the_server_and_survives_its_restart(
    blobs_csv, postgres, start_process
):
    storage = postgres.create_database()
    tuner.run(blobs_csv, storage=storage, trials=2)
    dashboard = start_process("tuner", "dashboard", "--port", 0, "--storage", storage)
    address = re.search(r"http://127\.0\.0\.1:\d+", dashboard.stdout.readline())[0]
    opener = build_opener(ProxyHandler({}))
    for _ in range(2):
        for path, expected_text in {
            "/api/studies": "blobs",
            "/api/studies/1": "It is part of the model",
            "/tune/1/report": "Expected accuracy",
        }.items():
            with opener.open(address + path) as response:
                assert expected_text in response.read().decode()
        postgres.run_pg_ctl("restart")
    dashboard.terminate()
    assert dashboard.communicate()[1] == ""


def test_the_password_is_in_no_output_model_or_table(run_cli, blobs_csv, postgres, tmp_path):
    storage = postgres.create_database()
    in_query = storage.replace(f":{PASSWORD}", "") + f"?password={PASSWORD}"
    result = [
        run_cli("run", blobs_csv, "--storage", storage, "--trials", 1),
        run_cli("run", "--storage", in_query, "--json"),
        run_cli("export-best", "--storage", storage),
        run_cli("list", "--storage", storage, "--study", "typo"),
        run_cli("list", "--storage", storage + "typo"),
        run_cli("list", "--storage", storage.replace(PASSWORD, PASSWORD + "x")),
    ]
    assert [item.status for item in result] == [0, 0, 0, 2, 2, 2]
    with Database(storage) as db:
        tables = "SELECT * FROM tuner_studies, tuner_rounds"
        rows = db.read(lambda connection: connection.execute(text(tables)).all())
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert PASSWORD not in repr((result, rows, files))


@pytest.mark.parametrize("form", ["me:{}@{}?", "me@{}?password={}&"])
def test_suggested_commands_keep_the_url_query_and_omit_the_password(
    run_cli, blobs_csv, postgres, monkeypatch, form
):
    address = postgres.create_database().partition("@")[2]
    parts = (PASSWORD, address) if form.startswith("me:") else (address, PASSWORD)
    query = "sslmode=disable&sslpassword=key-phrase&options=-c%20search_path%3Dpublic"
    storage = f"postgresql://{form.format(*parts)}{query}"
    output = run_cli("run", blobs_csv, "--storage", storage, "--trials", 1).stdout
    output += run_cli("suggest", "--storage", storage, "--out", "sheet.csv").stdout
    assert PASSWORD not in output and "key-phrase" not in output
    commands = [shlex.split(line, comments=True) for line in re.findall("  tune (.*)", output)]
    assert [command[0] for command in commands] == ["export-best", "report", "suggest", "label"]
    for command in commands:
        expected = {"sslmode": "disable", "options": "-c search_path=public"}
        assert make_url(command[-1]).query == expected
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert run_cli(*commands[0]).status == 0


def test_an_unescaped_at_sign_in_a_query_password_is_rejected_unprinted(run_cli, postgres):
    storage = (
        f"postgresql://127.0.0.1:{postgres.port}/postgres?password=x@127.0.0.1:{postgres.port}"
    )
    result = run_cli("list", "--storage", storage)
    assert result.status == 2 and "%40" in result.stderr and "127.0.0.1" not in result.stderr


def test_the_server_detects_a_lost_client_before_the_retry_timeout(postgres):
    names = [f"tcp_keepalives_{name}" for name in ("idle", "interval", "count")]
    with Database(postgres.create_database()) as db:
        for _ in range(2):
            idle, interval, count = db.read(
                lambda c: [int(c.scalar(text(f"SHOW {name}"))) for name in names]
            )
            assert 0 < idle + interval * count < database.RETRY_TIMEOUT_SECONDS
            postgres.run_pg_ctl("restart")


@pytest.mark.parametrize(
    "name", ["a b/é ü.db", "what?mode=ro.db", "100%20.db", "{x} {}.db", "a#b;c.db"]
)
def test_any_file_name_can_hold_a_study(run_cli, blobs_csv, name):
    assert run_cli("run", blobs_csv, "--storage", name, "--trials", 1).status == 0
    with closing(sqlite3.connect(name)) as connection:
        assert connection.execute("SELECT count(*) FROM trials").fetchone() == (1,)
    assert "blobs" in run_cli("list", "--storage", name).stdout


def test_a_truncated_or_foreign_file_gets_a_clear_error_and_is_not_modified(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1)
    database_bytes = Path("studies/studies.db").read_bytes()
    for content, expected_text in (
        (database_bytes[: len(database_bytes) // 2], "damaged"),
        (b"a,b\n1,2\n" * 99, "not a study"),
    ):
        Path("bad.db").write_bytes(content)
        for command in (("run", blobs_csv), ("export-best",), ("list",)):
            result = run_cli(*command, "--storage", "bad.db")
            assert result.status == 2 and expected_text in result.stderr
        assert Path("bad.db").read_bytes() == content


def test_a_full_disk_stops_the_run_and_the_same_command_finishes(
    run_cli, blobs_csv, start_process, load_optuna_trials
):
    run_cli("run", blobs_csv, "--storage", "reference.db", "--trials", 12)
    run_cli("run", blobs_csv, "--trials", 1)
    limit = Path("studies/studies.db").stat().st_size

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    process = start_process("tuner", "run", "--trials", 12, preexec_fn=limit_file_size)
    err = process.communicate()[1]
    assert process.returncode == 2 and "Check space" in err and "Traceback" not in err
    assert 1 <= len(load_optuna_trials()) < 12
    run_cli("run", "--trials", 12)
    assert load_optuna_trials() == load_optuna_trials(storage="reference.db")


@pytest.mark.parametrize(
    ("module", "option", "extra"),
    [("psycopg", "--storage", "postgres"), ("distributed", "--cluster", "cluster")],
)
def test_a_missing_extra_names_its_install_command(
    run_cli, blobs_csv, monkeypatch, module, option, extra
):
    monkeypatch.setitem(sys.modules, module, None)
    result = run_cli("run", blobs_csv, option, "postgresql:///nowhere")
    assert result.status == 2 and f"pip install '.[{extra}]'" in result.stderr
