"""A trial's role, which depends only on its number."""

from typing import NamedTuple


class Role(NamedTuple):
    """`TrialConfig` describes the fields."""

    supervised_only: bool
    non_adaptive: bool


_NON_ADAPTIVE, _ADAPTIVE = Role(False, non_adaptive=True), Role(False, non_adaptive=False)
_CYCLE = (
    *(_NON_ADAPTIVE, Role(supervised_only=True, non_adaptive=True), _ADAPTIVE, _NON_ADAPTIVE),
    *(_ADAPTIVE, Role(supervised_only=True, non_adaptive=False), _NON_ADAPTIVE, _ADAPTIVE),
)


def get_role(number: int, has_unlabeled_rows: bool) -> tuple[Role, int]:
    """Return the role of trial `number`, and the count of earlier trials with that role."""
    cycle = [r if has_unlabeled_rows else r._replace(supervised_only=True) for r in _CYCLE]
    cycle_count, index = divmod(number, len(cycle))
    role = cycle[index]
    return role, cycle_count * cycle.count(role) + cycle[:index].count(role)
