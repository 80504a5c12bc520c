"""StableHLO's arithmetic, with the meaning that its specification gives it."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement, sliding
from tvm_acl.models.readers.common.arithmetic import cast, clip, divide, power, remainder
from tvm_acl.models.readers.common.reductions import Reduction, reduce
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.folding import Operator
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.tflite.operators.arithmetic import compared
from tvm_acl.models.readers.tflite.operators.movement import dilated
from tvm_acl.models.readers.tflite.quantization import meaning_of
from tvm_acl.models.readers.tflite.table import reads
from tvm_acl.models.readers.values import Value, dtype_of, rank_of, shape_of

_PLAIN: Mapping[str, Operator] = {
    "ABS": R.abs, "ADD": R.add, "COSINE": R.cos, "EXPONENTIAL": R.exp, "FLOOR": R.floor,
    "LOG": R.log, "LOGISTIC": R.sigmoid, "MAXIMUM": R.maximum, "MINIMUM": R.minimum,
    "MULTIPLY": R.multiply, "NEGATE": R.negative, "RSQRT": R.rsqrt, "SELECT": R.where,
    "SUBTRACT": R.subtract, "TANH": R.tanh,
}  # fmt: skip
_GUARDED: Mapping[str, Callable[[Emitter, Value, Value], Value]] = {
    "DIVIDE": divide, "POWER": power, "REMAINDER": remainder,
}  # fmt: skip
_LOGIC = {"AND": (R.logical_and, R.bitwise_and), "OR": (R.logical_or, R.bitwise_or)}
_DIRECTIONS = R.equal, R.not_equal, R.greater_equal, R.greater, R.less_equal, R.less
_TOTAL_ORDER = 2
_REDUCERS: Mapping[str, Reduction] = {
    "ADD": "sum", "MAXIMUM": "max", "MINIMUM": "min", "MULTIPLY": "prod",
}  # fmt: skip
_PREFIX = "STABLEHLO_"


def _kinds(names: Mapping[str, object]) -> list[str]:
    return [_PREFIX + name for name in names]


def _name(node: Node) -> str:
    return node.kind.removeprefix(_PREFIX)


def operands(node: Node) -> list[Value]:
    tensors = [*map(node.tensor, node.positions), *node.operator.outputs]
    require(not any(map(meaning_of, tensors)), "quantized tensors are not supported")
    return list(map(node.stored, node.positions))


@reads(*_kinds(_PLAIN))
def plain(node: Node) -> Value:
    return node.emit(_PLAIN[_name(node)], *operands(node))


@reads(*_kinds(_GUARDED))
def guarded(node: Node) -> Value:
    a, b = operands(node)
    return _GUARDED[_name(node)](node.emit, a, b)


@reads(*_kinds(_LOGIC))
def logic(node: Node) -> Value:
    of_booleans, of_integers = _LOGIC[_name(node)]
    return node.emit(of_booleans if node.output.dtype == "bool" else of_integers, *operands(node))


@reads("STABLEHLO_SHIFT_LEFT")
def shift_left(node: Node) -> Value:
    emit, (x, distance) = node.emit, operands(node)
    possible = clip(emit, distance, 0, np.iinfo(dtype_of(x)).bits - 1)
    return emit(R.where, emit(R.equal, possible, distance), emit(R.left_shift, x, possible), 0)


@reads("STABLEHLO_CBRT")
def cube_root(node: Node) -> Value:
    emit, (x,) = node.emit, operands(node)
    return emit(R.multiply, emit(R.sign, x), emit(R.power, emit(R.abs, x), 1 / 3))


@reads("STABLEHLO_CLAMP")
def clamp(node: Node) -> Value:
    low, x, high = operands(node)
    return clip(node.emit, x, low, high)


@reads("STABLEHLO_COMPARE", limits="Not in the total order of floats.")
def compare(node: Node) -> Value:
    require(node.option("compare_type") != _TOTAL_ORDER, "compare_type=TOTALORDER is not supported")
    return compared(node.emit, _DIRECTIONS[node.option("comparison_direction")], *operands(node))


@reads("STABLEHLO_CONVERT")
def convert(node: Node) -> Value:
    return cast(node.emit, operands(node)[0], node.output.dtype)


@reads("STABLEHLO_DOT_GENERAL")
def dot_general(node: Node) -> Value:
    emit = node.emit

    def as_matrices(x: Value, side: str) -> tuple[Value, list[int], list[int]]:
        """A row for each place on its free axes; the sizes of its batch, and of those axes."""
        batch, summed = (node.listed(f"{side}_{x}_dimensions") for x in ("batching", "contracting"))
        free = [axis for axis in range(rank_of(x)) if axis not in (*batch, *summed)]
        outer, rows = ([shape_of(x)[axis] for axis in axes] for axes in (batch, free))
        x = movement.transpose(emit, x, (*batch, *free, *summed))
        return movement.reshape(emit, x, (*outer, math.prod(rows), -1)), outer, rows

    (a, batch, rows), (b, _, columns) = map(as_matrices, operands(node), ("lhs", "rhs"))
    product = emit(R.matmul, a, movement.move_axis(emit, b, -1, -2))
    return movement.reshape(emit, product, (*batch, *rows, *columns))


@reads("STABLEHLO_CONVOLUTION", limits="No dilated input, reversed window or groups of the batch.")
def convolution(node: Node) -> Value:
    emit, (x, weights) = node.emit, operands(node)
    for option, plain in (("lhs_dilation", 1), ("window_reversal", 0)):
        given = node.listed(option)
        require(set(given) <= {plain}, f"{option}={list(given)} is not supported")
    require(node.option("batch_group_count") <= 1, "batch_group_count must be 1")

    def order(side: str, first: str, last: str) -> list[int]:
        image = node.listed(f"{side}_spatial_dimensions")
        ends = [node.option(f"{side}_{end}_dimension") for end in (first, last)]
        return [ends[0], *image, ends[1]]

    x = movement.transpose(emit, x, order("input", "batch", "feature"))
    weights = movement.transpose(emit, weights, order("kernel", "output_feature", "input_feature"))
    window = _window(node, shape_of(weights)[1:-1], "rhs_dilation")
    groups = max(node.option("feature_group_count"), 1)
    sums = sliding.convolve(emit, x, weights, None, window, groups, channels_last=True)
    return movement.transpose(emit, sums, np.argsort(order("output", "batch", "feature")).tolist())


def _window(node: Node, kernel: Sequence[int], dilations: str) -> list[sliding.Slide]:
    ones, pads = [1] * len(kernel), node.listed("padding") or [0] * (2 * len(kernel))
    lists = node.listed("window_strides") or ones, node.listed(dilations) or ones
    return [sliding.Slide(*x) for x in zip(kernel, *lists, pads[::2], pads[1::2], strict=True)]


def reducer_of(node: Node, option: str) -> str:
    """What a region of one operator does with its two arguments."""
    body = node.scope.subgraph(node.option(option))
    require(len(body.operators) == 1, "its region must be one operator")
    (operator,), names = body.operators, ", ".join(_REDUCERS)
    name = operator.kind.removeprefix(_PREFIX)
    is_whole = set(operator.inputs) == set(body.inputs) and operator.outputs == body.outputs
    require(name in _REDUCERS and is_whole, f"its region must be one of {names} of its arguments")
    return name


@reads("STABLEHLO_REDUCE", limits="One sum, product, maximum or minimum.")
def reduction(node: Node) -> Value:
    reducer, (x, start) = reducer_of(node, "body_subgraph_index"), operands(node)
    reduced = reduce(node.emit, x, _REDUCERS[reducer], node.listed("dimensions"))
    return node.emit(_PLAIN[reducer], reduced, movement.reshape(node.emit, start, ()))


@reads("STABLEHLO_REDUCE_WINDOW", limits="One sum or maximum.")
def reduce_window(node: Node) -> Value:
    emit, reducer, (x, start) = node.emit, reducer_of(node, "body_subgraph_index"), operands(node)
    require(reducer in ("ADD", "MAXIMUM"), f"its region is {reducer}, not ADD or MAXIMUM")
    window = _window(node, node.listed("window_dimensions"), "window_dilations")
    x = dilated(emit, x, node.listed("base_dilations") or [1] * rank_of(x), start)
    x = movement.pad(emit, x, [(slide.before, slide.after) for slide in window], value=start)
    window = [slide.padded(0) for slide in window]
    pool = functools.partial(sliding.pool, emit, kind="sum" if reducer == "ADD" else "max")
    if len(window) > 2 and window[0] == window[-1] == sliding.Slide(1):
        pooled = pool(x, window=window[1:-1], channels_last=True)
    else:
        pooled = pool(movement.expand_dims(emit, x, [0, 1]), window=window)
        pooled = movement.squeeze(emit, pooled, [0, 1])
    return emit(_PLAIN[reducer], pooled, movement.reshape(emit, start, ()))
