"""From one type to another."""

import numpy as np
from tvm import tirx
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement
from tvm_acl.models.readers.common.arithmetic import cast, clip, scaled
from tvm_acl.models.readers.common.reductions import reduce
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.tflite.quantization import dequantized, meaning_of
from tvm_acl.models.readers.tflite.table import reads
from tvm_acl.models.readers.values import Value, constant, dtype_of, is_float, shape_of


@reads("CAST")
def converted(node: Node) -> Value:
    return cast(node.emit, node.stored(0), node.output.dtype)


@reads("DENSIFY")
def densify(node: Node) -> Value:
    """Every sparse constant is made dense when it is first used."""
    return constant(node.stored(0), "input")


@reads("DEQUANTIZE")
def dequantize(node: Node) -> Value:
    return cast(node.emit, node.floats(0), "float32")


@reads("QUANTIZE", limits="To 8 or 16 bits.")
def quantize(node: Node) -> Value:
    require(meaning_of(node.output), f"its result is {node.output.dtype}, or has no scale")
    return node.result(dequantized(node.emit, node.stored(0), node.tensor(0).quantization))


@reads("FAKE_QUANT")
def fake_quantize(node: Node) -> Value:
    """The range is first moved so that zero is one of its steps."""
    emit, bits = node.emit, node.option("num_bits")
    least, most = np.float32(node.number("min")), np.float32(node.number("max"))
    require(least < most and 2 <= bits <= 16, f"it has {bits} bits for {least} to {most}")
    steps = 2**bits - 1 - node.option("narrow_range")
    scale = (most - least) / np.float32(steps)
    zero = np.clip(np.floor(np.float32(0.5) - least / scale), 0, steps)
    low, high = float(-zero * scale), float((steps - zero) * scale)
    above = emit(R.subtract, clip(emit, node.floats(0), low, high), low)
    step = emit(R.floor, scaled(emit, above, float(1 / scale), 0.5))
    return node.result(scaled(emit, step, float(scale), low))


@reads("BITCAST")
def bitcast(node: Node) -> Value:
    """The parts of a wider element lie along the last axis, with the lowest first."""
    emit, x, dtype = node.emit, node.stored(0), node.output.dtype
    before, after = (8 * np.dtype(name).itemsize for name in (dtype_of(x), dtype))
    wide = f"uint{max(before, after)}"
    shifts = np.arange(0, max(before, after), min(before, after), dtype=wide)
    x = _reinterpreted(emit, x, f"uint{before}")
    if before > after:
        x = emit(R.right_shift, movement.expand_dims(emit, x, [-1]), shifts)
    elif before < after:
        require(shape_of(x)[-1:] == shifts.shape, f"its last axis must have {len(shifts)} parts")
        x = reduce(emit, emit(R.left_shift, cast(emit, x, wide), shifts), "sum", [-1])
    return _reinterpreted(emit, cast(emit, x, f"uint{after}"), dtype)


def _reinterpreted(emit: Emitter, x: Value, dtype: str) -> Value:
    if isinstance(x, np.ndarray):
        return x.view(dtype)
    if not is_float(x) and "float" not in dtype:
        return cast(emit, x, dtype)
    return emit.compute("bitcast", shape_of(x), lambda at, y: tirx.reinterpret(dtype, y(*at)), x)
