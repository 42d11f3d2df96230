"""Running the installed `tune` as a whole process, for the other benchmarks."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import optuna

TUNE = (sys.executable, "-m", "tuner")


class CommandResult(NamedTuple):
    seconds: float
    megabytes: float
    stdout: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


def start_command(
    directory: Path, *arguments: object, program=TUNE, **options: Any
) -> subprocess.Popen:
    directory.mkdir(parents=True, exist_ok=True)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([*program, *map(str, arguments)], cwd=directory, text=True, **options)


def run_command(directory: Path, *arguments: object, **options: Any) -> CommandResult:
    """Return the wall time, peak memory and output of a command that has to succeed."""
    start_time = time.perf_counter()
    process = start_command(directory, *arguments, **options)
    stdout, stderr = process.stdout.read(), process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"tune {' '.join(map(str, arguments))} failed:\n{stderr}")
    return CommandResult(time.perf_counter() - start_time, usage.ru_maxrss / 1024, stdout)


def load_trials(directory: Path, study: str) -> list[tuple]:
    """Return the trials as Optuna reads them, without their times."""
    optuna_study = optuna.load_study(
        study_name=study, storage=f"sqlite:///{directory}/studies/studies.db"
    )
    return [(t.number, t.state, t.value, t.params, t.user_attrs) for t in optuna_study.trials]


def export_manifest(directory: Path) -> str:
    """Return the model's manifest, which holds the digest of its weights."""
    run_command(directory, "export-best", "--out", "model")
    return (directory / "model" / "model.json").read_text()
