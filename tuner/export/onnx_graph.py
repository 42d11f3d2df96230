"""The whole model, with its column encoders, as one ONNX graph."""

import json
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tuner import __version__
from tuner.errors import Option, TuneError
from tuner.formatting import format_truncated_list, quote_text
from tuner.model.ensemble import MIN_PROBABILITY, Ensemble
from tuner.model.findings import list_findings
from tuner.model.predictor import Predictor
from tuner.preprocessing.encoders import MAX_MAGNITUDE, TableEncoder
from tuner.preprocessing.operations import Operation

# Supported by runtimes from 2021 on.
_OPSETS = {"": 14, "ai.onnx.ml": 2, "com.microsoft": 1}
_IR_VERSION = 7
_INPUT_TYPES = {
    "numbers": TensorProto.DOUBLE,
    "categories": TensorProto.STRING,
    "dates": TensorProto.DOUBLE,
}
# Each operation but "trees" is a chain of these operators, which take its arrays in order.
OPERATORS = {
    "affine": ("Mul", "Add"),
    "clip": ("Max", "Min"),
    "asinh": ("Asinh",),
    "project": ("MatMul",),
    "dense": ("MatMul", "Add"),
    "relu": ("Relu",),
    "tanh": ("Tanh",),
}


class _GraphBuilder:
    """Implements `OnnxGraph`."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        output = attributes.pop("output", f"{operator}_{len(self.nodes)}")
        names = [item if isinstance(item, str) else self._add_constant(item) for item in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def add_cast(self, source: str, dtype: type[np.generic]) -> str:
        return self.add_node("Cast", source, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _add_constant(self, array: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name


def serialize_onnx_model(predictor: Predictor) -> bytes:
    input_columns = _group_columns_by_input(predictor)
    graph, ensemble, classes = _GraphBuilder(), predictor.ensemble, predictor.classes
    matrix = _add_encoder(graph, predictor.encoder, input_columns)
    probabilities = _add_ensemble(graph, ensemble, matrix)
    weighted = graph.add_node("Mul", probabilities, _to_float32(ensemble.decision_weights))
    indices = graph.add_node("ArgMax", weighted, axis=1, keepdims=0)
    graph.add_node(
        "Gather", np.array(list(map(str, classes)), object), indices, output="prediction"
    )
    inputs = [
        helper.make_tensor_value_info(name, _INPUT_TYPES[name], ["rows", len(columns)])
        for name, columns in input_columns.items()
    ]
    outputs = [
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["rows", len(classes)]),
        helper.make_tensor_value_info("prediction", TensorProto.STRING, ["rows"]),
    ]
    domains = sorted({node.domain for node in graph.nodes})
    model = helper.make_model(
        helper.make_graph(graph.nodes, "model", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
        ir_version=_IR_VERSION,
        producer_name="pseudo-label-tuner",
        producer_version=__version__,
        doc_string=" ".join(list_findings(predictor.about)),
    )
    metadata = input_columns | {"classes": classes}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return bytes(model.SerializeToString())


def _group_columns_by_input(predictor: Predictor) -> dict[str, list[str]]:
    """Return the column names of each graph input. Raise if an encoder has no ONNX form."""
    input_columns: dict[str, list[str]] = {}
    for name, encoder in zip(predictor.columns, predictor.encoder.encoders, strict=True):
        input_columns.setdefault(encoder.onnx_input or "", []).append(name)
    if not (unsupported := input_columns.pop("", None)):
        return input_columns
    alternative = ""
    if input_columns:
        # A new --ignore replaces the stored one, so the command repeats it.
        ignored = predictor.about["data"]["ignored"]
        names = [*(name for name, reason in ignored.items() if "--ignore" in reason), *unsupported]
        options = [Option("study", predictor.about["study"]), *(Option("ignore", n) for n in names)]
        alternative = f" Or first: tune run {' '.join(option.render('cli') for option in options)}"
    columns = (f"the {predictor.columns[name]} column {quote_text(name)}" for name in unsupported)
    raise TuneError(
        t"ONNX cannot encode {format_truncated_list(columns)}."
        t" Export without {Option('format', 'onnx')}.{alternative}"
    )


def _add_encoder(graph: _GraphBuilder, table: TableEncoder, inputs: dict[str, list[str]]) -> str:
    """Compute `table.transform`."""
    widths: dict[str, int] = {}  # Of the tensors to concatenate.
    features: list[tuple[str, int]] = []  # Each feature's tensor, and its column there.
    input_indices = {name: i for names in inputs.values() for i, name in enumerate(names)}
    for name, encoder in zip(table.schema.feature_names, table.encoders, strict=True):
        source, index = str(encoder.onnx_input), input_indices[name]
        cells = graph.add_node("Gather", source, np.array([index], np.int64), axis=1)
        if (block := encoder.add_onnx_nodes(graph, cells)) == cells:
            # Identity encoders share their input tensor, which saves a node for each column.
            del graph.nodes[-1], graph.constants[-1]
            widths[source] = len(inputs[source])
            features.append((source, index))
        else:
            widths[block] = len(encoder.kinds)
            features += [(block, offset) for offset in range(widths[block])]
    starts = dict(zip(widths, np.cumsum([0, *widths.values()]), strict=False))
    order = np.array([starts[tensor] + offset for tensor, offset in features], np.int64)
    matrix = graph.add_node("Gather", graph.add_node("Concat", *widths, axis=1), order, axis=1)
    centered = graph.add_node("Sub", matrix, table.layout.centers)
    is_finite = graph.add_node("Less", graph.add_node("Abs", centered), np.array(np.inf))
    bounds = _to_float32(-MAX_MAGNITUDE), _to_float32(MAX_MAGNITUDE)
    clipped = graph.add_node("Clip", graph.add_cast(centered, np.float32), *bounds)
    return graph.add_node("Where", is_finite, clipped, _to_float32(0))


def _add_ensemble(graph: _GraphBuilder, ensemble: Ensemble, matrix: str) -> str:
    """Compute `ensemble.predict_proba`."""
    scaled = {name: _add_operations(graph, s, matrix) for name, s in ensemble.scalers.items()}
    terms = []
    for member in ensemble.members:
        logits = _add_operations(graph, member.model.operations, scaled[member.scaling])
        mean = graph.add_node("ReduceMean", graph.add_node("Softmax", logits), axes=[0], keepdims=0)
        terms.append(graph.add_node("Mul", mean, _to_float32(member.weight)))
    logits = graph.add_node("Log", graph.add_node("Sum", *terms, _to_float32(MIN_PROBABILITY)))
    logits = graph.add_node("Div", logits, _to_float32(ensemble.temperature))
    logits = graph.add_node("Add", logits, _to_float32(ensemble.offsets))
    return graph.add_node("Softmax", logits, output="probabilities")


def _add_operations(graph: _GraphBuilder, operations: tuple[Operation, ...], source: str) -> str:
    for kind, arrays in operations:
        if kind == "trees":
            source = _add_trees(graph, source, *arrays)
            continue
        for index, operator in enumerate(OPERATORS[kind]):
            source = graph.add_node(operator, source, *map(_to_float32, arrays[index : index + 1]))
    return source


def _add_trees(graph: _GraphBuilder, source: str, splits: np.ndarray, leaves: np.ndarray) -> str:
    """`source` may lack the fold axis of the arrays."""
    fold_count, tree_count, leaf_count, class_count = leaves.shape
    inputs = graph.add_node("Expand", source, np.array([fold_count, 1, 1], np.int64))
    # Row `feature * fold_count + fold` of `columns` holds that feature in that fold.
    columns = graph.add_node("Flatten", graph.add_node("Transpose", inputs, perm=[2, 0, 1]), axis=2)
    features = splits[..., 0].astype(np.int64) * fold_count + np.arange(fold_count)[:, None, None]
    digits = graph.add_node("Greater", graph.add_node("Gather", columns, features), splits[..., 1:])
    digit_values = _to_float32(leaf_count >> np.arange(1, splits.shape[2] + 1))
    indices = graph.add_node("MatMul", digit_values, graph.add_cast(digits, np.float32))
    starts = leaf_count * np.arange(fold_count * tree_count).reshape(fold_count, tree_count, 1)
    indices = graph.add_node("Add", graph.add_cast(indices, np.int64), starts)
    outputs = graph.add_node("Gather", leaves.reshape(-1, class_count), indices)
    return graph.add_node("ReduceSum", outputs, np.array([1], np.int64), keepdims=0)


def _to_float32(values: object) -> np.ndarray:
    return np.asarray(values, np.float32)
