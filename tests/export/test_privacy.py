"""What an exported model discloses about its table, and the integrity of model.json."""

import gzip
import json
import shutil
from pathlib import Path

import mmh3
import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import tuner
from tests.support.docs import load_documented_function
from tuner.errors import TuneError

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"
EMAILS = [f"user{index}.kowalski@example.org" for index in range(60)]


def make_patients() -> pl.DataFrame:
    """Each email is in 5 rows, "Quarantine" and the name in 4, and the non-numeric age in 1."""
    rng = np.random.default_rng(0)
    vocabulary = ["cough", "fever", "rash", "pain", "mild", "acute", "since", "monday"]
    return pl.DataFrame(
        {
            "age": ["ask Mbeki", *map(str, rng.integers(20, 80, 299))],
            "email": EMAILS * 5,
            "ward": ["Quarantine"] * 4 + ["Maternity"] * 5 + ["North", "South", "East"] * 97,
            "history": ["Zbigniew syphilis, Zbigniewa syphilitic"] * 4
            + [" ".join(rng.choice(vocabulary, 5)) for _ in range(296)],
            "label": ["sick\x1b[2J", "well\x9b31m"] * 15 + [""] * 270,
        }
    )


def export_model(directory: Path, table: pl.DataFrame, formats: list[str]) -> Path:
    table.write_csv(directory / "patients.csv")
    result = tuner.run(directory / "patients.csv", trials=2, storage=directory / "studies.db")
    result.export(directory / "model", *formats)
    return directory / "model"


@pytest.fixture(scope="module")
def text_model(tmp_path_factory) -> Path:
    return export_model(tmp_path_factory.mktemp("text"), make_patients(), ["torch"])


@pytest.fixture(scope="module")
def category_model(tmp_path_factory) -> Path:
    table = make_patients().drop("history")
    return export_model(tmp_path_factory.mktemp("category"), table, ["torch", "onnx"])


def read_all_files(directory: Path) -> bytes:
    return b"".join(path.read_bytes() for path in directory.iterdir()).lower()


def compute_hash(text: str) -> int:
    return mmh3.hash(text, 0) * 2**31 + mmh3.hash(text, 1)


@pytest.mark.parametrize("cell", ["mbeki", "kowalski", "quarantine", "zbigniew", "syphilis"])
def test_no_file_holds_a_note_a_rare_value_or_a_high_cardinality_value(
    text_model, category_model, cell
):
    assert cell.encode() not in read_all_files(text_model) + read_all_files(category_model)


def test_rare_categories_are_encoded_as_unseen_and_others_are_not(category_model):
    model = tuner.load(category_model)

    def encode(ward="North", email=EMAILS[0]):
        return model.encode({"age": 30, "email": email, "ward": ward}).tolist()

    assert encode(ward="Quarantine") == encode(ward="unseen") != encode(ward="Maternity")
    assert encode(email=EMAILS[1].upper()) == encode(email=EMAILS[1]) != encode(email="unseen")


def test_terms_and_word_pieces_are_counted_by_row(text_model):
    (weights,) = text_model.glob("*.safetensors")
    hashes = safetensors.numpy.load_file(weights)["encoder/part.3.hashes"].tolist()
    assert {compute_hash(term) for term in ("fever", "mild fever", "#<fev")} <= set(hashes)
    # "#<zbig" occurs 8 times, in 4 rows.
    for term in ("zbigniew", "zbigniew syphilis", "#<zbig"):
        assert compute_hash(term) not in hashes


@pytest.mark.parametrize("recipe", ["onnx_probabilities", "torch_probabilities"])
def test_documented_recipes_encode_hashed_categories(category_model, recipe):
    if recipe == "onnx_probabilities":
        pytest.importorskip("onnxruntime")
    assert b'"hashes": {' in (category_model / "model.json").read_bytes()
    emails = [*EMAILS[:5], EMAILS[5].upper(), f" {EMAILS[6]}", "", "zoë"]
    rows = [{"age": 40.0, "email": email, "ward": "North"} for email in emails]
    expected = tuner.load(category_model).predict_proba(rows)
    assert len(np.unique(expected[:, 0].round(6))) == 8
    actual = load_documented_function("models.md", recipe)(category_model, rows)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_onnx_exports_a_column_whose_values_are_all_rare(tmp_path):
    pytest.importorskip("onnxruntime")
    table = pl.DataFrame(
        {"x": np.sin(np.arange(12)), "town": ["Oslo", "Bern", "Rome"] * 4, "label": ["a", "b"] * 6}
    )
    directory = export_model(tmp_path, table, ["onnx"])
    assert b"oslo" not in read_all_files(directory)
    actual = load_documented_function("models.md", "onnx_probabilities")(
        directory, table.to_dicts()
    )
    np.testing.assert_allclose(actual, tuner.load(directory).predict_proba(table), atol=1e-5)


@pytest.mark.parametrize("options", [(), ("--trial", "2")])
def test_a_format_1_study_exports_hashes_and_keeps_its_predictions(run_cli, options):
    Path("old.db").write_bytes(gzip.decompress((FORMAT_1 / "studies.db.gz").read_bytes()))
    assert run_cli("export-best", "--storage", "old.db", "--out", "model", *options).status == 0
    for cell in (b"green", b"password", b"toner"):
        assert cell in read_all_files(FORMAT_1 / "model")
        assert cell not in read_all_files(Path("model"))
    assert "Rare ones are included" in Path("model/README.md").read_text()
    expected = json.loads((FORMAT_1 / "probabilities.json").read_text())
    actual = tuner.load("model").predict_proba(FORMAT_1 / "new.csv")
    # A trial that is exported alone gets a new temperature, which keeps the order of the rows.
    np.testing.assert_array_equal(actual[:, 0].argsort(), np.array(expected)[:, 0].argsort())
    assert options or np.allclose(actual, expected, atol=1e-5)


def test_migration_removes_the_notes_of_a_format_1_model(tmp_path):
    directory = shutil.copytree(FORMAT_1 / "model", tmp_path / "model")
    manifest = json.loads((directory / "model.json").read_text())
    manifest["about"]["data"]["notes"] = ['Row 2 has "ask Mbeki"']
    (directory / "model.json").write_text(json.dumps(manifest))
    assert tuner.load(directory).about["data"]["notes"] == []


def test_export_best_and_the_card_say_what_the_model_holds(run_cli, text_model):
    output = run_cli("export-best", "--storage", text_model.parent / "studies.db").stdout
    for text in (output, (text_model / "README.md").read_text()):
        assert 'values of "ward" in plain text' in text
        assert 'hashes of the values or terms of "email", "history"' in text
        assert "fewer than 5 rows are left out" in text


def test_the_card_has_no_control_characters(text_model):
    card = (text_model / "README.md").read_text(encoding="utf-8")
    assert "sick" in card
    assert card.replace("\n", "").isprintable()


def test_an_edited_manifest_is_rejected_but_a_reformatted_one_loads(category_model, tmp_path):
    path = shutil.copytree(category_model, tmp_path / "model") / "model.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest, indent=4, sort_keys=True), newline="\r\n")
    assert tuner.load(path.parent).classes == manifest["classes"]
    manifest["encoder"]["parts"][0]["median"] += 1
    path.write_text(json.dumps(manifest))
    with pytest.raises(TuneError, match="checksum"):
        tuner.load(path.parent)
