"""Reading a model directory, and writing one atomically."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.errors import Option, TuneError
from tuner.export.card import render_model_card
from tuner.export.manifest import (
    MANIFEST_NAME,
    StoredModel,
    is_manifest,
    make_damaged_error,
    parse_manifest,
)
from tuner.extras import require_extra
from tuner.overwrite import OverwritePolicy

if TYPE_CHECKING:
    from tuner.model.predictor import Predictor

EXPORT_FILE_NAMES = {"torch": "model.pt", "onnx": "model.onnx"}
_STAGING_PREFIX = ".tune-export-"
_WEIGHTS_NAME = "weights-{:.8}.safetensors"
_WEIGHTS_PATTERN = _WEIGHTS_NAME.format("?" * 8)


def write_model_directory(
    stored: StoredModel,
    directory: str | os.PathLike[str],
    formats: Iterable[str],
    policy: OverwritePolicy,
) -> None:
    directory = Path(directory)
    # Moved in this order. The manifest names its weights, so replacing it commits the change.
    files = {
        _WEIGHTS_NAME.format(stored.manifest["weights_sha256"]): stored.weights,
        MANIFEST_NAME: stored.format_manifest(),
        "README.md": render_model_card(stored.manifest).encode(),
    }
    for name in formats:
        if name not in EXPORT_FILE_NAMES:
            raise TuneError(
                f"{name!r} is not a format. Choose from {', '.join(EXPORT_FILE_NAMES)}."
            )
        files[EXPORT_FILE_NAMES[name]] = _convert_model(stored.to_predictor(), name)
    try:
        _validate_directory(directory, files, policy)
        _write_files(files, directory, policy)
    except OSError as error:
        raise TuneError(
            f"cannot write {directory}: {error.strerror}. Choose another directory."
        ) from error


def read_model_directory(directory: str | os.PathLike[str]) -> Predictor:
    directory, source = Path(directory), str(directory)
    if not directory.exists():
        raise TuneError(f"there is no model at {source}. `tune export-best` writes one.")
    if not (directory / MANIFEST_NAME).is_file():
        raise TuneError(
            f"{source} is not a model directory: it has no {MANIFEST_NAME}. "
            "Name the directory that `tune export-best` wrote."
        )
    try:
        manifest = parse_manifest((directory / MANIFEST_NAME).read_bytes(), source)
        weights = (directory / _WEIGHTS_NAME.format(manifest["weights_sha256"])).read_bytes()
    except OSError as error:
        raise make_damaged_error(source, f"{error.filename}: {error.strerror}") from error
    return StoredModel.from_parts(manifest, weights, source).to_predictor()


def list_model_files(directory: Path) -> list[Path]:
    """Return the paths that belong to the model in `directory`, whether or not they exist."""
    names = [MANIFEST_NAME, "README.md", *EXPORT_FILE_NAMES.values()]
    with suppress(OSError, TuneError):
        manifest = parse_manifest((directory / MANIFEST_NAME).read_bytes(), str(directory))
        names.append(_WEIGHTS_NAME.format(manifest["weights_sha256"]))
    return [directory / name for name in names]


def _convert_model(predictor: Predictor, format_name: str) -> bytes:
    require_extra(format_name, format_name)
    if format_name == "onnx":
        from tuner.export.onnx_graph import serialize_onnx_model

        return serialize_onnx_model(predictor)
    from tuner.export.torch_module import serialize_state_dict

    return serialize_state_dict(predictor)


def _validate_directory(directory: Path, names: Iterable[str], policy: OverwritePolicy) -> None:
    if not directory.exists():
        return
    if not directory.is_dir():
        raise TuneError(f"{directory} is a file, not a model directory. Choose another name.")
    # The leftovers of a killed export do not count as content.
    is_empty = all(
        path.name.startswith(_STAGING_PREFIX) or path.match(_WEIGHTS_PATTERN)
        for path in directory.iterdir()
    )
    if not (is_empty or policy.force or (directory / MANIFEST_NAME).is_file()):
        raise TuneError(
            t"{directory} exists and is not a model. Choose another directory, or give"
            t" {Option('force', True)} to write the model beside its files."
        )
    for name in names:
        policy.validate_target(directory / name)


def _write_files(files: dict[str, bytes], directory: Path, policy: OverwritePolicy) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    parent = directory if directory.exists() else directory.parent
    with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=parent) as temporary:
        staging = Path(temporary, "model")
        staging.mkdir()
        for name, content in files.items():
            with (staging / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            policy.record_output(directory / name, staging / name)
        if directory.exists():
            _replace_files(staging, directory, list(files), policy)
        else:
            staging.rename(directory)


def _replace_files(
    staging: Path, directory: Path, names: list[str], policy: OverwritePolicy
) -> None:
    """Replace the model's own files, and keep every other file in `directory`."""
    manifest = directory / MANIFEST_NAME
    exports = [directory / name for name in EXPORT_FILE_NAMES.values()]
    stale = set(filter(policy.is_own_output, [*exports, *directory.glob(_WEIGHTS_PATTERN)]))
    if manifest.exists():
        previous = manifest.read_bytes()
        if is_manifest(previous) and not policy.is_own_output(manifest):
            stale.update(list_model_files(directory))  # `force` replaces a foreign model whole.
        if previous != (staging / MANIFEST_NAME).read_bytes():
            # Removed first, so that an old export never lies beside the new manifest.
            for path in stale.intersection(exports):
                path.unlink(missing_ok=True)
    for name in names:
        (staging / name).replace(directory / name)
    for path in stale:
        if path.match(_WEIGHTS_PATTERN) and path.name not in names:
            path.unlink(missing_ok=True)
