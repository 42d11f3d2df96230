"""Databases of both kinds."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

PASSWORD = "open-sesame"


class PostgresServer:
    """A real server on loopback. PostgreSQL refuses to run as root."""

    def __init__(self, bin_directory: Path, directory: Path):
        self.bin_directory, self.directory = bin_directory, directory
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(directory, self.user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        (directory / "password").write_text(PASSWORD)
        self.run_program(
            "initdb", "-D", "data", "-U", "me", "-A", "password", "--pwfile=password", "-N"
        )
        self.run_pg_ctl("start")

    def run_program(self, program, *arguments):
        command = [self.bin_directory / program, *arguments]
        subprocess.run(
            command, cwd=self.directory, user=self.user, check=True, stdout=subprocess.DEVNULL
        )

    def run_pg_ctl(self, action):
        settings = f"-h 127.0.0.1 -p {self.port} -k {self.directory} -F"
        self.run_program(
            "pg_ctl", action, "-D", "data", "-l", "log", "-m", "fast", "-w", "-o", settings
        )

    def create_database(self) -> str:
        url = f"postgresql://me:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return url


@pytest.fixture(scope="package")
def postgres():
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as directory:
        server = PostgresServer(Path(initdb).resolve().parent, Path(directory))
        yield server
        server.run_pg_ctl("stop")


@pytest.fixture(params=["sqlite", "postgresql"])
def storage(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "studies.db")
    return request.getfixturevalue("postgres").create_database()
