"""What a study optimizes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

RANKING_METRICS = ("roc_auc", "average_precision")
MIN_UNLABELED_ROWS = 20  # Needed to compare the unlabeled rows with the labeled ones.


class TaskConfig(NamedTuple):
    """`positive` (by default the rarest class) and `rest` are class indices.

    `class_prior` pairs class indices with their stated fractions of the unlabeled rows.
    """

    metric: str = "accuracy"
    positive: int | None = None
    rest: int | None = None
    class_prior: tuple[tuple[int, float], ...] = ()

    def to_dict(self) -> dict[str, Any]:
        classes = {"positive": self.positive, "rest": self.rest}
        return {"metric": self.metric, **classes, "class_prior": list(map(list, self.class_prior))}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> TaskConfig:
        class_prior = tuple((index, fraction) for index, fraction in stored["class_prior"])
        return cls(stored["metric"], stored["positive"], stored["rest"], class_prior)
