"""Schedules that follow ACL: one kernel after another, each driven by its window."""

import importlib
from collections.abc import Callable
from typing import Any

from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.matrix_multiply import MatrixMultiply
from tvm_acl.ops.function import Classic
from tvm_acl.ops.matmul.product import Tiling
from tvm_acl.schedules.builtin import folder_of
from tvm_acl.schedules.schedule import Schedule


def pipeline_schedule(tiling_of: Callable[[MatrixMultiply, Target], Tiling]) -> Schedule:
    """The `acl` schedule of a function on the GEMM core, given the layout of its product."""

    def layout(op: Any, target: Target, knobs: Any) -> Classic:
        kernels = (link.kernel for link in op._pipeline(target).links)
        product = next(kernel for kernel in kernels if isinstance(kernel, MatrixMultiply))
        return Classic(target, tiling_of(product, target))

    return Schedule("acl", _apply, layout=layout)


def _apply(sch: s_tir.Schedule, op: Any, target: Target, knobs: Any) -> None:
    """A kernel's recipe is `schedule_NAME`, in the target's file that is named like its own."""
    pipeline = op._pipeline(target)
    for view in pipeline.views:
        sch.compute_inline(view)
    for kernel, _, output in pipeline.links:
        file = type(kernel).__module__.rpartition(".")[2]
        recipes = importlib.import_module(f"{folder_of(target)}.classic.{file}")
        getattr(recipes, f"schedule_{kernel.name}")(sch, kernel, target, output)
