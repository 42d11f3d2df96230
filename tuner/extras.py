"""The optional dependencies."""

from importlib.util import find_spec

from tuner.errors import TuneError


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise TuneError(
            f"{module} is not installed. In the project's directory, run: pip install '.[{extra}]'"
        )
