"""A JSON description and named arrays as one safetensors value."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors.numpy import load, save

_DESCRIPTION_KEY = "description.json"


def serialize(description: Any, arrays: Mapping[str, np.ndarray]) -> bytes:
    encoded = np.frombuffer(json.dumps(description).encode(), np.uint8)
    # safetensors writes an array's memory without regard to its strides.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return save({_DESCRIPTION_KEY: encoded} | contiguous)


def deserialize(content: bytes) -> tuple[Any, dict[str, np.ndarray]]:
    """Raise `SafetensorError`, `KeyError` or `ValueError` if `content` is corrupt."""
    arrays = dict(sorted(load(content).items()))
    return json.loads(arrays.pop(_DESCRIPTION_KEY).tobytes()), arrays
