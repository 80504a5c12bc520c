"""Reductions, normalizations, products, recurrent layers and attention."""

import numpy as np

from tests.models.readers.onnx.graphs import exactly, flags, floats, ints, microsoft, op, weights

X, IMAGE = floats(2, 3, 4), floats(2, 4, 3, 2)
GAPS = exactly([[1, np.nan, 3], [-np.inf] * 3, [np.inf] * 3])
TIED = ints(4, 6, low=0, high=2)
_KINDS = ("Max", "Min", "Mean", "Prod", "Sum", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")

REDUCTIONS = [
    *(op(f"Reduce{kind}", floats(2, 3, 4, low=0.1), [0, -1], keepdims=0) for kind in _KINDS),
    op("ReduceMean", X, axes=[1]).at(9),
    op("ReduceMean", ints(3, 4), [1]),
    op("ReduceSum", X, noop_with_empty_axes=1),
    op("ReduceMax", flags(3, 2), [1]),
    op("ReduceMin", op("Slice", GAPS, [1], [3]), [1]),
    op("ArgMax", TIED, axis=1, select_last_index=1),
    op("ArgMin", TIED, keepdims=0),
    op("CumSum", X, -1, exclusive=1, reverse=1),
    op("CumProd", X, 1).at(26),
]

FOUR = [weights(4), weights(4)]
NORMALIZATIONS = [
    op("BatchNormalization", IMAGE, *FOUR, floats(4), floats(4, low=0.1), epsilon=0.01),
    op("LayerNormalization", X, weights(3, 4), weights(4), axis=1).having(outputs=3),
    op("LayerNormalization", X, weights(3, 1)),
    op("RMSNormalization", X, weights(4), axis=0).at(24),
    op("SimplifiedLayerNormalization", X, weights(4), axis=-1, epsilon=0.1),
    op("InstanceNormalization", IMAGE, *FOUR),
    op("GroupNormalization", IMAGE, *FOUR, num_groups=2),
    op("MeanVarianceNormalization", IMAGE),
    op("LpNormalization", X, axis=1, p=1),
    op("LRN", IMAGE, size=3, alpha=0.5),
]

PRODUCTS = [
    op("MatMul", floats(2, 1, 3, 4), floats(3, 4, 2)),
    op("MatMul", floats(3), X),
    op("Gemm", floats(4, 3), weights(5, 4), weights(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    op("Einsum", X, floats(4, 5), equation="...j,jk"),
    op("Einsum", floats(2, 3, 3), equation="bii->ib"),
]


def recurrent(kind, gates, ways, *others, **attributes):
    """Two steps of a batch of two, from 3 features to 2."""
    matrices = weights(ways, 2 * gates, 3), weights(ways, 2 * gates, 2), weights(ways, 4 * gates)
    node = op(kind, floats(2, 2, 3), *matrices, *others, hidden_size=2, **attributes)
    return node.having(outputs=3 if kind == "LSTM" else 2)


STATE = [floats(1, 2, 2), floats(1, 2, 2)]
RECURRENT = [
    recurrent("RNN", 1, 2, direction="bidirectional", activations=["Relu", "Tanh"]),
    recurrent("GRU", 3, 1, exactly([1, 2], "int32"), direction="reverse"),
    recurrent("LSTM", 4, 1, None, *STATE, weights(1, 6), clip=0.9),
]

TOKENS, EIGHT = floats(1, 3, 8), [weights(8), weights(8)]
PAST = [floats(1, 1, 2, 4), floats(1, 1, 2, 4)]
TRANSFORMERS = [
    op(
        "Attention",
        *(TOKENS, floats(1, 3, 4), floats(1, 3, 4), floats(3, 5), *PAST),
        q_num_heads=2,
        kv_num_heads=1,
        is_causal=1,
    ).having(opset=24, outputs=3),
    op(
        "RotaryEmbedding",
        *(TOKENS, weights(5, 2), weights(5, 2), ints(1, 3, low=0, high=4, dtype="int64")),
        num_heads=2,
    ).at(24),
    microsoft(
        "Attention", TOKENS, weights(8, 24), weights(24), exactly([[1, 1, 0]], "int32"), num_heads=2
    ),
    microsoft("SkipLayerNormalization", TOKENS, floats(1, 3, 8), *EIGHT, weights(8)),
    microsoft(
        "EmbedLayerNormalization",
        *(ints(1, 3, low=0, high=5), ints(1, 3, low=0, high=1)),
        *(weights(6, 8), weights(4, 8), weights(2, 8), *EIGHT, exactly([[1, 1, 0]], "int32")),
    ).having(outputs=2),
]
