"""The operators that are read. Each module of `operators` enters its own."""

from collections.abc import Callable

from tvm_acl.models.readers.table import Table
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.values import Value

Convert = Callable[[Node], Value | list[Value]]
"""Gives the node's results as they are stored."""

TABLE: Table[Convert] = Table()
reads = TABLE.reads

_BY_NEWEST_VERSION = {
    2: """DEPTH_TO_SPACE L2_NORMALIZATION SPACE_TO_DEPTH DIV SQUEEZE EXP LOG_SOFTMAX LESS_EQUAL SIN
        COS LOG SUM SQRT FAKE_QUANT REDUCE_PROD FLOOR_MOD RANGE LEAKY_RELU SQUARED_DIFFERENCE
        SELECT_V2 SIGN Landmarks2TransformMatrix TransformLandmarks TransformTensorBilinear""",
    3: """AVERAGE_POOL_2D LOGISTIC MAX_POOL_2D RELU RELU6 RNN TANH UNIDIRECTIONAL_SEQUENCE_RNN MEAN
        BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM ARG_MAX ARG_MIN LESS GREATER
        GREATER_EQUAL SPARSE_TO_DENSE TILE RSQRT REDUCE_MAX REDUCE_MIN FLOOR_DIV MIRROR_PAD SPLIT_V
        GELU""",
    4: """LSTM RESIZE_BILINEAR SOFTMAX SVDF BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND MAXIMUM MINIMUM
        UNIDIRECTIONAL_SEQUENCE_LSTM SELECT NOT_EQUAL RESIZE_NEAREST_NEIGHBOR REVERSE_V2""",
    5: "SUB SPLIT TRANSPOSE_CONV EQUAL PACK FILL ABS BATCH_MATMUL BROADCAST_TO",
    6: "ADD EMBEDDING_LOOKUP PAD PADV2 UNPACK GATHER_ND QUANTIZE DYNAMIC_UPDATE_SLICE",
    7: "CONCATENATION DEPTHWISE_CONV_2D",
    8: "CONV_2D MUL GATHER STRIDED_SLICE SLICE",
    9: "TRANSPOSE",
    10: "DEQUANTIZE CAST",
    17: "FULLY_CONNECTED",
}
_NEWEST = {kind: n for n, kinds in _BY_NEWEST_VERSION.items() for kind in kinds.split()}


def newest_version(kind: str) -> int:
    """That of LiteRT 2.4. A later one may mean something else."""
    return _NEWEST.get(kind, 1)
