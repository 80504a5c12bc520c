"""ONNX files, through TVM's importer."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from tvm.relax.frontend.onnx import onnx_frontend as frontend

from tvm_acl.core.errors import ValidationError, require
from tvm_acl.models.readers.shapes import Declared, settle
from tvm_acl.models.rewrite.flow import Shape
from tvm_acl.models.rewrite.network import Imported


def read(path: Path, content: bytes, shapes: Mapping[str, Shape]) -> Imported:
    require(content[4:8] != b"TFL3", "this is a TFLite model: its name must end in .tflite")
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        raise ValidationError("the file is cut short, damaged or not an ONNX model") from None
    graph = model.graph
    require(
        graph.output and model.opset_import,
        "the file is cut short or not an ONNX model: it lacks a graph or an operator set",
    )
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ValidationError(f"its external weights cannot be read: {error}") from None
    _check_operators(graph)

    weights = {tensor.name: tensor for tensor in graph.initializer}
    _check_options(graph, weights)
    declared = {x.name: _declared(x) for x in graph.input if x.name not in weights}
    with warnings.catch_warnings(record=True):  # of shapes that `settle` has closed
        module = frontend.from_onnx(model, settle(declared, shapes), sanitize_input_names=False)
    return Imported(module, [x.name for x in graph.output], dict(_quantization(graph, weights)))


def _check_operators(graph: Any) -> None:
    known = {*frontend._get_convert_map(), "Constant", "If"}
    unknown = sorted({node.op_type for node in graph.node} - known)
    hint = ""
    if any(name.startswith("Q") for name in unknown):
        hint = "; quantize the model in the QDQ format instead"
    require(not unknown, f"unsupported operator {', '.join(unknown)}{hint}")


def _check_options(graph: Any, weights: Mapping[str, Any]) -> None:
    """Refuse what TVM's importer accepts, and then computes wrongly."""
    used = {x for node in graph.node for x in node.input} | {x.name for x in graph.output}
    for node in graph.node:
        kind = node.op_type
        given = {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute}
        dilated = kind.endswith("Pool") and max(given.get("dilations", [1])) > 1
        pads = weights.get(node.input[1]) if kind == "Pad" and len(node.input) > 1 else None
        crops = pads is not None and onnx.numpy_helper.to_array(pads).min(initial=0) < 0
        faults = {
            "in training mode": kind == "BatchNormalization" and given.get("training_mode"),
            "with dilation and SAME padding": dilated and b"SAME" in given.get("auto_pad", b""),
            "with dilation and ceil_mode": dilated
            and kind == "AveragePool"
            and given.get("ceil_mode"),
            "whose statistics are used": kind == "LayerNormalization"
            and used.intersection(filter(None, node.output[1:])),
            "with negative pads, unless its mode is constant": crops
            and given.get("mode", b"constant") != b"constant",
        }
        for words, applies in faults.items():
            require(not applies, f"unsupported operator {kind} {words}")


def _declared(value: Any) -> Declared:
    kind = value.type.tensor_type
    if not kind.HasField("shape"):
        return None
    return [x.dim_value if x.dim_value > 0 else x.dim_param or "?" for x in kind.shape.dim]


def _quantization(
    graph: Any, weights: Mapping[str, Any]
) -> Iterator[tuple[str, tuple[float, int]]]:
    """ONNX gives a scale to a conversion, not to its tensor."""
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            continue
        parameters = [weights.get(name) for name in node.input[1:] if name]
        if None in parameters:
            continue
        scale, *zero_point = map(onnx.numpy_helper.to_array, parameters)
        if scale.size == 1:
            name = node.output[0] if node.op_type == "QuantizeLinear" else node.input[0]
            yield name, (float(scale.item()), int(zero_point[0].item()) if zero_point else 0)
