"""A GEMM schedule of your own, with knobs. It also serves the command line:

tvm-acl run examples/resnet50_gemm.json --schedule examples/own_schedule.py:TILED --knob rows=6
"""

from dataclasses import dataclass

import numpy as np

import tvm_acl as acl
from tvm_acl.schedules.steps import pack, register_tile, share_outer, vectorize_tile

LANES = 4


@dataclass(frozen=True)
class Knobs:
    rows: int = 4
    columns: int = 16
    unroll: int = 2


def tiled(sch, op, target, knobs):
    """Copy a panel of B's columns, then sweep it with tiles of sums that stay in registers."""
    sch.reverse_compute_inline("dst")  # it only gives "result" the shape of dst
    batch, i, j = sch.get_loops("result")
    tile, row = sch.split(i, [None, knobs.rows])
    panel, column = sch.split(j, [None, knobs.columns])
    sch.reorder(batch, panel, tile, row, column)
    share_outer(sch, [batch, panel])

    copy = sch.cache_read("product", 1, "global")
    register_tile(sch, "product", tile, LANES, knobs.unroll)
    vectorize_tile(sch, pack(sch, copy, panel)[-1:], LANES)
    vectorize_tile(sch, [row, column], LANES)


TILED = acl.Schedule("tiled", tiled, Knobs(), space={"rows": [4, 6, 8], "columns": [16, 12, 8]})


def main():
    gemm = acl.GEMM(acl.TensorInfo((50, 63), "f32"), acl.TensorInfo((63, 70), "f32"))
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(t.shape, np.float32) for t in gemm.inputs.values())
    module = acl.build(gemm, schedule=TILED, knobs={"rows": 6, "columns": 8}, threads=2)
    np.testing.assert_allclose(module(a, b), acl.reference(gemm, a, b), atol=1e-4)
    print("correct with", module.knobs)


if __name__ == "__main__":
    main()
