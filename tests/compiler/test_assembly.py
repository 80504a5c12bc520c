"""The instructions that make each schedule fast are in the code, ragged shapes or not."""

import re

import pytest

import tvm_acl as acl
from tvm_acl.compiler.code import Code
from tvm_acl.compiler.recipe import Recipe

AVX2 = {"kind": "llvm", "mtriple": "x86_64-linux-gnu", "mcpu": "haswell"}
VNNI = AVX2 | {"mcpu": "cascadelake"}


def tensor(shape, dtype, **fields):
    scale = {"scale": 0.1} if dtype.startswith("q") else {}
    return acl.TensorInfo(shape, dtype, **scale, **fields)


def product(a, b=None):
    kind = acl.GEMMLowp if a.startswith("q") else acl.GEMM
    return kind(tensor((23, 67), a), tensor((67, 35), b or a), dst=tensor(None, a))


def depthwise(dtype):
    src = tensor((1, 7, 9, 19), dtype, layout="NHWC")
    return acl.DepthwiseConvolution(src, tensor((3, 3, 19), dtype), pad="same")


U8, S8 = "qasymm8", "qasymm8_signed"


@pytest.mark.parametrize(
    ("op", "target", "schedule", "wanted"),
    [
        (product("f32"), "aarch64", "auto", r"fmla\s+v\d+\.4s, v\d+\.4s, v\d+\.s\["),
        (product("f32"), "aarch64", "acl", r"fmla\s+v\d+\.4s"),
        (product("f16"), "cortex-a76", "auto", r"fmla\s+v\d+\.8h"),
        (product("f16"), "cortex-a76", "acl", r"fmla\s+v\d+\.8h"),
        (product(S8), "cortex-a53", "auto", r"smlal2\s+v\d+\.4s"),
        (product(U8), "cortex-a53", "acl", r"[su]mlal2?\s+v\d+\.4s"),
        (product(S8), "cortex-a72", "auto", r"sadalp\s+v\d+\.4s"),
        (product(U8), "aarch64", "auto", r"uadalp\s+v\d+\.4s"),
        (product(S8), "cortex-a76", "auto", r"sdot\s+v\d+\.4s, v\d+\.16b, v\d+\.4b\["),
        (product(U8), "cortex-a76", "auto", r"udot\s+v\d+\.4s"),
        (product(S8), "cortex-a76", "auto", r"sqrdmulh\s+v\d+\.4s"),
        (product(S8), "neoverse-v2", "auto", r"\ssmmla"),
        (product(U8), "neoverse-v2", "auto", r"ummla"),
        (product(U8, S8), "neoverse-v2", "auto", r"usmmla"),
        (product("f32"), AVX2, "auto", r"vfmadd\d+ps.*ymm"),
        (product(S8), AVX2, "auto", r"vpmaddwd.*ymm"),
        (product(U8, S8), VNNI, "auto", r"vpdpbusd"),
        (depthwise("f32"), "aarch64", "auto", r"fmla\s+v\d+\.4s"),
        (depthwise(S8), "cortex-a76", "auto", r"sdot\s+v\d+\.4s"),
        (depthwise(S8), AVX2, "auto", r"vpmaddwd.*ymm"),
        (acl.Add(*[tensor((14, 14, 24), "f32")] * 2), "aarch64", "auto", r"ldp\s+q\d"),
        (acl.Add(*[tensor((14, 14, 24), S8)] * 2), "aarch64", "auto", r"sqrdmulh\s+v\d+\.8h"),
        (acl.Softmax(tensor((3, 101), "f32")), "aarch64", "auto", r"fmla\s+v\d+\.4s"),
        (acl.Transpose1xW(tensor((9, 35), "u8")), "aarch64", "acl", r"(str|stur|stp)\s+q\d"),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_vector_instructions(op, target, schedule, wanted):
    # `build` would also link, and not every machine has a linker for x86.
    assembly = Code(Recipe.of(op, target, {}, schedule, None, 1, None)).source("asm")
    assert re.search(wanted, assembly)
    assert not re.search(r"\bexpf\b|\bz\d+\.[bhsd]\b", assembly), "a call into libm, or SVE"
