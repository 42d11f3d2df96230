"""The Python interface. Slow modules are imported by the functions that need them."""

import os
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from html import escape
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tuner.config import IN_MEMORY, OPTIONS, RunConfig
from tuner.export.directory import read_model_directory, write_model_directory
from tuner.export.manifest import StoredModel
from tuner.extras import require_extra
from tuner.io.reading import read_values
from tuner.model.predictor import Predictor
from tuner.overwrite import OverwritePolicy
from tuner.report.summary import format_paragraphs, format_summary
from tuner.summary import BestTrial, ExpectedScore, StudySummary
from tuner.validation.trial import TrialRecord

if TYPE_CHECKING:
    import torch

    from tuner.study.objective import Objective


class Model:
    """A tuned model. `data` is a path, an array, a pandas or Polars frame, or one row as a dict."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    @property
    def classes(self) -> list[Any]:
        return self.predictor.classes

    @property
    def columns(self) -> dict[str, str]:
        """The columns that the model reads, in order, with their types."""
        return self.predictor.columns

    @property
    def about(self) -> dict[str, Any]:
        """The model's training data, hyperparameters and expected score."""
        return self.predictor.about

    def predict_proba(self, data: Any) -> np.ndarray:
        """Return each row's probabilities, in the order of `classes`."""
        return self._map_batches(self.predictor.predict_proba, data)

    def predict(self, data: Any) -> np.ndarray:
        """Return each row's class, by the decision rule of the study's metric."""
        return self._map_batches(self.predictor.predict, data)

    def encode(self, data: Any) -> np.ndarray:
        """Return the input of `to_torch()`: the encoded columns, with numbers uncentered."""
        return self._map_batches(self.predictor.encode, data)

    def to_torch(self) -> torch.nn.Module:
        """Return a module that maps `encode(data)` to the same probabilities."""
        require_extra("torch", "torch")
        from tuner.export.torch_module import EnsembleModule

        return EnsembleModule(self.predictor).eval()

    def _map_batches(self, function: Callable[[Any], np.ndarray], data: Any) -> np.ndarray:
        return np.concatenate(list(map(function, read_values(data, self.predictor.encoder.schema))))

    def __repr__(self) -> str:
        return "\n".join(self.predictor.describe())

    def _repr_html_(self) -> str:
        title, *sentences = map(escape, self.predictor.describe())
        return f"<p><b>{title}</b><br>{'<br>'.join(sentences)}</p>"


@dataclass(frozen=True, repr=False)
class Result:
    """A finished run. `summary` is what `tune run --json` prints."""

    summary: StudySummary
    model: Model
    _overwrite_policy: OverwritePolicy

    @property
    def expected(self) -> ExpectedScore:
        """The metric to expect on new rows, with a 95% interval."""
        return self.summary["expected"]

    @property
    def verdict(self) -> str | None:
        """Whether the unlabeled rows `helped`, gave `no clear gain`, or `hurt`."""
        return self.summary["verdict"]

    @property
    def best(self) -> BestTrial:
        return self.summary["best"]

    def export(self, folder: str | os.PathLike[str], *formats: str, force: bool = False) -> None:
        """Write the model directory, as `tune export-best` does. Formats are `torch` and `onnx`.

        `force` replaces another study's model, or model files that were edited.
        """
        stored = StoredModel.from_predictor(self.model.predictor)
        policy = replace(self._overwrite_policy, force=force)
        write_model_directory(stored, Path(folder), formats, policy)

    def __repr__(self) -> str:
        return format_summary(self.summary)

    def _repr_html_(self) -> str:
        paragraphs = format_paragraphs(self.summary)
        return "".join(f"<p>{'<br>'.join(map(escape, lines))}</p>" for lines in paragraphs)


class Trial(NamedTuple):
    """The argument of `progress`: a `TrialRecord` under its public field names."""

    number: int
    control: bool
    blind: bool
    params: Mapping[str, Any]
    loss: float | None
    score: float
    accuracy: float
    accepted: float
    pruned: str | None
    started: datetime
    finished: datetime
    evidence: Mapping[str, np.ndarray]

    @classmethod
    def from_record(cls, record: TrialRecord) -> Trial:
        times = {"started": record.start_time, "finished": record.end_time}
        values: dict[str, Any] = record.to_dict() | times | {"evidence": record.arrays}
        return cls(*(values[name] for name in cls._fields))


def _expose_options[F: Callable[..., Any]](function: F) -> F:
    """Replace `**options` in the signature that `help` and notebooks show with the options."""
    original = signature(function, annotation_format=Format.STRING)
    *parameters, _ = original.parameters.values()
    parameters += [
        Parameter(name, Parameter.KEYWORD_ONLY, default=getattr(RunConfig, name))
        for name in OPTIONS
        if name != "file"
    ]
    vars(function)["__signature__"] = original.replace(parameters=parameters)
    return function


@_expose_options
def run(
    data: Any = None,
    y: Any = None,
    *,
    progress: Callable[[Trial], None] | None = None,
    **options: Any,
) -> Result:
    """Tune on a file, an array or a data frame, as `tune run` does, and print nothing.

    `y` holds the labels, unless they are a column of `data`. `options` are the fields of
    `RunConfig`, such as `label="kind"` or `trials=50`. `progress` is called with each finished
    trial. Data in memory are tuned without a database, unless `study` or `storage` is given.
    """
    from tuner.study.options import build_config
    from tuner.study.tuning import RunCallback, run_in_memory

    class ProgressCallback(RunCallback):
        def on_trial_stored(self, trial: TrialRecord) -> None:
            if progress:
                progress(Trial.from_record(trial))

    given = {"file": data} | options
    is_array = data is not None and not isinstance(data, str | os.PathLike)
    if is_array and given.get("study") is None and given.get("storage") is None:
        given["storage"] = IN_MEMORY
    storage: Path | str
    if given.get("storage") == IN_MEMORY and (config := build_config(given)).file is not None:
        summary, predictor = run_in_memory(config, ProgressCallback(), y)
        # Such studies share one name, so their columns and classes identify them.
        storage = repr((list(summary["data"]["columns"]), predictor.classes))
    else:
        from tuner.storage.location import parse_location
        from tuner.study.run import run_study

        summary, predictor = run_study(given, ProgressCallback(), y)
        location = parse_location(summary.get("storage"))
        storage = location.path or location.display_name
    policy = OverwritePolicy("export-best", summary["study"], storage)
    return Result(summary, Model(predictor), policy)


def load(model_folder: str | os.PathLike[str]) -> Model:
    """Open a model that `tune export-best` wrote. This never executes code from the model."""
    return Model(read_model_directory(Path(model_folder)))


def copy_study(
    study: str, to: str | os.PathLike[str], storage: str | os.PathLike[str] | None = None
) -> None:
    """Copy a whole study from the database `storage` to the database `to`, as `tune copy` does."""
    from tuner.study import transfer

    transfer.copy_study(study, to, storage)


def delete_study(study: str, storage: str | os.PathLike[str] | None = None) -> None:
    """Delete a study with all its rounds and stored rows, as `tune delete --yes` does."""
    from tuner.study import transfer

    transfer.delete_study(study, storage)


def objective(data: Any = None, y: Any = None, **options: Any) -> Objective[Result]:
    """Return a function for your own Optuna study to minimize: a trial's loss.

    It takes the options of `run`, except those that the Optuna study controls, such as `trials`.
    Afterwards, its `build_result(study)` returns the model and its expected score.
    """
    from tuner.study.objective import Objective

    return Objective({"file": data} | options, y, partial(run, data, y, **options))
