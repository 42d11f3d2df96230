"""Migrations of stored models, and of the parts of a model that studies also store."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tuner.export.manifest import ModelArrays
from tuner.learners.fitted_model import FittedModel
from tuner.preprocessing.categorical import hash_spellings
from tuner.preprocessing.column_encoder import StoredState
from tuner.preprocessing.hashing import hash_text
from tuner.preprocessing.numeric import UNBOUNDED
from tuner.preprocessing.operations import Operation, serialize_operations
from tuner.validation.metrics import compute_majority_score
from tuner.validation.task import TaskConfig


def migrate_encoder(
    description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> StoredState:
    """Convert format 1 to 2. All values and terms are hashed, as their row counts are unknown."""
    parts = [{"encoder": part["column"]["kind"], **part} for part in description["parts"]]
    arrays = dict(arrays)
    for index, part in enumerate(parts):
        # Without a UTC offset, dates keep the clock that they are written in.
        part["column"] = part["column"] | {"subtype": "", "utc_offset": None}
        if part["encoder"] == "number":
            part |= {"scale": 1.0, "bounds": list(UNBOUNDED), "indicator": False}
        elif part["encoder"] == "category":
            hashes = hash_spellings(part["spellings"])
            part |= {"spellings": None, "hashes": hashes, "retains": "hashes"}
        elif part["encoder"] == "text":
            part["retains"] = "hashes"
            arrays[f"part.{index}.hashes"] = np.fromiter(
                map(hash_text, part.pop("terms")), np.int64
            )
    return {**description, "parts": parts, "min_row_count": 1}, arrays


def convert_networks(arrays: Mapping[str, np.ndarray]) -> FittedModel:
    """Convert format 1's `weightN`, `biasN` and `activation` arrays, which stack the folds."""
    activation = Operation(("relu", "tanh")[arrays["activation"][0]], ())
    operations = []
    for layer in range(sum(name.startswith("weight") for name in arrays)):
        dense = Operation("dense", (arrays[f"weight{layer}"], arrays[f"bias{layer}"][:, None]))
        operations += [activation, dense]
    return FittedModel(tuple(operations[1:]))


def migrate_summary(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Add format 2's keys. Of the baselines, only the majority class follows from stored values."""
    sizes = np.array(
        [*(summary["shares"] if summary["unfair"] else summary["data"]["counts"]).values()]
    )
    task = TaskConfig(summary["expected"]["metric"])
    return {
        **summary,
        "bias_probability": 0.0,
        "stated_prior": False,
        "baselines": {"majority": compute_majority_score(task, sizes / sizes.sum())},
        "without_near_duplicates": None,
    }


def _migrate_model_from_format_1(
    manifest: dict[str, Any], arrays: ModelArrays
) -> tuple[dict[str, Any], ModelArrays]:
    encoder, encoder_arrays = migrate_encoder(manifest["encoder"], arrays["encoder"])
    ensemble_arrays, members = dict(arrays["ensemble"]), []
    for member in manifest["ensemble"]["members"]:
        prefix = f"trial.{member['trial']}."
        keys = [key for key in ensemble_arrays if key.startswith(prefix)]
        model = convert_networks({key[len(prefix) :]: ensemble_arrays.pop(key) for key in keys})
        kinds, model_arrays = serialize_operations(model.operations, prefix)
        members.append(member | {"operations": kinds})
        ensemble_arrays |= model_arrays
    # These keys are optional in format 1.
    about: dict[str, Any] = {"controls": [], "alone": False} | migrate_summary(manifest["about"])
    about["data"] = {"grouped": False} | about["data"]
    ensemble = manifest["ensemble"] | {"members": members}
    changes = {"format_version": 2, "about": about, "encoder": encoder, "ensemble": ensemble}
    return manifest | changes, {"encoder": encoder_arrays, "ensemble": ensemble_arrays}


# Each converts the format of its key to the next one.
MODEL_MIGRATIONS = {1: _migrate_model_from_format_1}
