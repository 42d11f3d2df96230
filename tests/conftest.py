"""Fixtures that every test may use."""

import json
import subprocess
import sys
from typing import Any, NamedTuple

import numpy as np
import optuna
import pytest

from tuner.cli.main import main
from tuner.storage.location import parse_location


class CommandResult(NamedTuple):
    """The exit status and output of a command."""

    status: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)


@pytest.fixture(scope="session", autouse=True)
def isolate_output_log(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments) -> CommandResult:
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return CommandResult(status, *capsys.readouterr())

    return run_command


@pytest.fixture
def blobs_csv(tmp_path):
    """150 rows of x, y, z and label. Row i is an ant, bee or cat by i % 3; 24 are labeled."""
    rng = np.random.default_rng(0)
    lines = ["x,y,z,label"]
    for row in range(150):
        cells = rng.normal(3 * np.eye(3)[row % 3]).round(3)
        lines.append(",".join([*map(str, cells), ("ant", "bee", "cat")[row % 3] * (row < 24)]))
    path = tmp_path / "blobs.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def load_optuna_trials():
    """A stored round's trials as Optuna reads them, without their times."""

    def load_trials(study="blobs", storage=None):
        url = parse_location(storage).url.render_as_string(hide_password=False)
        optuna_storage = optuna.storages.RDBStorage(url)
        trials = optuna.load_study(study_name=study, storage=optuna_storage).trials
        optuna_storage.engine.dispose()
        return [(t.number, t.state.name, t.value, t.params, t.user_attrs) for t in trials]

    return load_trials


@pytest.fixture
def start_process(tmp_path):
    """Start a Python module in a subprocess, which is killed when the test ends."""
    processes = []

    def start_module(module, *arguments, **options) -> subprocess.Popen:
        command = [sys.executable, "-m", module, *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        processes.append(subprocess.Popen(command, cwd=tmp_path, text=True, **options))
        return processes[-1]

    yield start_module
    for process in processes:
        with process:
            process.kill()
