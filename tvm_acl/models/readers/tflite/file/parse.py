"""From a file's bytes to its contents. A flatbuffer is lazy, so all of it is read here, once."""

import struct
from collections.abc import Iterator, Sequence
from typing import TypeVar

import flatbuffers
import numpy as np
import tflite

from tvm_acl.core.errors import ValidationError, require
from tvm_acl.models.readers.tflite.file.contents import (
    Contents,
    Level,
    Operator,
    Quantization,
    Shape,
    Signature,
    Sparsity,
    Subgraph,
    Tensor,
)
from tvm_acl.models.readers.tflite.file.options import Table, names_in, options_of

Item = TypeVar("Item")

_IDENTIFIER = slice(4, 8)
_LEFT_OUT = -1
_OPERATORS, _TYPES = names_in(tflite.BuiltinOperator), names_in(tflite.TensorType)
_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def parse(content: bytes) -> Contents:
    require(content[_IDENTIFIER] == b"TFL3", "not a TFLite model: it lacks the identifier TFL3")
    try:
        contents = _contents(content)
    except (struct.error, ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise ValidationError("the file is cut short or damaged: it points past its end") from None
    require(contents.subgraphs, "the file is damaged: it has no subgraph")
    return contents


def _contents(content: bytes) -> Contents:
    model = tflite.Model.GetRootAs(content)
    buffers = [_buffer(x, content) for x in _tables(model, "Buffers")]
    codes = list(_tables(model, "OperatorCodes"))
    subgraphs, tensors = [], []
    for graph in _tables(model, "Subgraphs"):
        own = _tensors(graph, buffers)
        inputs, outputs = (
            tuple(_at(own, x) for x in _integers(graph, side)) for side in ("Inputs", "Outputs")
        )
        operators = tuple(_operator(x, codes, own, content) for x in _tables(graph, "Operators"))
        subgraphs.append(Subgraph(_text(graph.Name()), inputs, outputs, operators))
        tensors.append(own)

    signatures = {}
    for signature in _tables(model, "SignatureDefs"):
        number = signature.SubgraphIndex()
        named = {
            _text(x.Name()): tensors[number][x.TensorIndex()] for x in _tables(signature, "Inputs")
        }
        signatures[_text(signature.SignatureKey())] = Signature(subgraphs[number], named)
    return Contents(tuple(subgraphs), signatures)


def _buffer(buffer: Table, content: bytes) -> memoryview | None:
    """A large model keeps its buffers after the flatbuffer. An offset of 1 is a placeholder."""
    if buffer.Offset() > 1:
        return _span(content, buffer.Offset(), buffer.Size()) or None
    return memoryview(buffer.DataAsNumpy()) if buffer.DataLength() else None


def _span(content: bytes, offset: int, size: int) -> memoryview:
    if offset + size > len(content):
        raise IndexError(offset + size)
    return memoryview(content)[offset : offset + size]


def _tensors(graph: Table, buffers: Sequence[memoryview | None]) -> list[Tensor]:
    """Of several with one name, an input or an output keeps it."""
    tables = list(_tables(graph, "Tensors"))
    ends = [*_integers(graph, "Inputs"), *_integers(graph, "Outputs")]
    names: dict[int, str] = {}
    taken: set[str] = set()
    for number in dict.fromkeys([*ends, *range(len(tables))]):
        name = _text(_at(tables, number).Name()) or "tensor"
        while name in taken:
            name += f"_{number}"
        taken.add(name)
        names[number] = name
    return [_tensor(table, names[number], buffers) for number, table in enumerate(tables)]


def _tensor(table: Table, name: str, buffers: Sequence[memoryview | None]) -> Tensor:
    shape, signature = _integers(table, "Shape"), _integers(table, "ShapeSignature")
    dtype = _TYPES.get(table.Type(), f"type {table.Type()}").lower()
    parameters = table.Quantization() if "int" in dtype else None
    quantization = None if parameters is None else _quantization(parameters, len(shape))
    flaw = "has a negative size" if min(shape, default=0) < 0 else ""
    if parameters is not None and parameters.DetailsType():
        flaw = "is quantized in blocks, or in a custom way"
    elif quantization:
        flaw = flaw or _flaw_in(quantization, shape)
    return Tensor(
        name,
        shape,
        signature if len(signature) == len(shape) else shape,
        dtype,
        quantization,
        buffers[table.Buffer()] if table.Buffer() else None,
        None if table.Sparsity() is None else _sparsity(table.Sparsity()),
        bool(table.IsVariable()),
        flaw,
    )


def _quantization(parameters: Table, rank: int) -> Quantization | None:
    """Old converters give plain integers a scale of 0, and a bias its weights' axis."""
    if not parameters.ScaleLength() or not (scales := parameters.ScaleAsNumpy()).any():
        return None
    zero_points = np.array(_integers(parameters, "ZeroPoint") or (0,), np.int64)
    if len(zero_points) == 1:
        zero_points = zero_points.repeat(len(scales))
    return Quantization(scales, zero_points, parameters.QuantizedDimension() if rank > 1 else 0)


def _flaw_in(quantization: Quantization, shape: Shape) -> str:
    scales, axis = quantization.scales, quantization.axis
    if len(scales) != len(quantization.zero_points):
        return f"has {len(scales)} scales for {len(quantization.zero_points)} zero points"
    if len(scales) > 1 and not (0 <= axis < len(shape) and shape[axis] == len(scales)):
        return f"has {len(scales)} scales for axis {axis} of the shape {list(shape)}"
    if not (np.isfinite(scales) & (scales >= 0)).all():
        return "has a scale that is negative or not finite"
    return ""


def _sparsity(table: Table) -> Sparsity:
    levels = tuple(map(_level, _tables(table, "DimMetadata")))
    return Sparsity(_integers(table, "TraversalOrder"), _integers(table, "BlockMap"), levels)


def _level(table: Table) -> Level:
    if table.Format() == tflite.DimensionType.DENSE:
        return Level(table.DenseSize(), None, None)
    segments = _index_vector(table.ArraySegmentsType(), table.ArraySegments())
    return Level(0, segments, _index_vector(table.ArrayIndicesType(), table.ArrayIndices()))


def _index_vector(kind: int, place: Table) -> np.ndarray:
    vector = _INDEX_VECTORS[kind]()
    vector.Init(place.Bytes, place.Pos)
    return np.array(vector.ValuesAsNumpy() if vector.ValuesLength() else [], np.int64)


def _operator(
    table: Table, codes: Sequence[Table], tensors: Sequence[Tensor], content: bytes
) -> Operator:
    code = codes[table.OpcodeIndex()]
    inputs = tuple(None if x == _LEFT_OUT else _at(tensors, x) for x in _integers(table, "Inputs"))
    outputs = tuple(_at(tensors, x) for x in _integers(table, "Outputs"))
    number = _builtin_code(code)
    if number == tflite.BuiltinOperator.CUSTOM:
        custom = {"custom": _custom_options(table, content)}
        return Operator(_text(code.CustomCode()), code.Version(), True, inputs, outputs, custom)
    kind, options = _OPERATORS.get(number, f"builtin {number}"), options_of(table)
    flaw = "it has an option that is newer than the package tflite" if options is None else ""
    return Operator(kind, code.Version(), False, inputs, outputs, options or {}, flaw)


def _builtin_code(code: Table) -> int:
    """The greater of its two fields, as in LiteRT. The generated method misreads the newer."""
    newer = code._tab.GetSlot(10, 0, flatbuffers.number_types.Int32Flags)
    return int(max(newer, code.DeprecatedBuiltinCode()))


def _custom_options(table: Table, content: bytes) -> bytes:
    if (offset := table.LargeCustomOptionsOffset()) > 1:
        return bytes(_span(content, offset, table.LargeCustomOptionsSize()))
    return bytes(table.CustomOptionsAsNumpy()) if table.CustomOptionsLength() else b""


def _tables(table: Table, field: str) -> Iterator[Table]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))


def _integers(table: Table, field: str) -> Shape:
    is_empty = not getattr(table, f"{field}Length")()
    return () if is_empty else tuple(getattr(table, f"{field}AsNumpy")().tolist())


def _text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")


def _at(items: Sequence[Item], index: int) -> Item:
    """A negative index is damage too."""
    if index < 0:
        raise IndexError(index)
    return items[index]
