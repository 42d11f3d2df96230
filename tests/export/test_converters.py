"""The ONNX graph and the PyTorch module agree with the NumPy model."""

from importlib.util import find_spec

import numpy as np
import onnx
import pytest
import torch

from tests.export.models import CLASSES, make_mixed_rows, make_random_model, read_rows, save_model
from tests.support.docs import load_documented_function
from tuner.export.onnx_graph import OPERATORS
from tuner.export.torch_module import TORCH_FUNCTIONS, EnsembleModule
from tuner.preprocessing.operations import OPERATION_FUNCTIONS

requires_onnxruntime = pytest.mark.skipif(not find_spec("onnxruntime"), reason="no onnxruntime")


def test_both_converters_and_the_test_model_cover_every_operation(model):
    chains = [
        *model.ensemble.scalers.values(),
        *(m.model.operations for m in model.ensemble.members),
    ]
    kinds = {operation.kind for chain in chains for operation in chain}
    assert kinds == {*OPERATORS, "trees"} == set(TORCH_FUNCTIONS) == set(OPERATION_FUNCTIONS)


@requires_onnxruntime
@pytest.mark.parametrize(
    "columns", [("weight", "serial"), ("color", "town"), tuple(make_mixed_rows()[0])]
)
def test_onnx_the_module_and_the_documented_pytorch_agree_with_the_model(tmp_path, columns):
    training_rows, rows = (
        [{name: row[name] for name in columns} for row in make_mixed_rows(s)] for s in (0, 1)
    )
    model = make_random_model(training_rows)
    rows[0]["town"] = "never seen"
    save_model(model, tmp_path, ["onnx", "torch"])
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    outputs = [
        load_documented_function("models.md", "onnx_probabilities")(tmp_path, rows),
        load_documented_function("models.md", "torch_probabilities")(tmp_path, rows),
        EnsembleModule(model)(torch.tensor(model.encode(read_rows(model, rows)))).detach(),
    ]
    expected = model.predict_proba(read_rows(model, rows))
    assert expected.std(axis=0).min() > 1e-3
    for actual in outputs:
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@requires_onnxruntime
def test_both_exports_handle_sentinels_extreme_units_and_boolean_spellings(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        {
            "level": 9999.0 if index % 9 == 0 else rng.normal(),
            "rare": -9999.0 if index < 3 else rng.normal(),
            "mass": 1e25 * rng.normal(),
            "flag": ["yes", "no"][index % 2],
        }
        for index in range(90)
    ]
    model = make_random_model(rows)
    rows[1] |= {"level": np.nan, "flag": "1"}
    save_model(model, tmp_path, ["onnx", "torch"])
    expected = model.predict_proba(read_rows(model, rows))
    for name in ("onnx_probabilities", "torch_probabilities"):
        actual = load_documented_function("models.md", name)(tmp_path, rows)
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_onnx_reads_odd_cells_and_decides_as_the_model_does(model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    rows = make_mixed_rows(2)
    for row, color in zip(rows, ["RED", " Green", "blue", "?", "NaN", "mauve"], strict=False):
        row["color"] = color
    rows[6]["weight"] = np.inf
    save_model(model, tmp_path, ["onnx"])
    inputs = {
        "numbers": np.array([[row["weight"], row["serial"]] for row in rows]),
        "categories": np.array([[row["color"], row["town"]] for row in rows]),
    }
    probabilities, predicted = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        None, inputs
    )
    np.testing.assert_allclose(
        probabilities, model.predict_proba(read_rows(model, rows)), atol=1e-5
    )
    assert predicted.tolist() == model.predict(read_rows(model, rows)).tolist()
    assert predicted.tolist() != [CLASSES[k] for k in probabilities.argmax(axis=1)]


@requires_onnxruntime
@pytest.mark.parametrize("other_columns", [(), ("color", "weight")])
def test_onnx_encodes_dates_as_the_model_does(tmp_path, other_columns):
    rng = np.random.default_rng(0)
    rows = [
        {"born": str(np.datetime64("1969-01-01") + rng.integers(900))}
        | {name: row[name] for name in other_columns}
        | {"seen": str(np.datetime64("2024-05-01T00:00:00") + rng.integers(2_000_000))}
        | {"weighed": str(np.datetime64("2024-05-01") + rng.integers(3))}
        for row in make_mixed_rows()
    ]
    model = make_random_model(rows)
    assert [len(e.kinds) for e in model.encoder.encoders if e.onnx_input == "dates"] == [5, 5, 1]
    rows[0]["born"] = rows[1]["seen"] = ""
    save_model(model, tmp_path, ["onnx"])
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    actual = load_documented_function("models.md", "onnx_probabilities")(tmp_path, rows)
    np.testing.assert_allclose(actual, model.predict_proba(read_rows(model, rows)), atol=1e-4)


def test_the_torch_module_can_be_trained_further(model):
    module = EnsembleModule(model)
    module(torch.tensor(model.encode(read_rows(model, make_mixed_rows()))))[
        :, 0
    ].log().sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in module.parameters())
