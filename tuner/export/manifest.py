"""A stored model: a JSON manifest and safetensors weights, so that loading one runs no code.

Copying a stored model needs neither NumPy nor Polars, so they are imported where they are used.
"""

import hashlib
import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from safetensors import SafetensorError

from tuner import __version__
from tuner.errors import TuneError

if TYPE_CHECKING:
    import numpy as np

    from tuner.model.predictor import Predictor

MODEL_FORMAT_NAME = "pseudo-label-tuner model"
MODEL_FORMAT_VERSION = 2
MANIFEST_NAME = "model.json"
_CHECKSUM_KEY = "manifest_sha256"

# The arrays of the "encoder" and of the "ensemble".
type ModelArrays = dict[str, dict[str, np.ndarray]]


class StoredModel(NamedTuple):
    """A verified model in the current format. `source` names it in errors."""

    manifest: dict[str, Any]
    weights: bytes
    source: str = "the model"

    @property
    def about(self) -> dict[str, Any]:
        return self.manifest["about"]

    @classmethod
    def from_predictor(cls, predictor: Predictor) -> Self:
        import numpy as np

        encoder, encoder_arrays = predictor.encoder.to_stored()
        ensemble, ensemble_arrays = predictor.ensemble.to_stored()
        manifest = {
            "format": MODEL_FORMAT_NAME,
            "format_version": MODEL_FORMAT_VERSION,
            "versions": {
                "pseudo-label-tuner": __version__,
                "Python": platform.python_version(),
                "NumPy": np.__version__,
            },
            "classes": list(predictor.classes),
            "about": predictor.about,
            "encoder": encoder,
            "ensemble": ensemble,
        }
        return cls(*_pack_model(manifest, {"encoder": encoder_arrays, "ensemble": ensemble_arrays}))

    @classmethod
    def from_parts(cls, manifest: dict[str, Any], weights: bytes, source: str) -> Self:
        """Verify `weights` against a `manifest` from `parse_manifest`, and migrate both."""
        if hashlib.sha256(weights).hexdigest() != manifest["weights_sha256"]:
            raise make_damaged_error(source, "its weights are truncated or altered")
        if manifest["format_version"] < MODEL_FORMAT_VERSION:
            from tuner.export.migrations import MODEL_MIGRATIONS

            with _report_inconsistency(source):
                arrays = _unpack_weights(weights)
                for version in range(manifest["format_version"], MODEL_FORMAT_VERSION):
                    manifest, arrays = MODEL_MIGRATIONS[version](manifest, arrays)
                manifest, weights = _pack_model(manifest, arrays)
        return cls(manifest, weights, source)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        (text, _, weights), source = content.partition(b"\0"), "the study's model"
        return cls.from_parts(parse_manifest(text, source), weights, source)

    def to_bytes(self) -> bytes:
        return self.format_manifest() + b"\0" + self.weights

    def format_manifest(self) -> bytes:
        return json.dumps(self.manifest, indent=1).encode()

    def to_predictor(self) -> Predictor:
        import numpy as np

        from tuner.model.ensemble import Ensemble
        from tuner.model.predictor import Predictor
        from tuner.preprocessing.encoders import ENCODERS, TableEncoder

        manifest = self.manifest
        if unknown := {part["encoder"] for part in manifest["encoder"]["parts"]} - set(ENCODERS):
            raise TuneError(
                f"{self.source} needs the column encoder {min(unknown)!r}, which is not registered."
                " Upgrade pseudo-label-tuner."
            )
        with _report_inconsistency(self.source):
            arrays = _unpack_weights(self.weights)
            encoder = TableEncoder.from_stored(manifest["encoder"], arrays["encoder"])
            ensemble = Ensemble.from_stored(manifest["ensemble"], arrays["ensemble"])
            probe = np.zeros((1, len(encoder.layout.kinds)), np.float32)
            if ensemble.predict_proba(probe).shape[1] != len(manifest["classes"]):
                raise ValueError("wrong number of classes")
            return Predictor(encoder, ensemble, manifest["classes"], manifest["about"])


def serialize_model(predictor: Predictor) -> bytes:
    return StoredModel.from_predictor(predictor).to_bytes()


def deserialize_model(content: bytes) -> Predictor:
    return StoredModel.from_bytes(content).to_predictor()


def parse_manifest(text: bytes, source: str) -> dict[str, Any]:
    if not is_manifest(text):
        raise TuneError(
            f"{source} is not a model of this program, or its {MANIFEST_NAME} is truncated. "
            "`tune export-best` writes one."
        )
    try:
        manifest: dict[str, Any] = json.loads(text)
        is_newer = manifest["format_version"] > MODEL_FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise make_damaged_error(source, f"{MANIFEST_NAME} is truncated or altered") from error
    if is_newer:
        raise TuneError(
            f"{source} has model format {manifest['format_version']}, newer than this version "
            f"reads ({MODEL_FORMAT_VERSION}). Upgrade pseudo-label-tuner."
        )
    digest = manifest.get("weights_sha256")
    if not (isinstance(digest, str) and digest.isalnum()):  # It becomes part of a file name.
        raise make_damaged_error(source, f"{MANIFEST_NAME} names no weights")
    has_checksum = manifest["format_version"] != 1 or _CHECKSUM_KEY in manifest
    if has_checksum and manifest.get(_CHECKSUM_KEY) != _compute_checksum(manifest):
        raise make_damaged_error(source, f"{MANIFEST_NAME} is altered: its checksum does not match")
    return manifest


def is_manifest(text: bytes) -> bool:
    """True for a truncated manifest too, so that exporting again can replace it."""
    return f'"{MODEL_FORMAT_NAME}"'.encode() in text


def make_damaged_error(source: str, reason: str) -> TuneError:
    return TuneError(f"{source} is damaged ({reason}). Copy or export the model again.")


def _pack_model(manifest: Mapping[str, Any], arrays: ModelArrays) -> tuple[dict[str, Any], bytes]:
    """Return the manifest with its checksums and without notes, which quote cells; and weights."""
    import safetensors.numpy

    # safetensors ignores strides, so each array is made contiguous.
    weights = safetensors.numpy.save(
        {
            f"{component}/{name}": array.copy(order="C")
            for component, component_arrays in arrays.items()
            for name, array in component_arrays.items()
        }
    )
    about = manifest["about"] | {"data": manifest["about"]["data"] | {"notes": []}}
    packed = {**manifest, "about": about, "weights_sha256": hashlib.sha256(weights).hexdigest()}
    return packed | {_CHECKSUM_KEY: _compute_checksum(packed)}, weights


def _unpack_weights(weights: bytes) -> ModelArrays:
    import safetensors.numpy

    arrays: ModelArrays = {"encoder": {}, "ensemble": {}}
    for key, array in safetensors.numpy.load(weights).items():
        component, _, name = key.partition("/")
        arrays[component][name] = array
    return arrays


def _compute_checksum(manifest: Mapping[str, Any]) -> str:
    """Hash canonical JSON, so that line endings and indentation have no effect."""
    content = {key: value for key, value in manifest.items() if key != _CHECKSUM_KEY}
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()


@contextmanager
def _report_inconsistency(source: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, ValueError, TypeError, AttributeError, SafetensorError) as error:
        reason = f"{MANIFEST_NAME} does not describe its weights"
        raise make_damaged_error(source, reason) from error
