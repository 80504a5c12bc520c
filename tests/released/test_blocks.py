"""The blocks that 0.1.0's manual promises to a schedule of the user's own."""

import pytest
from tvm import s_tir

import tvm_acl as acl

T = acl.TensorInfo
PRODUCT = "product result dst"
REQUANTIZED = "product scaled result dst"
SOFTMAX = "x top_0 top weights total_0 total normaliser result dst"
OUT = T(scale=0.5, zero_point=1)


def f32(*shape, **options):
    return T(shape, "f32", **options)


def q8(*shape, **options):
    return T(shape, "qasymm8", scale=0.1, zero_point=3, **options)


def s32(*shape):
    return T(shape, "s32")


IMAGE, BYTE_IMAGE = (kind(1, 6, 6, 4, layout="NHWC") for kind in (f32, q8))
BLOCKS = [
    (acl.GEMM(f32(5, 6), f32(6, 7), f32(7), activation="relu"), PRODUCT),
    (acl.MatrixMultiply(f32(1, 6), f32(6, 7), m=1, n=7, k=6), PRODUCT),
    (acl.FullyConnected(f32(2, 6), f32(7, 6), f32(7)), PRODUCT),
    (acl.FullyConnected(q8(2, 6), q8(7, 6), s32(7), OUT), REQUANTIZED),
    (acl.GEMMLowp(q8(5, 6), q8(6, 7)), PRODUCT),
    (acl.GEMMLowp(q8(5, 6), q8(6, 7), dst=OUT), REQUANTIZED),
    (acl.GEMMConvolution(IMAGE, f32(8, 1, 1, 4)), PRODUCT),
    (acl.GEMMConvolution(IMAGE, f32(8, 3, 3, 4), pad=1), f"image {PRODUCT}"),
    (acl.GEMMConvolution(BYTE_IMAGE, q8(8, 3, 3, 4), dst=OUT, pad=1), f"image {REQUANTIZED}"),
    (acl.Softmax(f32(3, 40)), SOFTMAX),
    (acl.Softmax(f32(1, 100_000)), SOFTMAX.replace("total_0", "total_0 total_1 total_2")),
    (acl.DepthwiseConvolution(IMAGE, f32(1, 3, 3, 4)), "sums dst"),
    (acl.DepthwiseConvolution(IMAGE, f32(1, 3, 3, 4), f32(4)), "origin sums started dst"),
    (
        acl.DepthwiseConvolution(BYTE_IMAGE, q8(1, 3, 3, 4), s32(4), OUT),
        "origin filters sums started scaled dst",
    ),
    (acl.Pooling(IMAGE, kind="max", kernel=2), "pooled dst"),
    (acl.Pooling(IMAGE, kind="avg", kernel=2), "pooled dst"),
    (acl.Pooling(BYTE_IMAGE, OUT, kind="avg", kernel=2), "pooled scaled dst"),
    (acl.OutputStage(s32(2, 5), dst=q8(2, 5), multipliers=2**30, shifts=1), "rescaled dst"),
    (acl.Add(f32(2, 5), f32(2, 5)), "dst"),
    (acl.Add(q8(2, 5), q8(2, 5), OUT), "dst"),
    (acl.Interleave4x4(f32(5, 6)), "dst"),
    (acl.Transpose1xW(f32(5, 6)), "dst"),
    (acl.Im2Col(IMAGE, kernel=3), "dst"),
    (acl.Col2Im(f32(1, 16, 4), T(layout="NCHW"), convolved=(4, 4)), "dst"),
    (acl.WeightsReshape(f32(8, 3, 3, 4)), "dst"),
    (acl.SpaceToBatch(IMAGE, block=2), "dst"),
    (acl.BatchToSpace(f32(4, 3, 3, 4, layout="NHWC"), block=2), "dst"),
]


def blocks_of(function):
    """In order, each with its number of loops."""
    sch = s_tir.Schedule(function)
    blocks = sch.get_child_blocks(sch.get_sblock("root"))
    return {sch.get(block).name_hint: len(sch.get_loops(block)) for block in blocks}


@pytest.mark.parametrize(("op", "names"), BLOCKS, ids=[op.name for op, _ in BLOCKS])
def test_each_operator_has_its_blocks(op, names):
    blocks = blocks_of(op.prim_func())
    assert list(blocks) == names.split()
    if "product" in blocks:
        assert (blocks["product"], blocks["result"]) == (5, 3)


def test_a_tiling_adds_the_packed_operands():
    tiling = acl.Tiling(4, 8, (1, 4, 1), "float32", "float32", "float32")
    gemm = acl.GEMM(f32(5, 6), f32(6, 7))
    assert list(blocks_of(gemm.prim_func(tiling))) == f"lhs rhs {PRODUCT}".split()

    schedule = acl.Schedule("plain", lambda *_: None, layout=lambda *_: tiling)
    a, b = gemm.a.allocate() + 1, gemm.b.allocate() + 2
    assert (acl.build(gemm, schedule=schedule)(a, b) == 12).all()
