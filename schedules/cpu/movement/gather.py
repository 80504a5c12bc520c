"""The indices are wrapped once. Then each slice is a box to copy: see rearrangement.py."""

from collections.abc import Sequence

from tvm import s_tir, tirx

from tvm_acl.core.target import Target
from tvm_acl.ops.indexing import Expr
from tvm_acl.ops.movement.gather import Gather
from tvm_acl.ops.movement.rearrangement import Box
from tvm_acl.ops.operator import Operator
from tvm_acl.schedules.cpu.movement import loops
from tvm_acl.schedules.cpu.movement.rearrangement import SPACE, Copier, CopyKnobs, default_knobs
from tvm_acl.schedules.schedule import Schedule


def copy_slices(
    sch: s_tir.Schedule, op: Operator, shape: Sequence[int], leading: int, knobs: CopyKnobs
) -> None:
    """For a `dst` whose `leading` axes look up where each slice comes from."""
    copier, inner = Copier(sch, op, knobs), shape[leading:]

    def nest(*place: Expr) -> tirx.Stmt:
        if len(place) < leading:
            return loops.loop(shape[len(place)], lambda index: nest(*place, index))
        return copier.nest(Box.of((*[1] * leading, *inner), (*place, *[0] * len(inner))))

    loops.replace_last_nest(sch, [copier.shared(nest(), shape)])


def _schedule(sch: s_tir.Schedule, op: Gather, _: Target, knobs: CopyKnobs) -> None:
    copy_slices(sch, op, op.shape, op.axis + len(op.indices.shape), knobs)


DEFAULT = Schedule("slices", _schedule, default_knobs, {"run_bytes": SPACE["run_bytes"]})
