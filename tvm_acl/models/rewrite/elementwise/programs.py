"""From regions to layers."""

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import tvm
from tvm import relax

from tvm_acl.core.errors import ValidationError, require
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.models.rewrite.elementwise.formulas import NAMES, SWAPPED, Argument, Formula, Read
from tvm_acl.models.rewrite.elementwise.regions import Region, Regions
from tvm_acl.models.rewrite.flow import Expr, Flow, Shape, rewrite
from tvm_acl.models.rewrite.layer import Layer, Layers, Operand
from tvm_acl.ops.arithmetic.activated import Activated
from tvm_acl.ops.arithmetic.epilogue import Epilogue, Step
from tvm_acl.ops.elementwise.activation import Activation
from tvm_acl.ops.elementwise.add import Add
from tvm_acl.ops.elementwise.chains import as_stored_in
from tvm_acl.ops.elementwise.elementwise import KINDS, Elementwise


class Program(NamedTuple):
    epilogue: Epilogue
    operands: dict[str, Operand]


def with_epilogues(module: tvm.IRModule, layers: Layers) -> tvm.IRModule:
    ending_at: dict[Expr, Region] = {}
    declined: dict[Expr, str] = {}
    for regions in map(Regions, _flows(module)):
        ending_at |= regions.ending_at
        declined |= regions.declined

    def rule(flow: Flow, call: Expr) -> Expr | None:
        try:
            require(call not in declined, declined.get(call, ""))
            region = ending_at.get(call)
            return region and layers.call(_fused(region, layers) or _alone(region), call)
        except ValidationError as reason:
            layers.decline(flow, call, str(reason))
            return None

    return rewrite(module, dict.fromkeys(NAMES, rule))


def _flows(module: tvm.IRModule) -> Iterator[Flow]:
    functions = (x for x in module.functions.values() if isinstance(x, relax.Function))
    for block in (block for function in functions for block in function.body.blocks):
        if isinstance(block, relax.DataflowBlock):
            flow = Flow(module, {}, {})
            for binding in block.bindings:
                if isinstance(binding, relax.VarBinding):
                    flow.bind(binding.var, binding.value)
                else:
                    flow.bindings.append(binding)
            yield flow


def _fused(region: Region, layers: Layers) -> Layer | None:
    """In 8 bits, a table or a sum in integers is faster than an epilogue in F32."""
    dst = _dst(region)
    for source in region.sole_sources if dst.dtype.is_float else ():
        layer, reads = layers.of(source), [x for x in _inputs(region) if x.source.same_as(source)]
        if layer is None or not isinstance(op := layer.op, Activated):
            continue
        if op.dst.dtype is not dst.dtype or op.epilogue.operands:
            continue
        if all(math.prod(read.info.shape) == math.prod(dst.shape) for read in reads):
            with contextlib.suppress(ValidationError):
                reshaped = functools.partial(_reshaped, whole=dst.shape, to=op.dst.shape)
                epilogue, operands = _program(region, reads[0], reshaped)
                return layer.changed(operands, activation=op.epilogue.then(epilogue))
    return None


def _alone(region: Region) -> Layer:
    dst, first = _dst(region), _inputs(region)[0]
    reshaped = functools.partial(_reshaped, whole=dst.shape, to=dst.shape)
    epilogue, operands = _program(region, first, reshaped)
    src = first.info.replace(shape=reshaped(first.info.shape))
    match epilogue.steps:
        case [Step(kind, (str(b),)), *later] if kind in KINDS and b in operands:
            if not any(x in (b, "%0") for step in later for x in step.arguments):
                infos = epilogue.operands
                other = infos.pop(b)
                earlier = {f"%{n + 1}": f"%{n}" for n in range(len(epilogue.steps))}
                rest = Epilogue(epilogue.rewired(earlier)[1:], **infos)
                tensors = {"a": first.operand, "b": operands.pop(b), **operands}
                with contextlib.suppress(ValidationError):
                    if kind == "add":
                        return Layer(Add(src, other, dst, rest), tensors)
                return Layer(Elementwise(src, other, dst, kind, rest), tensors)
    return Layer(Activation(src, dst, epilogue), {"src": first.operand, **operands})


def _program(region: Region, start: Read, reshaped: Callable[[Shape], Shape]) -> Program:
    """The region's steps, from a running value that is `start`."""
    steps: list[tuple[str | float, ...] | Step] = []
    infos: dict[str, TensorInfo] = {}
    operands: dict[str, Operand] = {}
    names: dict[Expr, str] = {}
    given = {(start.source, start.info.replace(shape=reshaped(start.info.shape))): "%0"}

    def name(argument: Argument) -> str | float:
        if not isinstance(argument, Read):
            return argument
        if argument.source in region.calls:
            return names[argument.source]
        info = argument.info.replace(shape=reshaped(argument.info.shape))
        if (argument.source, info) not in given:
            key = given[argument.source, info] = f"operand_{len(infos)}"
            infos[key], operands[key] = info, argument.operand
        return given[argument.source, info]

    for done, (call, formula) in enumerate(reversed(region.calls.items()), 1):
        first, running = name(formula.first), f"%{len(steps)}"
        match [(function, *map(name, arguments)) for function, arguments in formula.steps]:
            case [(str(function), other)] if other == running != first and function in SWAPPED:
                steps.append((SWAPPED[function], first))
            case own:
                steps += own if first == running else [("load", first), *own]
        if done < len(region.calls):
            steps += as_stored_in(formula.dst).steps
        names[call] = f"%{len(steps)}"
    return Program(Epilogue(steps, **infos), operands)


def _reshaped(shape: Shape, whole: Shape, to: Shape) -> Shape:
    """An operand that broadcasts over `whole`, as it broadcasts over those elements in `to`."""
    varies = [size > 1 for size in (*shape[::-1], *[1] * len(whole))]
    sizes = []
    for low, high in _spans(to):
        spans = zip(_spans(whole), varies, strict=False)
        kinds = {x for (first, last), x in spans if max(first, low) < min(last, high)}
        require(len(kinds) < 2, "an operand varies along only a part of one of the layer's axes")
        sizes.append(high // low if True in kinds else 1)
    return tuple(sizes[::-1])


def _spans(shape: Shape) -> Iterator[tuple[int, int]]:
    """From the last axis: its stride, and that of the axis before it."""
    return itertools.pairwise(itertools.accumulate(shape[::-1], operator.mul, initial=1))


def _dst(region: Region) -> TensorInfo:
    return next(iter(region.calls.values())).dst


def _inputs(region: Region) -> list[Read]:
    """In the order that they are read."""
    formulas: Iterator[Formula] = reversed(region.calls.values())
    return [x for formula in formulas for x in formula.reads if x.source not in region.calls]
