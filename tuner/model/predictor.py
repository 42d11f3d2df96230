"""A complete model: from typed column values to classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.formatting import format_count
from tuner.model.ensemble import Ensemble
from tuner.model.findings import list_findings
from tuner.preprocessing.encoders import TableEncoder
from tuner.schema.columns import ColumnValues


@dataclass(frozen=True, eq=False)
class Predictor:
    """`about` is the study's summary, with the members' hyperparameters.

    `values` has an item for each of `encoder.schema.features`.
    """

    encoder: TableEncoder
    ensemble: Ensemble
    classes: list[Any]
    about: dict[str, Any]

    @property
    def columns(self) -> dict[str, str]:
        """The type of each input column, in order."""
        return {column.name: column.type for column in self.encoder.schema.features}

    def predict_proba(self, values: Sequence[ColumnValues]) -> np.ndarray:
        """Return an array of shape (rows, classes)."""
        return self.ensemble.predict_proba(self.encoder.transform(values))

    def predict(self, values: Sequence[ColumnValues]) -> np.ndarray:
        """Return each row's class, by the decision rule of the study's metric."""
        return np.array(self.classes)[self.ensemble.decide_classes(self.predict_proba(values))]

    def encode(self, values: Sequence[ColumnValues]) -> np.ndarray:
        """Return the input of the PyTorch module: the encoded matrix, with numbers uncentered."""
        return self.encoder.transform(values) + self.encoder.layout.centers

    def describe(self) -> list[str]:
        """Return a title, followed by the findings."""
        title = (
            f"Model of {self.about['study']}: {len(self.classes)} classes from "
            f"{format_count(len(self.columns), 'column')}, made of "
            f"{format_count(len(self.ensemble.members), 'trial')}."
        )
        return [title, *list_findings(self.about)]
