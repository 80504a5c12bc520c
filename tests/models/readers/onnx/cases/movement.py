"""Shapes, slices, indices, constants and sequences."""

import numpy as np
from onnx import TensorProto, numpy_helper, parser

from tests.models.readers.onnx.graphs import exactly, flags, floats, ints, microsoft, op

X, MATRIX = floats(2, 3, 4), floats(4, 5)
LAST = 2**63 - 1


def places(*shape, size):
    return ints(*shape, low=-size, high=size - 1, dtype="int64")


MOVEMENT = [
    op("Reshape", op("Identity", X), [0, -1]),
    op("Flatten", X, axis=-1),
    op("Squeeze", op("Unsqueeze", X, [-1, 0]), [0]),
    op("Squeeze", op("Unsqueeze", X, axes=[1, 3])).at(9),
    op("Transpose", X),
    op("Transpose", X, perm=[1, 2, 0]),
    op("Expand", floats(3, 1), [2, 1, 4]),
    op("Tile", X, [1, 2, 3]),
    op("Concat", X, floats(2, 1, 4), np.zeros((2, 0, 4), "f4"), axis=-2),
    op("Split", MATRIX, axis=1, num_outputs=2).having(outputs=2),
    op("Split", MATRIX, split=[1, 3]).having(opset=9, outputs=2),
    op("Slice", X, [1, -1], [LAST, -LAST], [1, -1], [1, -2]),
    op("Slice", X, [-9], [-9], [1], [-1]),
    op("Slice", X, starts=[-2, 1], ends=[99, -1], axes=[1, 2]).at(9),
    *(op("Pad", MATRIX, [2, 1, 1, 3], mode=mode) for mode in ("reflect", "edge", "wrap")),
    op("Pad", MATRIX, [-1, 2, 2, -2], mode="reflect"),
    op("Pad", X, [1, -1], floats(), [-1]),
    op("Pad", MATRIX, [1, 0, 0, 2], -np.inf),
    op("Pad", floats(3), [-4, 3], 7.0).having(twin=op("Identity", [7.0, 7.0])),
    op("Pad", MATRIX, pads=[1, -1, 0, 2], value=1.5).at(9),
    op("CenterCropPad", MATRIX, [7, 2]),
    op("DepthToSpace", floats(1, 8, 2, 3), blocksize=2),
    op("DepthToSpace", floats(1, 8, 2, 3), blocksize=2, mode="CRD"),
    op("SpaceToDepth", floats(1, 2, 4, 6), blocksize=2),
    op("Trilu", X, places(size=2), upper=0),
    microsoft("Trilu", MATRIX, 1),
]

ROWS = exactly([[1, -1], [0, 1]], "int64")
INDEXING = [
    op("Gather", X, places(2, 2, size=3), axis=1),
    op("Gather", X, -1, axis=-1),
    op("Gather", X, [[-1, 0]]),
    op("GatherElements", X, places(2, 5, 3, size=3), axis=1),
    op("GatherND", X, places(2, 5, 1, size=3), batch_dims=1),
    microsoft("GatherND", X, ROWS),
    op("ScatterElements", MATRIX, ROWS, floats(2, 2), axis=1),
    op("ScatterElements", MATRIX, places(6, 5, size=4), floats(6, 5), reduction="add"),
    op("Scatter", MATRIX, ROWS, floats(2, 2)).at(9),
    op("ScatterND", X, ROWS, floats(2, 4)),
    op("ScatterND", X, places(5, 1, size=2), floats(5, 3, 4), reduction="max"),
    op("Compress", X, [True, False, True], axis=1),
    op("OneHot", places(2, 3, size=6), 4, [0.5, 2.0], axis=1),
    op("ReverseSequence", X, exactly([3, 2], "int64"), batch_axis=0, time_axis=1),
]

CONSTANTS = [
    op("Constant", value_floats=[1.0, 2.5]),
    op("ConstantOfShape", op("Shape", X, start=-2), value=numpy_helper.from_array(np.int32([7]))),
    op("Range", op("Size", X), 3, -4),
    microsoft("Range", 0.5, 2.0, 0.4),
    op("EyeLike", MATRIX, k=1, dtype=TensorProto.INT32),
    op("NonZero", [[0, 2], [3, 0]]),
]


def branch(value):
    return parser.parse_graph(f"b () => (float[2] y) {{y = Constant<value_floats = {value}>()}}")


BRANCHES = {"then_branch": branch([1.0, 2.0]), "else_branch": branch([3.0, 4.0])}
PARTS = op("SplitToSequence", X, axis=1, keepdims=0)
OPTIONAL = op("Optional", X)
STRUCTURE = [
    op("If", exactly(True, "bool"), **BRANCHES),
    op("If", False, **BRANCHES),
    op("SequenceAt", op("SequenceErase", PARTS, 1), -1),
    op("SequenceLength", op("SequenceInsert", op("SequenceEmpty"), X)),
    op("ConcatFromSequence", op("SequenceInsert", PARTS, floats(2, 4), -1), axis=-1, new_axis=1),
    op("ConcatFromSequence", op("SequenceConstruct", flags(2), flags(3)), axis=0),
    op("OptionalHasElement", OPTIONAL),
    op("OptionalGetElement", OPTIONAL),
]
