"""The MLP as a `Learner`, configured for each method."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from tuner.hyperparameters import PARAMETER_RANGES, Params, SearchSpace
from tuner.learners.mlp.config import MlpConfig
from tuner.learners.mlp.self_training import fit_self_training
from tuner.learners.mlp.training import fit_mlp
from tuner.learners.protocol import FitContext, FitResult, FoldData


@dataclass(frozen=True)
class MlpLearner:
    search_space: SearchSpace
    defaults: Params

    def fit(self, params: Params, fold: FoldData, context: FitContext) -> FitResult:
        config = build_mlp_config(params)
        if params["rounds"] and not context.supervised_only:
            return fit_self_training(config, params["rounds"], fold, context)
        return fit_mlp(config, fold, context)


def build_mlp_config(params: Params) -> MlpConfig:
    return MlpConfig(**{field.name: params[field.name] for field in fields(MlpConfig)})


def _make_learner(range_overrides: Mapping[str, Params], **defaults: Any) -> MlpLearner:
    """The keys of `range_overrides` are the searched hyperparameters."""
    search_space = {
        name: PARAMETER_RANGES[name]._replace(**overrides)
        for name, overrides in range_overrides.items()
    }
    pipeline = {
        "column_set": "all",
        "scaling": "standard",
        "focus": "none",
        "teacher": "none",
        "rounds": 0,
    }
    return MlpLearner(search_space, asdict(MlpConfig()) | pipeline | defaults)


_DEFAULT_SEARCHED = (
    *("alpha_start", "alpha_end", "alpha_peak", "learning_rate", "batch_size", "hidden_width"),
    *(
        "weight_decay",
        "smoothing",
        "threshold",
        "column_set",
        "scaling",
        "focus",
        "teacher",
        "teacher_weight",
    ),
    *("hop", "swap", "noise", "band"),
)
PSEUDO_LABEL_MLP = _make_learner({name: {} for name in _DEFAULT_SEARCHED})
CLASSIC_MLP = _make_learner(
    {
        "alpha_start": {"high": 0.4},
        "alpha_end": {"low": 0.5, "high": 1.0},
        "learning_rate": {"low": 0.002, "high": 0.1},
        "batch_size": {"low": 2, "high": 16, "step": 2},
        "hidden_width": {"low": 4, "high": 32, "step": 2},
    },
    alpha_end=0.9,
    alpha_peak=1.0,
    learning_rate=0.01,
    batch_size=4,
    hidden_width=10,
    weight_decay=0.0,
    smoothing=0.0,
    threshold=0.0,
    scaling="raw",
    hop=0.0,
    swap=0.0,
    noise=0.0,
    balancing="none",
    steps=80_000,
    classic=True,
)
SELF_TRAINING_MLP = _make_learner(
    {
        **{name: {} for name in ("learning_rate", "batch_size", "hidden_width", "weight_decay")},
        **{name: {} for name in ("scaling", "swap", "noise")},
        "hidden_layers": {"low": 0},
        "balancing": {},
        "threshold": {"low": 0.5, "high": 0.95},
    },
    rounds=10,
    hop=0.0,
    steps=300,
)
