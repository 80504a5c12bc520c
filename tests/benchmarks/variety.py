"""Small workloads that between them take each path through the peers."""


def tensor(dtype, *shape, **fields):
    quantization = {
        "qasymm8": {"scale": 0.02, "zero_point": 121},
        "qasymm8_signed": {"scale": 0.02, "zero_point": -3},
    }
    return {"shape": shape, "dtype": dtype, **quantization.get(dtype, {}), **fields}


def per_channel(channels, *shape):
    return tensor("qsymm8_per_channel", *shape, scale=[0.002 + n / 1e4 for n in range(channels)])


F32, U8, S8 = "f32", "qasymm8", "qasymm8_signed"
S8_DST = {"dtype": S8, "scale": 0.05, "zero_point": -5}
U8_DST = {"dtype": U8, "scale": 0.3, "zero_point": 117}
BIAS, S32_BIAS = tensor(F32, 8), tensor("s32", 8)
A, B = tensor(F32, 5, 12), tensor(F32, 12, 8)
NHWC = {dtype: tensor(dtype, 1, 9, 7, 8, layout="NHWC") for dtype in (F32, U8, S8)}
NCHW = tensor(F32, 1, 8, 9, 7, layout="NCHW")
WINDOW = {"stride": [2, 1], "pad": [[1, 0], [2, 1]], "activation": "relu6"}
BOTH, ACL, XNNPACK = {"acl", "xnnpack"}, {"acl"}, {"xnnpack"}


def case(name, op, peers, fixed=("b", "weights", "bias"), **fields):
    """A workload, and the Arm peers that must give the right result for it."""
    constants = [key for key in fixed if key in fields]
    return {"name": name, "op": op, **fields, "constants": constants}, peers


