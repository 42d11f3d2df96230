"""Metadata for each column of the encoded matrix."""

from typing import NamedTuple

import numpy as np

NUMERIC, ONE_HOT, EMBEDDING = 0, 1, 2


class FeatureLayout(NamedTuple):
    """For each encoded feature: its kind, its source column's index, and the value subtracted."""

    kinds: np.ndarray
    source_indices: np.ndarray
    centers: np.ndarray
