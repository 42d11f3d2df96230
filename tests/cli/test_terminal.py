"""Output to terminals, and quoting for shells."""

import math
import os
import pty
import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import tuner
from tuner.cli.progress import ProgressDisplay, Stage
from tuner.formatting import quote_argument

ESCAPED_CLASS = "a\x1b]0;title\x07\x1b[2J\x9bnt"


@pytest.fixture
def escapes_csv(blobs_csv):
    content = blobs_csv.read_text().replace("ant", ESCAPED_CLASS).replace("x,", "x\x1b[1m,")
    blobs_csv.write_text(content, "utf-8")
    return blobs_csv


def test_no_command_prints_a_terminal_escape(run_cli, escapes_csv):
    results = [
        run_cli("inspect", escapes_csv),
        run_cli("run", escapes_csv, "--trials", 1, "--positive", ESCAPED_CLASS),
        run_cli("export-best"),
        run_cli("predict", "models/blobs", escapes_csv, "--out", "\x1b[2J.csv"),
        run_cli("suggest", "--out", "sheet.csv"),
        run_cli("inspect", "missing\x1b[2J.csv"),
    ]
    assert [result.status for result in results] == [0, 0, 0, 0, 0, 2]
    for result in results:
        assert not re.search("[\x07\x1b\x9b]", result.stdout + result.stderr)


def test_predicted_table_is_verbatim_in_a_pipe_and_escaped_on_a_terminal(
    run_cli, escapes_csv, start_process
):
    run_cli("run", escapes_csv, "--trials", 1)
    run_cli("export-best")
    assert ESCAPED_CLASS in run_cli("predict", "models/blobs", escapes_csv).stdout
    reader, writer = pty.openpty()
    start_process("tuner", "predict", "models/blobs", escapes_csv, stdout=writer)
    os.close(writer)
    output = b""
    with os.fdopen(reader, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            output += chunk
    assert rb"a\x1b]0;title" in output and b"\x1b" not in output


def test_progress_ends_with_a_plain_line_in_a_log(run_cli, blobs_csv):
    log = run_cli("run", blobs_csv, "--trials", 2).stderr
    assert re.search(r"^2/2 trials, \d+:\d\d elapsed; best trial: accuracy [\d.]+%$", log, re.M)
    assert "\r" not in log


def test_progress_is_redrawn_on_a_terminal_while_a_step_runs(monkeypatch):
    reader, writer = pty.openpty()
    with os.fdopen(writer, "w") as terminal, os.fdopen(reader, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        with ProgressDisplay() as display:
            display.start_stage(Stage("Reading"))
            output = b""
            while output.count(b"\rReading, ") < 2:
                output += screen.read(4096)
    assert b"\n" not in output


@pytest.mark.parametrize(("timeout", "expected"), [(math.inf, "2:00 left"), (90, "0:30 left")])
def test_the_remaining_time_follows_this_runs_rate_and_its_timeout(monkeypatch, timeout, expected):
    stage = Stage("trials", 100, 70, timeout, start_time=0)
    stage.done = 80
    monkeypatch.setattr("time.monotonic", lambda: 60)
    assert stage.format_line(65) == f"80/100 trials, 1:05 elapsed, {expected}"


@pytest.mark.parametrize(
    ("storage", "expected"),
    [
        ("my studies.db", '"my studies.db"'),
        ("a&b.db", '"a&b.db"'),
        ("old\\café.db", "old\\café.db"),
        ("my studies\\", '"my studies\\\\"'),
    ],
)
def test_windows_arguments_use_double_quotes(monkeypatch, storage, expected):
    monkeypatch.setattr(sys, "platform", "win32")
    assert quote_argument(storage) == expected


def test_only_the_quoting_helper_uses_shlex():
    sources = Path(tuner.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "shlex" in path.read_text("utf-8")] == [
        "formatting.py"
    ]
