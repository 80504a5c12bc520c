"""Turning a parallel loop into a task's share of it.

Every task runs the whole loop nest, with buffers of its own for all that the nest allocates, but
only its share of the parallel loop. So a step needs no thread pool: its caller brings one.
"""

import tvm_ffi
from tvm import tirx

from tvm_acl.compiler.lowering import walk
from tvm_acl.compiler.lowering.edges import WHOLE_EXTENT
from tvm_acl.compiler.lowering.walk import Var
from tvm_acl.core.errors import require


def count_tasks(nest: tirx.Stmt, threads: int) -> int:
    loops = [loop for loop in walk.find(nest, tirx.For) if loop.kind == tirx.ForKind.PARALLEL]
    if threads == 1 or not loops:
        return 1
    loop = loops[0]
    require(
        len(loops) == 1 and isinstance(loop.extent, tirx.IntImm),
        "a loop nest may have one parallel loop, of a constant extent; fuse the loops first",
    )
    outside = tvm_ffi.structural_map(
        nest, (tirx.For, lambda other: tirx.Evaluate(0) if other.kind == loop.kind else other)
    )
    shared = [buffer for buffer in walk.written(outside) if buffer not in walk.allocated(nest)]
    awaited = [buffer for buffer in walk.written(loop) if buffer in walk.read(outside)]
    require(
        not shared and not awaited,
        f"the parallel loop {loop.loop_var.name} would need threads to wait for each other, for "
        f"{', '.join(buffer.name for buffer in shared + awaited)}; make an outer loop parallel",
    )
    return min(threads, int(loop.extent))


def share(body: tirx.Stmt, task: Var, tasks: int) -> tirx.Stmt:
    def narrow(loop: tirx.For) -> tirx.Stmt:
        if loop.kind != tirx.ForKind.PARALLEL:
            return loop
        first, end = loop.min, loop.min + loop.extent
        if tasks > 1:
            each, spare = divmod(int(loop.annotations[WHOLE_EXTENT]), tasks)
            first = tirx.max(first, task * each + tirx.min(task, spare))
            end = tirx.min(end, (task + 1) * each + tirx.min(task + 1, spare))
        return tirx.For(loop.loop_var, first, end - first, tirx.ForKind.SERIAL, loop.body)

    return tvm_ffi.structural_map(body, (tirx.For, narrow))
