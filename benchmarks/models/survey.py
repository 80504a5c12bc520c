"""What the benchmark must know of a model's file before it loads it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from tvm_acl.core.errors import ValidationError
from tvm_acl.models.readers.tflite.file.parse import parse

Shapes = Mapping[str, tuple[int, ...]]

OPEN_SIZE = 128
"""For an open dimension that is no batch, such as the length of a text."""
_QUANTIZED = ("Quantize", "Dequantize", "QLinear", "QGemm", "Integer", "NBits")


class Survey(NamedTuple):
    inputs: Mapping[str, list[int]]
    """Their shapes, with 0 or less for an open dimension."""
    is_quantized: bool

    def shapes(self, given: Shapes) -> Shapes:
        """For `load_model`. One option serves a folder, so `given` may name others' inputs."""
        filled = {
            name: tuple(n if n > 0 else OPEN_SIZE if axis else 1 for axis, n in enumerate(sizes))
            for name, sizes in self.inputs.items()
            if min(sizes, default=1) <= 0
        }
        return filled | {name: shape for name, shape in given.items() if name in self.inputs}


def survey(path: Path) -> Survey:
    try:
        return _of_tflite(path) if path.suffix == ".tflite" else _of_onnx(path)
    except (OSError, DecodeError, ValidationError):
        return Survey({}, False)  # `load_model` will say what is wrong.


def _of_tflite(path: Path) -> Survey:
    """An open batch has a size in the file too."""
    graph = parse(path.read_bytes()).subgraphs[0]
    tensors = (x for operator in graph.operators for x in operator.inputs if x)
    inputs = {x.name: [*x.shape[:1], *x.signature[1:]] for x in graph.inputs}
    return Survey(inputs, any(x.quantization for x in tensors))


def _of_onnx(path: Path) -> Survey:
    graph = onnx.load(path, "protobuf", load_external_data=False).graph
    inputs = {x.name: [n.dim_value for n in x.type.tensor_type.shape.dim] for x in graph.input}
    return Survey(inputs, any(word in node.op_type for node in graph.node for word in _QUANTIZED))
