"""The final model's scores on rows whose labels had no part in tuning."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from tuner.model.predictor import Predictor
from tuner.schema.columns import ColumnValues
from tuner.study.dataset import Dataset
from tuner.study.rounds import AnyRound
from tuner.summary import SplitScores
from tuner.validation.metrics import compute_score
from tuner.validation.task import RANKING_METRICS, TaskConfig

_BATCH_ROWS = 5_000


def compute_split_scores(
    round_: AnyRound,
    task: TaskConfig,
    predictor: Predictor,
    dataset: Dataset,
    skip_large_splits: bool,
) -> tuple[SplitScores, list[str]]:
    """Return the scores, and a note for each that is undefined."""
    scores, notes, indices = SplitScores(), [], round_.row_indices

    def add_score(
        name: Literal["labeled", "unlabeled", "test"],
        get_values: Callable[[np.ndarray], list[ColumnValues]],
        labels: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        rows = rows[labels[rows] >= 0]
        if not len(rows) or (skip_large_splits and len(rows) > _BATCH_ROWS):
            return
        if task.metric in RANKING_METRICS and len(np.unique(labels[rows] == task.positive)) < 2:
            notes.append(f"The {name} rows get no {task.metric}: it needs positive and other rows.")
            return
        batches = np.split(rows, range(_BATCH_ROWS, len(rows), _BATCH_ROWS))
        probabilities = np.concatenate([predictor.predict_proba(get_values(b)) for b in batches])
        outcome = (labels[rows], probabilities, predictor.ensemble.decide_classes(probabilities))
        value, accuracy = compute_score(task, *outcome), compute_score(TaskConfig(), *outcome)
        scores[name] = {"value": value, "accuracy": accuracy, "rows": len(rows)}

    if round_.setup["method"] == "classic":
        # The demo that this method reproduces reports its training accuracy too.
        add_score("labeled", dataset.get_values, dataset.labels, indices)
    unlabeled_indices = indices[round_.dataset.unlabeled_indices]
    add_score("unlabeled", dataset.get_values, dataset.hidden_labels, unlabeled_indices)
    if (test_labels := dataset.test_labels) is not None:
        add_score("test", dataset.get_test_values, test_labels, np.arange(len(test_labels)))
    return scores, notes
