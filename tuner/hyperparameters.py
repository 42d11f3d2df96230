"""Hyperparameter ranges, and the first configurations of the default method."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any, NamedTuple

METHODS = ("default", "classic", "self-training")
METRICS = ("accuracy", "balanced_accuracy", "f1_macro", "roc_auc", "average_precision")
SCALINGS = ("standard", "range", "log", "whitened", "principal", "binned")
COLUMN_SETS = ("all", "compact", "dependent")
FOCUSES = ("none", "columns", "directions", "relevance")
TEACHERS = ("none", "trees", "graph", "gaussians", "linear")


class ParameterRange(NamedTuple):
    """A searched hyperparameter: one of `choices`, or else a number from `low` to `high`.

    It is an integer if `step` is set. A study file may widen the range up to `limits`.
    """

    name: str
    description: str
    low: float = 0
    high: float = 0
    log: bool = False
    step: int | None = None
    choices: tuple[Any, ...] = ()
    limits: tuple[float, float] = (0, 1)

    def to_dict(self) -> dict[str, Any]:
        bounds = {"low": self.low, "high": self.high, "log": self.log, "step": self.step}
        return bounds | {"choices": list(self.choices)}

    @classmethod
    def from_dict(cls, name: str, stored: Mapping[str, Any]) -> ParameterRange:
        description = PARAMETER_RANGES[name].description if name in PARAMETER_RANGES else ""
        bounds = (stored[key] for key in ("low", "high", "log", "step"))
        return cls(name, description, *bounds)._replace(choices=tuple(stored["choices"]))


type Params = Mapping[str, Any]
type SearchSpace = Mapping[str, ParameterRange]

_Range = ParameterRange
PARAMETER_RANGES = {
    parameter.name: parameter
    for parameter in (
        _Range("alpha_start", "fraction of training at which the alpha ramp starts", 0, 0.25),
        _Range("alpha_end", "fraction of training at which the alpha ramp ends", 0.3, 0.9),
        _Range("alpha_peak", "final weight of the pseudo-label loss", 0.7, 2.5, limits=(0, 100)),
        _Range("learning_rate", "peak SGD learning rate", 0.04, 0.12, log=True, limits=(1e-6, 1e6)),
        _Range("batch_size", "unlabeled rows in a step", 32, 64, step=16, limits=(1, 4096)),
        _Range("hidden_width", "units in a hidden layer", 32, 96, step=32, limits=(1, 2048)),
        _Range("hidden_layers", "hidden layers; 0 is linear", 2, 2, step=1, limits=(0, 2)),
        _Range("steps", "steps in a fit; else by label count", 500, 500, step=1, limits=(1, 10**7)),
        _Range("rounds", "maximum self-training iterations", 10, 10, step=1, limits=(0, 100)),
        _Range("weight_decay", "L2 penalty on the weights", 5e-5, 2e-3, log=True),
        _Range("smoothing", "label smoothing", 0.01, 0.15),
        _Range("threshold", "minimum confidence of a pseudo-label", 0.3, 0.75),
        _Range("column_set", "columns that are read, by their dependence", choices=COLUMN_SETS),
        _Range("scaling", "how numeric columns are scaled", choices=SCALINGS),
        _Range("focus", "supervised reweighting of the inputs", choices=FOCUSES),
        _Range("teacher", "second model mixed into the pseudo-labels", choices=TEACHERS),
        _Range("teacher_weight", "the teacher's weight in that mixture", 0.25, 0.9),
        _Range("hop", "probability of training a pseudo-label on a neighbor", 0, 0.8),
        _Range("swap", "probability of replacing a cell with another row's", 0, 0.2),
        _Range("noise", "standard deviation of the input noise", 0, 0.4, limits=(0, 10)),
        _Range("band", "class balance tolerance, in standard errors", 0.7, 2.5, limits=(0, 1000)),
        _Range("balancing", "whether classes are held to their prior", choices=("prior", "none")),
        _Range("l2_penalty", "linear model's L2 penalty", 0.003, 0.5, log=True, limits=(0, 1e6)),
        _Range("tree_depth", "levels of a boosted tree", 2, 6, step=1, limits=(1, 8)),
        _Range(
            "split_candidates", "random splits tried per level", 4, 20, step=4, limits=(1, 1000)
        ),
        _Range("boosting_rate", "learning rate of boosting", 0.2, 0.8, log=True, limits=(1e-6, 10)),
    )
}
# Supervised-only trials do not sample these.
PSEUDO_LABEL_PARAMETERS = frozenset(
    {"alpha_start", "alpha_end", "alpha_peak", "threshold"}
    | {"teacher", "teacher_weight", "hop", "band"}
)

# The output of benchmarks/meta_learning.py: learner, scaling, focus, and other hyperparameters.
# Those without a teacher are supervised-only.
_INITIAL_CONFIGURATIONS: tuple[tuple[str, str, str, Params], ...] = (
    ("mlp", "principal", "directions", {"teacher": "linear"}),
    ("linear", "binned", "relevance", {"l2_penalty": 0.01}),
    ("mlp", "whitened", "directions", {"teacher": "graph"}),
    ("mlp", "log", "columns", {"teacher": "gaussians"}),
    ("mlp", "whitened", "directions", {"teacher": "none"}),
    ("linear", "whitened", "relevance", {"l2_penalty": 0.01}),
    ("mlp", "binned", "relevance", {"teacher": "gaussians"}),
    ("mlp", "log", "none", {"teacher": "graph"}),
    ("mlp", "range", "none", {"teacher": "graph"}),
    ("linear", "principal", "relevance", {"l2_penalty": 0.2}),
    ("mlp", "binned", "columns", {"teacher": "trees"}),
    ("boosting", "log", "relevance", {"teacher": "graph"}),
    ("mlp", "log", "relevance", {"teacher": "gaussians"}),
    ("linear", "standard", "relevance", {"l2_penalty": 0.2}),
    ("mlp", "binned", "none", {"teacher": "graph"}),
    ("linear", "principal", "relevance", {"teacher": "gaussians"}),
    ("mlp", "principal", "relevance", {"teacher": "gaussians"}),
    ("linear", "standard", "relevance", {"l2_penalty": 0.01}),
    ("mlp", "binned", "columns", {"teacher": "gaussians"}),
    ("boosting", "log", "relevance", {"teacher": "linear"}),
    ("mlp", "standard", "relevance", {"teacher": "trees"}),
    ("boosting", "log", "relevance", {"tree_depth": 5}),
    ("mlp", "whitened", "none", {"teacher": "graph"}),
    ("linear", "binned", "relevance", {"teacher": "gaussians"}),
    ("mlp", "standard", "columns", {"teacher": "gaussians"}),
    ("linear", "whitened", "relevance", {"l2_penalty": 0.2}),
    ("mlp", "standard", "relevance", {"teacher": "gaussians"}),
    ("mlp", "whitened", "none", {"teacher": "linear"}),
    ("mlp", "whitened", "columns", {"teacher": "trees"}),
    ("linear", "range", "relevance", {"l2_penalty": 0.01}),
    ("mlp", "standard", "none", {"teacher": "graph"}),
    ("mlp", "principal", "directions", {"teacher": "graph"}),
)
# Only the labels can tell whether an independent column matters, so every set gets early trials.
_INITIAL_COLUMN_SETS = ("compact", "all", "compact", "dependent")


def get_initial_configurations(supervised_only: bool) -> list[Params]:
    rows = [row for row in _INITIAL_CONFIGURATIONS if ("teacher" not in row[3]) == supervised_only]
    return [
        {"learner": learner, "column_set": column_set, "scaling": scaling, "focus": focus, **others}
        for (learner, scaling, focus, others), column_set in zip(rows, cycle(_INITIAL_COLUMN_SETS))
    ]
