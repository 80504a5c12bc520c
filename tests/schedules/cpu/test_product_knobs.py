"""Whatever the knobs, the GEMM core gives the same results."""

import dataclasses
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.ops.matmul.test_gemm import gemms
from tests.ops.matmul.test_gemmlowp import products
from tests.ops.sliding.test_gemm_convolution import convolutions
from tests.support import strategies
from tvm_acl.compiler.export.c_library.archive import packed_constants
from tvm_acl.ops.indexing import stage
from tvm_acl.ops.matmul.product import Product, ProductBlocks, matrices_as
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.cpu.matmul.product import DEFAULT, schedule_core
from tvm_acl.schedules.cpu.matmul.product_knobs import instruction_of, usable_instructions

OPERATORS = {
    "gemm": gemms(),
    "gemmlowp": products(),
    "convolution": st.booleans().flatmap(convolutions),
}


@st.composite
def knobs(draw, op, target):
    instruction = draw(st.sampled_from(list(usable_instructions(op, target).values())))
    rows, columns, _ = instruction.unit
    return {
        "instruction": instruction.name,
        "tile": (
            rows * draw(st.integers(1, 3)),
            (columns if columns == 1 else max(4, columns)) * draw(st.integers(1, 3)),
        ),
        "unroll": draw(st.integers(1, 3)),
        "pack_lhs": draw(st.booleans()),
        "block_columns": draw(st.sampled_from([0, 8, 24])),
        "block_depth": draw(st.sampled_from([8, 0, 20])),
        "block_rows": draw(st.sampled_from([7, 0, 1])),
        "pack_rhs": draw(st.sampled_from(["ahead", "by_block", "never"])),
        "prefetch": draw(st.booleans()),
        "parallel": draw(st.sampled_from(["rows", "columns", "batches"])),
    }


@pytest.mark.parametrize("kind", OPERATORS)
@given(data=st.data())
def test_any_knobs(harness, kind, data):
    op, target = data.draw(OPERATORS[kind]), acl.Target.parse(data.draw(strategies.targets))
    constants = data.draw(strategies.constants(op))
    harness.check(op, target, None, constants, knobs=data.draw(knobs(op, target)), threads=2)


@pytest.mark.parametrize("target", ["host", "cortex-a76"])
def test_prefetching_past_the_last_weights_is_harmless(harness, target):
    op = acl.GEMM(acl.TensorInfo((50, 40), "f32"), acl.TensorInfo((40, 200), "f32"))
    knobs = {"prefetch": True, "block_columns": 64}
    harness.check(op, target, constants=["b"], knobs=knobs)
    module = acl.build(op, target, constants={"b": op.b.allocate()}, knobs=knobs)
    assert re.search(r"\b(prefetcht1|prfm)\b", module.source())


@pytest.mark.parametrize(("target", "dtype"), [("host", "f32"), ("cortex-a53", "f16")])
@pytest.mark.parametrize(("columns", "constants"), [(1, []), (3, ["b"])])
def test_few_columns_are_summed_along_the_depth(harness, target, dtype, columns, constants):
    a, b, c = (acl.TensorInfo(x, dtype) for x in ((19, 203), (203, columns), (columns,)))
    op = acl.GEMM(a, b, c, activation="relu")
    module = acl.build(op, target, constants={name: b.allocate() for name in constants})
    assert module.knobs.instruction.endswith(".depth")
    harness.check(op, target, constants=constants, threads=2)


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"tiles": (4, 8)}, "did you mean 'tile'"),
        ({"tile": (4, 6)}, "multiples of"),
        ({"tile": (0, 8)}, "at least 1"),
        ({"tile": (400, 400)}, "at most"),
        ({"tile": "4,8"}, r"takes a list, as in \["),
        ({"tile": (4.5, 8)}, "must be an integer"),
        ({"unroll": "two"}, "must be an integer"),
        ({"instruction": "smmla"}, "unknown instruction"),
        ({"parallel": "depth"}, "must be one of"),
    ],
)
def test_unusable_knobs_are_named(knobs, message):
    op = acl.GEMM(acl.TensorInfo((8, 8), "f32"), acl.TensorInfo((8, 8), "f32"))
    with pytest.raises(acl.ValidationError, match=message):
        acl.build(op, "cortex-a53", knobs=knobs)


