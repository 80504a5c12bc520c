"""The lowered loops, stepped through in Python, against the window and the padding."""

import itertools

import pytest
import tvm
from tvm import sym, tirx

import tvm_acl as acl
from tvm_acl.compiler.lowering import walk
from tvm_acl.compiler.lowering.nests import loop_nests
from tvm_acl.schedules.builtin import builtin


def accesses(stmt, values, simplify):
    """Each `(tensor's name, indices)` that is read or written, in order."""

    def known(expr):
        return simplify(walk.substitute(expr, values))

    if isinstance(stmt, tirx.SeqStmt):
        for inner in stmt.seq:
            yield from accesses(inner, values, simplify)
    elif isinstance(stmt, tirx.For):
        for i in range(int(known(stmt.min)), int(known(stmt.min + stmt.extent))):
            yield from accesses(stmt.body, values | {stmt.loop_var: tirx.const(i)}, simplify)
    elif isinstance(stmt, tirx.IfThenElse):
        taken = stmt.then_case if int(known(stmt.condition)) else stmt.else_case
        yield from accesses(taken, values, simplify)
    elif isinstance(stmt, tirx.BufferStore):
        for load in walk.find(known(stmt.value), tvm.ir.TensorLoad):
            yield load.source.name, [int(index) for index in load.indices]
        yield stmt.buffer.name, [int(known(index)) for index in stmt.indices]
    elif hasattr(stmt, "body"):
        yield from accesses(stmt.body, values, simplify)


def trace(op):
    target = acl.Target.parse("cortex-a53")
    schedule = builtin(op, target, acl=True)
    sch = schedule.scheduled(op, target, schedule.knobs_for(acl.Job(op, target)))
    simplify = sym.Analyzer().simplify
    return [x for nest in loop_nests(sch.mod["main"]) for x in accesses(nest.body, {}, simplify)]


def multiply(m, n, k, dtype):
    a, b = acl.TensorInfo((m, k), dtype), acl.TensorInfo((k, n), dtype)
    return acl.MatrixMultiply(acl.Interleave4x4(a).dst, acl.Transpose1xW(b).dst, m=m, n=n)


@pytest.mark.parametrize(
    ("op", "covered"),
    [
        (acl.Interleave4x4(acl.TensorInfo((10, 6), "f32")), "src"),
        (acl.Interleave4x4(acl.TensorInfo((5, 19), "u8")), "src"),
        (acl.Transpose1xW(acl.TensorInfo((3, 10), "f32")), "src"),
        (acl.Transpose1xW(acl.TensorInfo((2, 17), "f16")), "src"),
        (multiply(5, 19, 2, "f32"), "dst"),
        (multiply(6, 18, 2, "u8"), "dst"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_loops_take_the_windows_steps_in_order_and_stay_within_the_padding(op, covered):
    touched, (x, y) = trace(op), op.window[:2]
    steps = [(at[0] // y.step, at[1] // x.step) for name, at in touched if name == covered]
    visited = [step for step, _ in itertools.groupby(steps)]
    assert visited == list(itertools.product(range(y.iterations), range(x.iterations)))

    for tensor, info in (op.inputs | {"dst": op.dst}).items():
        rows, columns = zip(*(at for name, at in touched if name == tensor), strict=True)
        assert min(rows) == min(columns) == 0
        assert info.shape[0] - 1 <= max(rows) < info.shape[0] + info.padding.bottom
        assert info.shape[1] - 1 <= max(columns) < info.shape[1] + info.padding.right
