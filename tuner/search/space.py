"""Search spaces, and the mapping between their values and the unit interval."""

import math
from typing import Any

from tuner.hyperparameters import (
    PSEUDO_LABEL_PARAMETERS,
    ParameterRange,
    Params,
    SearchSpace,
)
from tuner.learners.registry import get_learners


def get_search_space(method: str) -> dict[str, ParameterRange]:
    """Return the union of the learners' spaces, and `learner` if `method` has several."""
    learners, space = get_learners(method), dict[str, ParameterRange]()
    if len(learners) > 1:
        space["learner"] = ParameterRange("learner", "kind of model", choices=tuple(learners))
    for learner in learners.values():
        space |= {name: value for name, value in learner.search_space.items() if name not in space}
    return space


def restrict_space(
    space: SearchSpace, method: str, learner_name: str, supervised_only: bool
) -> SearchSpace:
    """Return the part of `space` that applies to one kind of trial."""
    learner = get_learners(method)[learner_name]
    names = {"learner", *learner.search_space, *learner.defaults}
    if supervised_only:
        names -= PSEUDO_LABEL_PARAMETERS
    return {name: parameter for name, parameter in space.items() if name in names}


def is_in_range(parameter: ParameterRange, value: Any) -> bool:
    if parameter.choices:
        return value in parameter.choices
    is_on_grid = not parameter.step or (value - parameter.low) % parameter.step == 0
    return bool(parameter.low <= value <= parameter.high and is_on_grid)


def widen_range(parameter: ParameterRange, value: Any) -> ParameterRange:
    """Return a range that includes `value`, which an enqueued trial may have outside it."""
    if is_in_range(parameter, value):
        return parameter
    if parameter.choices:
        return parameter._replace(choices=(*parameter.choices, value))
    low, high, step = min(parameter.low, value), max(parameter.high, value), parameter.step and 1
    return parameter._replace(low=low, high=high, step=step, log=parameter.log and low > 0)


def map_from_unit(parameter: ParameterRange, quantile: float) -> Any:
    low, high, step = parameter.low, parameter.high, parameter.step
    if parameter.choices or step:
        values: Any = parameter.choices or range(int(low), int(high) + 1, step or 1)
        return values[min(int(quantile * len(values)), len(values) - 1)]
    value = low * (high / low) ** quantile if parameter.log else low + (high - low) * quantile
    # Four significant digits are readable, and can be typed into a study file.
    return float(min(max(float(f"{value:.4g}"), low), high))


def map_to_unit(parameter: ParameterRange, value: float) -> float:
    """Invert `map_from_unit`, for a numeric `parameter` with `low < high`."""
    low, high = parameter.low, parameter.high
    if parameter.step:
        return (value - low + parameter.step / 2) / (high - low + parameter.step)
    if parameter.log:
        return math.log(value / low) / math.log(high / low)
    return (value - low) / (high - low)


def order_alpha_ramp(params: Params) -> Params:
    """Swap `alpha_start` and `alpha_end` if overlapping ranges yielded them in reverse order."""
    if params.get("alpha_start", 0) <= params.get("alpha_end", 1):
        return params
    return {**params, "alpha_start": params["alpha_end"], "alpha_end": params["alpha_start"]}