CASES = [
    case("bias", "gemm", BOTH, a=A, b=B, c=BIAS, activation="relu"),
    case("factors", "gemm", BOTH, (), a=A, b=B, c=tensor(F32, 5, 8), alpha=0.5, beta=2.0),
    case(
        "folded",
        "gemm",
        BOTH,
        ("b", "c"),
        a=tensor(F32, 2, 5, 12),
        b=B,
        c=BIAS,
        alpha=2.0,
        beta=3.0,
    ),
    case("acl-defect", "gemm", XNNPACK, a=A, b=B, c=tensor(F32, 5, 8)),
    case(
        "batched",
        "gemm",
        BOTH,
        (),
        a=tensor(F32, 3, 5, 12),
        b=tensor(F32, 3, 12, 8),
        activation="relu",
    ),
    case("batched-constant", "gemm", BOTH, a=tensor(F32, 3, 5, 12), b=tensor(F32, 3, 12, 8)),
    case("half", "gemm", XNNPACK, a=tensor("f16", 5, 12), b=tensor("f16", 12, 8)),
    case(
        "s8",
        "gemmlowp",
        BOTH,
        a=tensor(S8, 5, 12),
        b=per_channel(8, 12, 8),
        bias=S32_BIAS,
        dst=S8_DST,
        activation="relu",
    ),
    case("u8", "gemmlowp", BOTH, a=tensor(U8, 5, 12), b=tensor(U8, 12, 8), dst=U8_DST),
    case(
        "s32", "gemmlowp", ACL, (), a=tensor(U8, 5, 12), b=tensor(U8, 12, 8), dst={"dtype": "s32"}
    ),
    case(
        "conv",
        "gemm_convolution",
        BOTH,
        src=NHWC[F32],
        weights=tensor(F32, 8, 2, 3, 8),
        bias=BIAS,
        dilation=[2, 1],
        **WINDOW,
    ),
    case(
        "conv-s8",
        "gemm_convolution",
        BOTH,
        src=NHWC[S8],
        weights=per_channel(8, 8, 2, 3, 8),
        bias=S32_BIAS,
        dst=S8_DST,
        **WINDOW,
    ),
    case(
        "conv-nchw",
        "gemm_convolution",
        ACL,
        src=NCHW,
        weights=tensor(F32, 8, 8, 3, 3),
        pad="same",
        fast_math=True,
    ),
    case(
        "depthwise",
        "depthwise_convolution",
        BOTH,
        src=NHWC[F32],
        weights=tensor(F32, 3, 3, 8),
        bias=BIAS,
        **WINDOW,
    ),
    case(
        "depthwise-s8",
        "depthwise_convolution",
        BOTH,
        src=NHWC[S8],
        weights=per_channel(8, 3, 3, 8),
        bias=S32_BIAS,
        dst=S8_DST,
        **WINDOW,
    ),
    case("dense", "fully_connected", BOTH, src=A, weights=tensor(F32, 8, 12), bias=BIAS),
    case(
        "dense-s8",
        "fully_connected",
        BOTH,
        src=tensor(S8, 5, 12),
        weights=tensor(S8, 8, 12, scale=0.003, zero_point=0),
        bias=S32_BIAS,
        dst=S8_DST,
    ),
    case(
        "max", "pooling", BOTH, src=NHWC[S8], kind="max", kernel=[3, 2], stride=[2, 1], pad="same"
    ),
    case(
        "average",
        "pooling",
        BOTH,
        src=NHWC[F32],
        kind="avg",
        kernel=[3, 3],
        stride=[1, 1],
        pad="same",
        exclude_padding=True,
    ),
    case("average-u8", "pooling", BOTH, src=NHWC[U8], kind="avg", kernel=[2, 2], stride=[2, 2]),
    case("global-s8", "pooling", BOTH, src=NHWC[S8], kind="avg", kernel=[9, 7], stride=[1, 1]),
    case("add", "add", BOTH, (), a=NHWC[F32], b=BIAS),
    case("add-s8", "add", BOTH, (), a=NHWC[S8], b=NHWC[S8], dst=S8_DST),
    case("softmax", "softmax", BOTH, src=A, beta=2.0),
    case("softmax-u8", "softmax", BOTH, src=tensor(U8, 5, 40), beta=0.5),
    case("softmax-s8", "softmax", ACL, src=tensor(S8, 5, 12)),
    case("matmul", "matmul", BOTH, a=A, b=A, transpose_b=True),
    case("attention", "attention", set(), **dict.fromkeys(("query", "key", "value"), NCHW)),
    case("layer-norm", "normalization", ACL, src=A),
    case("rms-norm", "normalization", set(), src=A, gamma=tensor(F32, 12), kind="rms"),
    case("group-norm", "normalization", set(), src=NHWC[F32], beta=BIAS, kind="group", groups=2),
    case("instance-norm", "normalization", ACL, src=NCHW, kind="instance"),
    case("l2-norm", "normalization", ACL, src=A, kind="l2"),
    case("mean", "reduce", BOTH, src=NCHW, kind="mean", axis=[1, 2]),
    case("argmax", "reduce", ACL, src=A, kind="argmax", axis=1),
    case("log-softmax", "softmax", ACL, src=A, axis=0, log=True),
    case(
        "to-batch",
        "space_to_batch",
        ACL | {"memcpy"},
        src=NHWC[U8],
        block=[2, 3],
        pad=[[1, 0], [0, 2]],
    ),
    case(
        "to-space",
        "batch_to_space",
        ACL | {"memcpy"},
        src=tensor(F32, 6, 2, 3, 4, layout="NCHW"),
        block=[2, 3],
        crop=[[1, 0], [0, 2]],
    ),
    case(
        "multipliers",
        "gemmlowp",
        BOTH,
        a=tensor(S8, 5, 12),
        b=tensor(S8, 12, 8, zero_point=0),
        multipliers=[1518500250],
        shifts=[8],
        clamp=[-90, 100],
        dst={"dtype": S8, "zero_point": 4},
    ),
    case(
        "batched-u8",
        "gemmlowp",
        ACL,
        (),
        a=tensor(U8, 3, 5, 12),
        b=tensor(U8, 3, 12, 8),
        dst=U8_DST,
    ),
    case(
        "groups",
        "gemm_convolution",
        XNNPACK,
        src=NHWC[F32],
        weights=tensor(F32, 8, 3, 3, 4),
        groups=2,
    ),
    case(
        "block-tensor",
        "batch_to_space",
        ACL | {"memcpy"},
        src=tensor(F32, 4, 2, 3, 4, layout="NHWC"),
        block_shape=tensor("s32", 2),
        dst={"shape": [1, 4, 6, 4]},
    ),
]
