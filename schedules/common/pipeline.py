"""Schedules that follow ACL: one kernel after another, each driven by its window."""

from collections.abc import Callable, Mapping

from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.matrix_multiply import MatrixMultiply
from tvm_acl.ops.function import Classic, Function
from tvm_acl.ops.matmul.layout import Tiling
from tvm_acl.schedules.schedule import NoKnobs, Schedule, entry_for

Recipes = Mapping[type, Callable[..., None]]
"""For each kind of kernel, `recipe(sch, kernel, target, block)`, where `block` is its output."""


def pipeline_schedule(
    recipes: Recipes, tiling_of: Callable[[MatrixMultiply, Target], Tiling]
) -> Schedule:
    """The `acl` schedule of a function on the GEMM core, given the layout of its product."""

    def layout(op: Function, target: Target, _: NoKnobs) -> Classic:
        kernels = (link.kernel for link in op.pipeline(target).links)
        product = next(kernel for kernel in kernels if isinstance(kernel, MatrixMultiply))
        return Classic(target, tiling_of(product, target))

    def apply(sch: s_tir.Schedule, op: Function, target: Target, _: NoKnobs) -> None:
        pipeline = op.pipeline(target)
        for view in pipeline.views:
            sch.compute_inline(view)
        for kernel, _inputs, output in pipeline.links:
            recipe = entry_for(kernel, recipes)
            assert recipe is not None
            recipe(sch, kernel, target, output)

    return Schedule("acl", apply, layout=layout)
