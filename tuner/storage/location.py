"""The address of a study database: a SQLite file or a PostgreSQL URL."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from tuner.config import IN_MEMORY
from tuner.errors import Option, TuneError
from tuner.extras import require_extra

DEFAULT_PATH = Path("studies", "studies.db")
STORAGE_OPTION = Option("storage")
_USAGE = "Give a file path, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
_DEFAULT_QUERY = {
    "client_encoding": "utf8",  # A server without a locale would otherwise send text as bytes.
    "connect_timeout": "5",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "10",
}
_SECRET_PARAMETER = re.compile("password|secret|^scram_", re.IGNORECASE)


class Location(NamedTuple):
    """`display_name` holds no password. Only a SQLite file has a `path`."""

    url: URL
    display_name: str
    path: Path | None = None

    @property
    def is_server(self) -> bool:
        return self.url.drivername != "sqlite"

    @property
    def is_read_only(self) -> bool:
        """Whether this is an existing SQLite file that this process cannot write to."""
        if self.path is None or not self.path.exists():
            return False
        return not (os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK))

    def find_other_databases(self) -> list[str]:
        """Return the candidates for a mistyped `path`."""
        if self.path is None:
            return []
        paths = {*self.path.parent.glob("*.db"), *DEFAULT_PATH.resolve().parent.glob("*.db")}
        return sorted(map(_format_path, paths - {self.path}))


def parse_location(storage: str | os.PathLike[str] | None) -> Location:
    text = os.fspath(storage or DEFAULT_PATH)
    if text == IN_MEMORY:
        # A named database, because Optuna creates its tables through a second connection.
        query = {"mode": "memory", "cache": "shared", "uri": "true"}
        return Location(URL.create("sqlite", database=f"file:{uuid4()}", query=query), "memory")
    if text.startswith("sqlite:///"):
        text = text.removeprefix("sqlite:///")
    elif re.match(r"[\w+]{2,}:", text):
        return _parse_server_url(text)
    path = Path(text).resolve()
    if path.is_dir():
        raise TuneError(
            t"{Option('storage', text)} is a directory. Name a file, such as {path / 'studies.db'}."
        )
    return Location(URL.create("sqlite", database=str(path)), _format_path(path), path)


def _format_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _parse_server_url(text: str) -> Location:
    """No message repeats `text`: in a malformed URL, any part could be the password."""
    if text.count("@") > 1 or re.search("password=[^&]*@", text):
        raise TuneError(
            t"{STORAGE_OPTION} has an ambiguous @. Write one in a name or password as %40."
        )
    try:
        url = make_url(text)
    except ArgumentError, ValueError:
        raise TuneError(t"{STORAGE_OPTION} is not a well-formed URL. {_USAGE}.") from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise TuneError(t"{STORAGE_OPTION} supports SQLite and PostgreSQL. {_USAGE}.")
    require_extra("psycopg", "postgres")
    # Secrets are omitted rather than masked, so that PGPASSWORD applies to a suggested command.
    query = {key: value for key, value in url.query.items() if not _SECRET_PARAMETER.search(key)}
    public = URL.create("postgresql", url.username, None, url.host, url.port, url.database, query)
    url = url.set(drivername="postgresql+psycopg", query={**_DEFAULT_QUERY, **url.query})
    return Location(url, str(public))
