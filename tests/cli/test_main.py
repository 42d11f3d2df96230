"""Argument errors, help and start-up cost."""

import subprocess
import sys

import pytest

from tuner.cli.parser import COMMANDS
from tuner.config import OPTIONS


def test_quick_commands_import_nothing_slow(run_cli, blobs_csv):
    run_cli("run", blobs_csv, "--trials", 1)
    slow = {"numba", "optuna", "sklearn", "scipy", "pandas", "torch"}
    for command, banned in (
        ("--help", {"numpy", "sqlalchemy"}),
        ("list", {"numpy"}),
        ("export-best", {"numpy", "polars"}),
    ):
        arguments = [sys.executable, "-X", "importtime", "-m", "tuner", command]
        log = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        assert "argparse" in imported and not imported & slow.union(banned)


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        (("--trails", 3), "Did you mean --trials?"),
        (("--trials", 0), "--trials must be an integer from 1"),
        (("--timeout", "nan"), "--timeout must be a number"),
        (("--metric", "acuracy"), "Did you mean accuracy?"),
        (("--positive", "dog"), "--positive"),
        (("--label", "kind"), "kind"),
        (("--study", "../up"), "plain name"),
        (("--study", "blobs (round 2)"), "plain name"),
        (("--example", "digits"), "Keep one"),
        (("--storage", "mysql://me:secret@127.0.0.1/db"), "SQLite and PostgreSQL"),
        (("--storage", "postgresql://me:top@secret@127.0.0.1/db"), "%40"),
        (("postgresql://me:secret@127.0.0.1/db",), "unrecognized"),
    ],
)
def test_bad_input_gets_one_line_and_stores_nothing(
    run_cli, blobs_csv, tmp_path, options, expected_text
):
    result = run_cli("run", blobs_csv, *options)
    assert (result.status, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert expected_text in result.stderr and "secret" not in result.stderr
    assert list(tmp_path.iterdir()) == [blobs_csv]


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("rnu t.csv", "Did you mean run?"),
        ("export", "Did you mean export-best?"),
        ("t.csv", "To tune on it: tune run t.csv"),
        ("--trials 4 run", "after the command"),
        ("run t.csv --target y", "Choose from"),
        ("run t.csv --ignore x y", "See tune run --help"),
        ("run t.csv --ignore x,y", "Repeat --ignore"),
        ("run t.csv -trials 4", "Did you mean --trials?"),
        ("predict t.csv models/t", "The model comes first"),
    ],
)
def test_a_usage_error_names_its_fix(run_cli, blobs_csv, command, expected_text):
    blobs_csv.rename("t.csv")
    result = run_cli(*command.split())
    assert result.status == 2 and expected_text in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_every_flag_of_a_command(run_cli, command):
    assert command in run_cli().stdout
    help_text = run_cli(command, "--help").stdout
    assert all(flag in help_text for item in COMMANDS[command][1] for flag in item.flags)


def test_run_has_a_flag_for_every_option_that_can_be_typed(run_cli):
    help_text = run_cli("run", "--help").stdout
    missing = {name for name in OPTIONS if f"--{name.replace('_', '-')}" not in help_text}
    assert missing == {"file", "search", "pruner"}
