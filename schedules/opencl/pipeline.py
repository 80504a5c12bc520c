"""Schedules that follow ACL: one kernel after another, with a work-item for each step of its
window."""

import importlib
from collections.abc import Callable
from typing import Any

from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.function import Classic
from tvm_acl.ops.matrix_multiply import MatrixMultiply
from tvm_acl.schedules.opencl import matrix_multiply
from tvm_acl.schedules.schedule import Schedule


def _apply(sch: s_tir.Schedule, op: Any, target: Target, knobs: Any) -> None:
    pipeline = op._pipeline(target)
    for view in pipeline.views:
        sch.compute_inline(view)
    for link in pipeline.links:
        _recipe(link.kernel)(sch, link.kernel, target, link.output)


def _layout(op: Any, target: Target, knobs: Any) -> Classic:
    kernels = (link.kernel for link in op._pipeline(target).links)
    product = next(kernel for kernel in kernels if isinstance(kernel, MatrixMultiply))
    return Classic(target, matrix_multiply.tiling_of(product))


def _recipe(kernel: Any) -> Callable[..., None]:
    """`schedule_NAME(sch, kernel, target, block)`, in the file named like the kernel's own."""
    file = type(kernel).__module__.rpartition(".")[2]
    recipe: Callable[..., None] = getattr(
        importlib.import_module(f"{__package__}.{file}"), f"schedule_{kernel.name}"
    )
    return recipe


PIPELINE = Schedule("acl", _apply, layout=_layout)
"""The `acl` schedule of every function on the GEMM core."""
