"""Tune pseudo-label training on a table with few labeled rows and many unlabeled."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tuner.api import Model, Result, copy_study, delete_study, load, objective, run
    from tuner.errors import TuneError
    from tuner.estimator import LabeledKFold, PseudoLabelClassifier

__version__ = "0.1.0"
__all__ = [
    "LabeledKFold",
    "Model",
    "PseudoLabelClassifier",
    "Result",
    "TuneError",
    "copy_study",
    "delete_study",
    "load",
    "objective",
    "run",
]

_MODULES = {
    "LabeledKFold": "estimator",
    "PseudoLabelClassifier": "estimator",
    "TuneError": "errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use: every command imports this package, and most need little of it."""
    if name not in __all__:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    return getattr(import_module(f"tuner.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
