"""The learners of each method."""

from collections.abc import Mapping

from tuner.hyperparameters import Params
from tuner.learners.boosting import BOOSTED_TREES
from tuner.learners.linear import LOGISTIC_REGRESSION
from tuner.learners.mlp.learner import CLASSIC_MLP, PSEUDO_LABEL_MLP, SELF_TRAINING_MLP
from tuner.learners.protocol import Learner

# The default method searches all of these, through the hyperparameter `learner`.
LEARNERS: dict[str, Learner] = {
    "mlp": PSEUDO_LABEL_MLP,
    "linear": LOGISTIC_REGRESSION,
    "boosting": BOOSTED_TREES,
}
_PIPELINE_DEFAULTS = {
    "column_set": "all",
    "scaling": "standard",
    "focus": "none",
    "teacher": "none",
}
_METHOD_LEARNERS: dict[str, dict[str, Learner]] = {
    "default": LEARNERS,
    "classic": {"mlp": CLASSIC_MLP},
    "self-training": {"mlp": SELF_TRAINING_MLP},
}


def get_learners(method: str) -> Mapping[str, Learner]:
    return _METHOD_LEARNERS[method]


def get_learner_name(params: Params) -> str:
    return str(params.get("learner", "mlp"))


def get_learner(method: str, params: Params) -> Learner:
    return get_learners(method)[get_learner_name(params)]


def resolve_params(method: str, params: Params) -> Params:
    """Return `params` with the defaults of their learner filled in."""
    return _PIPELINE_DEFAULTS | {**get_learner(method, params).defaults, **params}
