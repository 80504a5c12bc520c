"""Writing TFLite models."""

from collections.abc import Mapping, Sequence

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike

from tvm_acl.core.tensor_info import TensorInfo

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
ACTIVATIONS = {None: 0, "relu": 1, "relu6": 3}
_LAST_BYTE_CODE = 127


class TfliteWriter:
    """Tensors go by their numbers. An array in a number's place is a weight without a scale."""

    def __init__(self) -> None:
        self._model, self._graph = schema.ModelT(), schema.SubGraphT()
        self._model.version, self._model.subgraphs = 3, [self._graph]
        self._model.buffers, self._model.operatorCodes = [schema.BufferT()], []
        self._graph.tensors, self._graph.operators, self._graph.inputs = [], [], []

    def input(self, name: str, info: TensorInfo, signature: Sequence[int] | None = None) -> int:
        """In the `signature`, an open dimension is -1."""
        number = self.tensor(info)
        self._graph.tensors[number].name = name
        self._graph.tensors[number].shapeSignature = signature
        self._graph.inputs.append(number)
        return number

    def tensor(
        self,
        info: TensorInfo,
        data: ArrayLike | None = None,
        scales: Sequence[float] | None = None,
        axis: int = 0,
    ) -> int:
        """`scales` are for a bias, whose type has none."""
        tensor, scales = schema.TensorT(), info.scales if scales is None else scales
        tensor.name, tensor.shape = f"tensor_{len(self._graph.tensors)}", info.shape
        tensor.type = getattr(schema.TensorType, info.dtype.storage.upper())
        if len(scales):
            tensor.quantization = parameters = schema.QuantizationParametersT()
            parameters.scale = list(scales)
            parameters.zeroPoint = [info.zero_point or 0] * len(scales)
            parameters.quantizedDimension = axis if len(scales) > 1 else 0
        if data is not None:
            tensor.buffer = len(self._model.buffers)
            self._model.buffers.append(schema.BufferT())
            content = np.asarray(data, info.dtype.numpy).tobytes()
            self._model.buffers[-1].data = np.frombuffer(content, np.uint8)
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def node(
        self,
        kind: str,
        inputs: Sequence[int | np.ndarray],
        dst: TensorInfo,
        options: str = "",
        **fields: object,
    ) -> int:
        """`options` is the schema's name for the table of `fields`, less "Options"."""
        code, node = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, _LAST_BYTE_CODE)
        code.customCode = None if hasattr(schema.BuiltinOperator, kind) else kind
        node.opcodeIndex = len(self._model.operatorCodes)
        node.inputs = [
            x if isinstance(x, int) else self.tensor(TensorInfo(x.shape, x.dtype), x)
            for x in inputs
        ]
        node.outputs = [self.tensor(dst)]
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            node.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self._model.operatorCodes.append(code)
        self._graph.operators.append(node)
        return int(node.outputs[0])

    def finish(self, outputs: Mapping[str, int]) -> bytes:
        """`outputs` maps each output's name to its tensor."""
        for name, number in outputs.items():
            self._graph.tensors[number].name = name
        self._graph.outputs = list(outputs.values())
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
