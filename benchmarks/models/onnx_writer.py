"""Writing ONNX models."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET = 17
_IR_VERSION = 8


class OnnxWriter:
    """Tensors go by their names. An array in a name's place is a weight."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._weights: list[onnx.TensorProto] = []

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = np.float32) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def node(self, kind: str, *inputs: str | ArrayLike, **attributes: object) -> str:
        return self.nodes(1, kind, *inputs, **attributes)[0]

    def nodes(
        self, count: int, kind: str, *inputs: str | ArrayLike, **attributes: object
    ) -> list[str]:
        """For an operator with `count` results."""
        outputs = [f"{kind}_{len(self._nodes)}_{number}" for number in range(count)]
        self._nodes.append(helper.make_node(kind, map(self._name, inputs), outputs, **attributes))
        return outputs

    def finish(self, outputs: Mapping[str, str | ArrayLike]) -> bytes:
        """`outputs` maps each output's name to its tensor."""
        ends = [
            helper.make_node("Identity", [self._name(x)], [name]) for name, x in outputs.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes + ends, "main", self._inputs, results, self._weights)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(onnx.shape_inference.infer_shapes(model).SerializeToString())

    def _name(self, tensor: str | ArrayLike) -> str:
        if isinstance(tensor, str):
            return tensor
        name = f"weight_{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(tensor), name))
        return name
