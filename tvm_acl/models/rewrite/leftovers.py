"""The calls that no layer took, as TVM's loops, and which of them went into each fallback."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import tvm
from tvm import relax

from tvm_acl.core.errors import ValidationError
from tvm_acl.models.rewrite.definitions import legalize
from tvm_acl.models.rewrite.flow import Expr, bindings_of, name_of, operator_of, with_arguments
from tvm_acl.models.rewrite.layer import CALL, Layers
from tvm_acl.ops.graph.model import Leftover


class Fused(NamedTuple):
    module: tvm.IRModule
    parts: Mapping[Expr, tuple[Leftover, ...]]
    """For each variable of "main", the calls that its value was fused from."""


def fuse_leftovers(module: tvm.IRModule, layers: Layers) -> Fused:
    calls = [
        binding
        for binding in bindings_of(module["main"])
        if isinstance(binding.value, relax.Call) and name_of(binding.value) != CALL
    ]
    leftovers = {
        x.var: Leftover(operator_of(x.value), x.var.name, layers.why_not(x)) for x in calls
    }
    try:
        loops = _as_loops(module)
        groups = relax.transform.FuseOps()(loops)
        fused = _merged(groups)
    except MemoryError:
        raise
    except Exception as error:  # TVM fails with exceptions of every type, and names no call.
        guilty = [x for x in calls if not _has_loops(x.value)]
        places = ", ".join(leftovers[x.var].place for x in guilty) or "its fallbacks together"
        raise ValidationError(f"TVM cannot compile {places}") from error
    parts = {
        variable: tuple(leftovers[x] for x in members if x in leftovers)
        for variable, members in _members(loops, groups).items()
    }
    return Fused(fused, parts)


def _as_loops(module: tvm.IRModule) -> tvm.IRModule:
    passes = relax.transform
    return passes.FoldConstant()(passes.AnnotateTIROpPattern()(legalize(module)))


def _merged(groups: tvm.IRModule) -> tvm.IRModule:
    return relax.transform.DeadCodeElimination()(relax.transform.FuseTIR()(groups))


def _has_loops(call: Expr) -> bool:
    """Does TVM lower this call alone?"""
    if name_of(call) == "call_tir":
        return True
    builder = relax.BlockBuilder()
    try:
        with builder.function("main", relax.analysis.free_vars(call)):
            builder.emit_func_output(builder.emit(with_arguments(call, *call.args)))
        _as_loops(builder.get())
    except Exception:
        return False
    return True


def _members(loops: tvm.IRModule, groups: tvm.IRModule) -> dict[Expr, list[Expr]]:
    """For each variable of the second "main", those of the first that it computes.

    Fusion keeps no names, and shares one function between groups that are alike. So a value is
    known by its number, which is the same wherever the same function meets the same operands.
    """
    numbering = _Numbering()
    variables = {
        number: variable for variable, calls in numbering.of_main(loops).items() for number in calls
    }
    return {
        variable: [variables[number] for number in calls if number in variables]
        for variable, calls in numbering.of_main(groups).items()
    }


class _Numbering:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._values: dict[Expr, Hashable] = {}
        self._calls: list[int] = []

    def of_main(self, module: tvm.IRModule) -> dict[Expr, list[int]]:
        """For each variable, the numbers of the calls that its binding makes."""
        calls: dict[Expr, list[int]] = {}
        for binding in bindings_of(module["main"]):
            self._calls = calls[binding.var] = []
            self._values[binding.var] = self._value(module, binding.value)
        return calls

    def _value(self, module: tvm.IRModule, expr: Expr) -> Hashable:
        """A number, a tuple of values, or for a leaf the expression itself."""
        if isinstance(expr, relax.Tuple):
            return tuple(self._value(module, x) for x in expr.fields)
        if isinstance(expr, relax.TupleGetItem):
            whole = self._value(module, expr.tuple_value)
            return (
                whole[expr.index] if isinstance(whole, tuple) else self._number(whole, expr.index)
            )
        if not isinstance(expr, relax.Call):
            return self._values.get(expr, expr)
        operands = [self._value(module, x) for x in expr.args]
        if not isinstance(expr.op, tvm.ir.GlobalVar):
            self._calls.append(self._number(expr.op, *operands))
            return self._calls[-1]
        group = module[expr.op]
        self._values.update(zip(group.params, operands, strict=True))
        for binding in bindings_of(group):
            self._values[binding.var] = self._value(module, binding.value)
        return self._value(module, group.body.body)

    def _number(self, *key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))
