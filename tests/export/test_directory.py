"""Writing and reading a model directory."""

import json
import resource
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tuner
from tests.export.models import CLASSES, make_mixed_rows, make_random_model, read_rows, save_model
from tuner.errors import TuneError
from tuner.export.directory import read_model_directory
from tuner.export.manifest import deserialize_model, serialize_model


@pytest.fixture
def directory(model, tmp_path) -> Path:
    save_model(model, tmp_path / "models" / "pets")
    return tmp_path / "models" / "pets"


def read_files(directory: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_saved_model_predicts_as_before(model, directory):
    rows = make_mixed_rows(1)
    for loaded in (read_model_directory(directory), deserialize_model(serialize_model(model))):
        np.testing.assert_allclose(
            loaded.predict_proba(read_rows(loaded, rows)),
            model.predict_proba(read_rows(model, rows)),
            atol=1e-6,
        )
        assert loaded.classes == CLASSES
    assert {path.suffix for path in directory.iterdir()} == {".json", ".safetensors", ".md"}


def test_the_card_gives_data_settings_score_and_versions_and_shows_markup_as_text(directory):
    card = (directory / "README.md").read_text()
    for fact in ("pets.csv", "1,200 rows", "0.0625", "90.0%", "80.0% to 95.0%", "model format 2"):
        assert fact in card
    assert r"\<b\>cat\</b\>" in card


@pytest.mark.parametrize("pattern", ["model.json", "*.safetensors"])
@pytest.mark.parametrize("fraction", [0, 0.5, 0.999])
def test_a_truncated_file_is_rejected(directory, pattern, fraction):
    (path,) = directory.glob(pattern)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(TuneError, match="truncated"):
        read_model_directory(directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "format 3, newer"),
        ({"format_version": "x"}, "damaged"),
        ({"format": "keras"}, "not a model of this program"),
        ({"weights_sha256": "../../x"}, "names no weights"),
        ({"weights_sha256": "0" * 64}, "checksum"),
        ({"classes": CLASSES[::-1]}, "checksum"),
        ({"encoder": None}, "checksum"),
        ({"format_version": 1}, "checksum"),
    ],
)
def test_an_altered_manifest_is_rejected(directory, change, message):
    path = directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(TuneError, match=message):
        read_model_directory(directory)


def test_what_is_not_a_model_directory_is_named_as_such(directory):
    with pytest.raises(TuneError, match="no model at"):
        read_model_directory(directory / "absent")
    for other in (directory.parent, directory / "README.md"):
        with pytest.raises(TuneError, match="not a model directory"):
            read_model_directory(other)


@pytest.mark.parametrize("name", ["README.md", "model.json"])
def test_an_export_never_enters_a_foreign_directory_or_replaces_a_file(model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(TuneError, match=r"not a model|not an unchanged output"):
            save_model(model, target)
    assert read_files(tmp_path) == {name: b"{}"}


def test_a_new_model_keeps_the_owners_files_and_drops_the_old_models_exports(model, directory):
    save_model(model, directory, ["onnx"])
    save_model(model, directory, ["torch"])
    assert (directory / "model.onnx").exists()
    (directory / "mine.csv").write_text("keep")
    newer = make_random_model(make_mixed_rows(), seed=1)
    save_model(newer, directory)
    assert serialize_model(read_model_directory(directory)) == serialize_model(newer)
    assert sorted(path.suffix for path in directory.iterdir()) == [
        ".csv",
        ".json",
        ".md",
        ".safetensors",
    ]


def test_a_failed_write_leaves_the_old_model_or_nothing(directory):
    before, newer = read_files(directory), make_random_model(make_mixed_rows(), seed=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        for target in (directory, directory.with_name("new")):
            with pytest.raises(TuneError, match="too large"):
                save_model(newer, target)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert read_files(directory) == before
    assert list(directory.parent.iterdir()) == [directory]


@pytest.mark.parametrize("move_count", range(4))
def test_an_export_stopped_between_any_two_files_leaves_a_whole_model(
    model, directory, monkeypatch, move_count
):
    save_model(model, directory, ["onnx"])
    old_onnx, newer = (
        (directory / "model.onnx").read_bytes(),
        make_random_model(make_mixed_rows(), seed=1),
    )
    replace_path, call_indices = Path.replace, iter(range(move_count + 1))

    def replace_or_interrupt(path: Path, target: Path) -> Path:
        if next(call_indices) == move_count:
            raise KeyboardInterrupt
        return replace_path(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        save_model(newer, directory, ["onnx"])
    actual = serialize_model(read_model_directory(directory))
    assert actual in (serialize_model(model), serialize_model(newer))
    assert actual == serialize_model(model) or read_files(directory).get("model.onnx") != old_onnx


def test_missing_weights_are_reported(directory):
    next(directory.glob("*.safetensors")).unlink()
    with pytest.raises(TuneError, match="No such file"):
        read_model_directory(directory)


@pytest.mark.parametrize("change", [{"classes": ["one"]}, {"encoder": None}, {"ensemble": {}}])
def test_a_format_1_manifest_that_contradicts_its_weights_is_rejected(tmp_path, change):
    directory = (Path(__file__).parents[1] / "formats/1/model").copy(tmp_path / "model")
    path = directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(TuneError, match="does not describe"):
        read_model_directory(directory)


def test_a_notebook_shows_names_as_text(model, tmp_path):
    save_model(replace(model, about=model.about | {"study": "<i>"}), tmp_path)
    html = tuner.load(tmp_path)._repr_html_()
    assert "&lt;i&gt;" in html and "90.0%" in html
