"""Validating a `[search]` table, applying it to the search space, and validating fixed values."""

from collections.abc import Mapping
from typing import Any

from tuner.config import (
    OPTIONS,
    RunConfig,
    make_unknown_name_error,
    validate_choice,
    validate_number,
)
from tuner.errors import TuneError
from tuner.hyperparameters import PARAMETER_RANGES, ParameterRange, Params, SearchSpace
from tuner.learners.registry import resolve_params
from tuner.search.space import get_search_space, order_alpha_ramp, restrict_space

_RANGE_KEYS = ("low", "high", "step", "log", "choices")


def build_search_space(method: str, search: Mapping[str, Any] | None) -> SearchSpace:
    space = get_search_space(method)
    known = space | PARAMETER_RANGES
    for name, given in (search or {}).items():
        if name in OPTIONS:
            raise TuneError(f"{name} is an option, not a hyperparameter. Move it above [search].")
        if name not in known:
            raise make_unknown_name_error("hyperparameter", name, known)
        space[name] = _override_range(space.get(name, known[name]), given)
    start, end = (_get_bounds(method, space, name) for name in ("alpha_start", "alpha_end"))
    if start[0] > end[0] or start[1] > end[1]:
        raise TuneError(
            f"search.alpha_start ({start[0]:g} to {start[1]:g}) exceeds search.alpha_end "
            f"({end[0]:g} to {end[1]:g}). Lower the first or raise the second."
        )
    return space


def resolve_enqueued_params(config: RunConfig, given: Params) -> Params:
    """Return valid values, with the first learner that takes them all. They may exceed ranges."""
    known = get_search_space(config.method) | PARAMETER_RANGES
    for name in given.keys() - known.keys():
        raise make_unknown_name_error("hyperparameter", str(name), known)
    params = {name: _validate_value(known[name], value, "") for name, value in given.items()}
    if order_alpha_ramp(params) != params:
        raise TuneError("an enqueued alpha_start exceeds its alpha_end. Swap them.")
    searched = build_search_space(config.method, config.search).get("learner")
    for learner in searched.choices if searched else ["mlp"]:
        accepted = restrict_space(known, config.method, learner, False)
        if params.get("learner", learner) == learner and params.keys() <= accepted.keys():
            return params | {"learner": learner} if searched else params
    listing = ", ".join(f"{name}={value}" for name, value in params.items())
    raise TuneError(f"no learner in this search takes {listing}. Enqueue one learner's values.")


def _get_bounds(method: str, space: SearchSpace, name: str) -> tuple[Any, Any]:
    if name not in space:
        return (resolve_params(method, {})[name],) * 2
    values = space[name].choices or (space[name].low, space[name].high)
    return min(values), max(values)


def _override_range(parameter: ParameterRange, given: Any) -> ParameterRange:
    """One value fixes `parameter`, two numbers are its bounds, and any other list its choices."""
    if not isinstance(given, Mapping):
        values = list(given) if isinstance(given, list | tuple) else [given]
        is_interval = len(values) in (1, 2) and not parameter.choices
        given = {"low": values[0], "high": values[-1]} if is_interval else {"choices": values}
    for key in given.keys() - set(_RANGE_KEYS):
        raise make_unknown_name_error(f"{parameter.name} key", key, _RANGE_KEYS)
    if "choices" not in given and not parameter.choices:
        return _override_interval(parameter, given)
    choices = given.get("choices")
    if len(given) > 1 or not choices or not isinstance(choices, list | tuple):
        raise TuneError(f"search.{parameter.name}: expected only a list of one or more choices.")
    validated = (_validate_value(parameter, choice) for choice in choices)
    return parameter._replace(choices=tuple(dict.fromkeys(validated)))


def _override_interval(parameter: ParameterRange, given: Mapping[str, Any]) -> ParameterRange:
    name, step = f"search.{parameter.name}", parameter.step
    low = _validate_value(parameter, given.get("low", parameter.low))
    high = _validate_value(parameter, given.get("high", parameter.high))
    if low > high:
        raise TuneError(
            f"{name}: expected low <= high, got low={low:g}, high={high:g}. Swap the bounds."
        )
    log = given.get("log", parameter.log and low > 0)
    if not isinstance(log, bool) or (log and (step or low <= 0)):
        raise TuneError(f"{name}: log is true or false, and needs a real range above zero.")
    if "step" in given:
        if not step:
            raise TuneError(f"{name} is not an integer, so it has no step. List its choices.")
        step = validate_number(f"{name}.step", given["step"], (1, parameter.limits[1]), True)
        if (high - low) % step:
            raise TuneError(f"{name}: steps of {step} from {low} miss {high}. Change one of them.")
    elif step and (low % step or high % step):
        step = 1
    return parameter._replace(low=low, high=high, log=log, step=step)


def _validate_value(parameter: ParameterRange, value: Any, prefix: str = "search.") -> Any:
    name = parameter.name
    if choices := PARAMETER_RANGES.get(name, parameter).choices:
        return validate_choice(name, value, choices)
    return validate_number(prefix + name, value, parameter.limits, bool(parameter.step))