@pytest.mark.parametrize("columns", [1, 96])
def test_the_default_tile_suits_a_chosen_instruction(columns):
    def knobs(dtype):
        op = acl.GEMM(acl.TensorInfo((9, 64), dtype), acl.TensorInfo((64, columns), dtype))
        return acl.build(op, "cortex-a76", knobs={"instruction": "fmla"}).knobs

    assert knobs("f16").tile == knobs("f32").tile


def test_a_step_that_tvm_refuses_is_one_message():
    op = acl.GEMM(acl.TensorInfo((8, 8), "f32"), acl.TensorInfo((8, 8), "f32"))
    with pytest.raises(acl.ValidationError, match=r"^schedule 'mine' \(.*, line \d+\): .*nope$"):
        acl.build(op, schedule=acl.Schedule("mine", lambda sch, *_: sch.get_loops("nope")))


@pytest.mark.parametrize("threads", [1, 2])
def test_scratch_is_bounded_by_the_cache_blocks(threads):
    def scratch(size):
        matrix = acl.TensorInfo((size, size), "f32")
        return acl.build(acl.GEMM(matrix, matrix), "cortex-a72", threads=threads).scratch_size

    assert scratch(20_000) <= threads * 2 * acl.Target.parse("cortex-a72").caches.l2


def test_a_users_schedule_may_choose_the_packed_layout(harness):
    tiling = acl.Tiling(3, 8, (1, 4, 1), "float32", "float32", "float32")
    op = acl.GEMM(acl.TensorInfo((7, 5), "f32"), acl.TensorInfo((5, 13), "f32"))
    packed = acl.Schedule("packed", lambda sch, *_: sch.get_sblock("rhs"), layout=lambda *_: tiling)
    harness.check(op, constants=["b"], schedule=packed)
    with pytest.raises(acl.ValidationError, match="6 columns must be a multiple of 4"):
        dataclasses.replace(tiling, columns=6)


@pytest.mark.parametrize("target", ["host", "cortex-a76"])
def test_tiles_of_any_size_read_one_packing(harness, target):
    """Five panels, so that the last tile of two or three reaches past them."""
    panel, packed = isa_of(acl.Target.parse(target)).lanes("float32"), set()
    b = acl.TensorInfo((13, 5 * panel - 1), "f32")
    for rows, spanned in ((1, 3), (9, 2), (9, 1)):
        op = acl.GEMM(acl.TensorInfo((rows, 13), "f32"), b)
        knobs = {"tile": (min(rows, 4), spanned * panel), "panel": panel}
        knobs["instruction"] = next(iter(usable_instructions(op, acl.Target.parse(target))))
        harness.check(op, target, constants=["b"], knobs=knobs)
        values = {"b": np.arange(b.total_size // 4, dtype="float32").reshape(b.shape)}
        module = acl.build(op, target, constants=values, knobs=knobs)
        packed.add(packed_constants(module._code, values))
    assert len(packed) == 1


def test_two_products_share_a_function():
    """Each is defined, and then scheduled, under a prefix of its own."""
    target = acl.Target.parse("host")
    first = acl.GEMM(acl.TensorInfo((9, 7), "f32"), acl.TensorInfo((7, 20), "f32"))
    knobs = DEFAULT.knobs_for(acl.Job(first, target, frozenset("b")), {"block_columns": 0})
    tiling = DEFAULT.layout(first, target, knobs)

    @dataclasses.dataclass(frozen=True)
    class Twice(acl.GEMM):
        def _define(self, tensors, layout, name):
            def product(prefix):
                blocks = ProductBlocks.named(prefix)
                lhs, rhs = (
                    lambda _, i, __, k: tensors["a"](i, k),
                    lambda _, __, k, j: tensors["b"](k, j),
                )
                sums = Product(self.extents, lhs, rhs, blocks=blocks).sums("float32", tiling)
                return matrices_as(f"{prefix}dst", self.dst.shape, self.extents, sums, blocks)

            one, other = product("one_"), product("other_")
            return stage(name, self.dst.shape, lambda *i: one(*i) + other(*i))

    def both(sch, op, target, _):
        instruction = instruction_of(op, target, knobs)
        for prefix in ("one_", "other_"):
            core = isa_of(target), instruction, tiling, knobs
            schedule_core(sch, *core, f"{prefix}dst", prefix=prefix)

    module = acl.build(Twice(first.a, first.b), schedule=acl.Schedule("both", both))
    assert (module(np.ones((9, 7), "float32"), np.ones((7, 20), "float32")) == 14).all()
