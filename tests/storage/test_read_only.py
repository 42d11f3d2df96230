"""Databases in a read-only directory."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.permissions import build_unprivileged_command, make_read_only, run_unprivileged


def test_database_in_a_read_only_directory_can_be_read(run_cli, blobs_csv):
    storage = "read only?/100%.db"
    run_cli("run", blobs_csv, "--trials", 2, "--storage", storage)
    with make_read_only(Path(storage).parent):
        for command in ("list", "report", "export-best"):
            result = run_unprivileged(command, "--storage", storage)
            assert result.returncode == 0 and "blobs" in result.stdout, result.stderr
        result = run_unprivileged("run", "--trials", "3", "--storage", storage)
        assert result.returncode == 2 and "Traceback" not in result.stderr
        command = build_unprivileged_command("dashboard", "--port", "0", "--storage", storage)
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dashboard:
            try:
                address = re.search(r"http://127\.0\.0\.1:\d+", dashboard.stdout.readline())[0]
                with build_opener(ProxyHandler({})).open(f"{address}/api/studies/1") as response:
                    assert len(json.load(response)["trials"]) == 2
            finally:
                dashboard.kill()


@pytest.mark.parametrize("has_shm_file", [True, False])
def test_read_only_database_never_omits_trials_in_the_wal(run_cli, blobs_csv, has_shm_file):
    run_cli("run", blobs_csv, "--trials", 1)
    # An open connection prevents the checkpoint that ends a run.
    with closing(sqlite3.connect("studies/studies.db")) as connection:
        connection.execute("SELECT * FROM trials").fetchall()
        run_cli("run", "--trials", 3)
        shutil.copytree("studies", "copy")
    if not has_shm_file:
        Path("copy/studies.db-shm").unlink()
    with make_read_only(Path("copy")):
        result = run_unprivileged("list", "--json", "--storage", "copy/studies.db")
    if has_shm_file:
        assert json.loads(result.stdout)["studies"][0]["trials"] == 3
    else:
        assert result.returncode == 2 and "copy/studies.db-wal" in result.stderr
