"""StableHLO's operators that move elements."""

import math
from collections.abc import Mapping

import numpy as np
from tvm.relax import op as R

from tvm_acl.core.errors import brief, require
from tvm_acl.models.readers.common import indexing, movement
from tvm_acl.models.readers.common.arithmetic import cast, clip
from tvm_acl.models.readers.common.indexing import Combine
from tvm_acl.models.readers.common.reductions import reduce
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.tflite.operators.indexing import scattered_rows
from tvm_acl.models.readers.tflite.operators.movement import dilated
from tvm_acl.models.readers.tflite.operators.slices import window_of, with_window
from tvm_acl.models.readers.tflite.operators.stablehlo_arithmetic import operands, reducer_of
from tvm_acl.models.readers.tflite.table import reads
from tvm_acl.models.readers.values import Value, axis_in, rank_of, shape_of
from tvm_acl.models.rewrite.flow import Shape

_COMBINE: Mapping[str, Combine] = {
    "ADD": "add",
    "MAXIMUM": "max",
    "MINIMUM": "min",
    "MULTIPLY": "mul",
}


@reads("STABLEHLO_RESHAPE")
def reshape(node: Node) -> Value:
    return movement.reshape(node.emit, operands(node)[0], node.output.shape)


@reads("STABLEHLO_TRANSPOSE")
def transpose(node: Node) -> Value:
    return movement.transpose(node.emit, operands(node)[0], node.listed("permutation"))


@reads("STABLEHLO_BROADCAST_IN_DIM")
def broadcast(node: Node) -> Value:
    emit, axes, shape = node.emit, node.listed("broadcast_dimensions"), node.output.shape
    x = movement.transpose(emit, operands(node)[0], np.argsort(axes).tolist())
    x = movement.expand_dims(emit, x, [axis for axis in range(len(shape)) if axis not in axes])
    return movement.broadcast(emit, x, shape)


@reads("STABLEHLO_CONCATENATE")
def concatenate(node: Node) -> Value:
    return movement.concat(node.emit, operands(node), node.option("dimension"))


@reads("STABLEHLO_IOTA")
def iota(node: Node) -> Value:
    emit, axis, shape = node.emit, node.option("iota_dimension"), node.output.shape
    emit.reserve([shape[axis_in(len(shape), axis)]], "int64")
    steps = np.arange(shape[axis]).astype(node.output.dtype)
    return movement.broadcast(emit, movement.along(emit, steps, axis, len(shape)), shape)


@reads("STABLEHLO_CUSTOM_CALL", limits="Only the annotation `Sharding`.")
def custom_call(node: Node) -> Value:
    target = node.operator.options.get("call_target_name")
    require(target == "Sharding", f"call_target_name={brief(target)} is not supported")
    (x,) = operands(node)
    return x


@reads("STABLEHLO_PAD")
def pad(node: Node) -> Value:
    emit, (x, value) = node.emit, operands(node)
    x = dilated(emit, x, [gap + 1 for gap in node.listed("interior_padding")], value)
    sides = list(
        zip(node.listed("edge_padding_low"), node.listed("edge_padding_high"), strict=True)
    )
    return movement.pad(emit, x, sides, value=value)


@reads("STABLEHLO_SLICE")
def slice_(node: Node) -> Value:
    lists = map(node.listed, ("start_indices", "limit_indices", "strides"))
    slices = [slice(*bounds) for bounds in zip(*lists, strict=True)]
    return movement.sliced(node.emit, operands(node)[0], dict(enumerate(slices)))


@reads("STABLEHLO_DYNAMIC_SLICE")
def dynamic_slice(node: Node) -> Value:
    x, *starts = operands(node)
    return window_of(node.emit, x, starts, node.listed("slice_sizes"))


@reads("STABLEHLO_DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(node: Node) -> Value:
    x, update, *starts = operands(node)
    return with_window(node.emit, x, starts, update)


@reads("STABLEHLO_GATHER", limits="Whole slices along one axis, as `GATHER` takes.")
def gather(node: Node) -> Value:
    emit, (x, indices), axes = node.emit, operands(node), node.listed("start_index_map")
    require(len(axes) == 1, f"start_index_map={list(axes)} is not supported")
    axis, shape, vector = axis_in(rank_of(x), axes[0]), shape_of(x), node.option("index_vector_dim")
    indices = indices if vector == rank_of(indices) else movement.squeeze(emit, indices, [vector])
    end = axis + rank_of(indices)
    _check_lists(
        node,
        collapsed_slice_dims=axes,
        slice_sizes=(*shape[:axis], 1, *shape[axis + 1 :]),
        offset_dims=(*range(axis), *range(end, len(shape) - 1 + rank_of(indices))),
    )
    return indexing.gather(
        emit, x, clip(emit, cast(emit, indices, "int64"), 0, shape[axis] - 1), axis
    )


@reads("STABLEHLO_SCATTER", limits="Single elements: their sum, product, maximum or minimum.")
def scatter(node: Node) -> Value:
    """An update whose index is outside the tensor is dropped."""
    emit, (x, indices, updates) = node.emit, operands(node)
    combine = _COMBINE[reducer_of(node, "update_computation_subgraph_index")]
    axes, shape = tuple(range(rank_of(x))), shape_of(x)
    _check_lists(node, update_window_dims=(), inserted_window_dims=axes)
    _check_lists(node, scatter_dims_to_operand_dims=axes)
    vector = node.option("index_vector_dim")
    indices = movement.expand_dims(emit, indices, [-1]) if vector == rank_of(indices) else indices
    indices = cast(emit, movement.move_axis(emit, indices, vector, -1), "int64")
    require(shape_of(indices)[-1] == len(shape), f"its indices need {len(shape)} coordinates")

    nearest = clip(emit, indices, 0, np.array(shape) - 1)
    is_inside = reduce(emit, emit(R.equal, nearest, indices), "min", [-1])
    steps = np.array([math.prod(shape[axis + 1 :]) for axis in axes])
    places = reduce(emit, emit(R.multiply, nearest, steps), "sum", [-1])
    flat = scattered_rows(
        emit, movement.reshape(emit, x, [-1]), places, is_inside, updates, combine
    )
    return movement.reshape(emit, flat, shape)


def _check_lists(node: Node, **wanted: Shape) -> None:
    for option, values in wanted.items():
        given = node.listed(option)
        require(given == values, f"{option}={list(given)} is not supported, only {list(values)}")
