"""ONNX Runtime, with each node run as it is written."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import onnxruntime as ort

from tvm_acl.models.peers.runtime import Answer, Question

_INTEGER_PRODUCTS = {"ConvInteger", "MatMulInteger", "QGemm", "QLinearConv", "QLinearMatMul"}
_ROUNDING = ("QLinear", "QGemm", "QuantizeLinear", "DynamicQuantizeLinear")
"""How the names of the operators with a quantized result begin."""


def answer(question: Question) -> Answer:
    model = onnx.load(question.path, load_external_data=False)
    nodes = model.graph.node
    rounded = frozenset(x.output[0] for x in nodes if x.op_type.startswith(_ROUNDING))
    inner = [name for name in question.inner if question.wants_all or name in rounded]
    names = list(dict.fromkeys([*question.outputs, *inner]))
    added = names[len(set(question.outputs)) :]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in added)

    options, source = _options(nodes), question.path
    if added:
        source, files = model.SerializeToString(), _external_files(model, question.path.parent)
        if files:
            contents = list(files.values())
            sizes = list(map(len, contents))
            options.add_external_initializers_from_files_in_memory(list(files), contents, sizes)
    session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    results = session.run(names, dict(question.inputs))
    return Answer(
        ort.__version__, [dict(zip(names, results, strict=True))] * question.calls, rounded
    )


def _external_files(model: onnx.ModelProto, folder: Path) -> dict[str, bytes]:
    """A model in memory has no folder. Our reader has seen to it that these lie within its own."""
    tensors = filter(onnx.external_data_helper.uses_external_data, model.graph.initializer)
    locations = {onnx.external_data_helper.ExternalDataInfo(x).location for x in tensors}
    return {location: (folder / location).read_bytes() for location in locations}


def _options(nodes: Sequence[onnx.NodeProto]) -> ort.SessionOptions:
    options, levels = ort.SessionOptions(), ort.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_DISABLE_ALL
    if any(node.op_type in _INTEGER_PRODUCTS for node in nodes):
        # On x86 without VNNI these saturate at 16 bits, unless an optimizer makes them unsigned.
        options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED
        options.add_session_config_entry("session.x64quantprecision", "1")
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return options
