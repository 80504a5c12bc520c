"""`relax_pass` and `relax_pipeline`: our operators in a module that TVM goes on to build."""

import dataclasses
from pathlib import Path

import numpy as np
import tvm
from tvm import relax, s_tir, tirx
from tvm.relax.backend.cpu_generic import pipeline as stock

from tvm_acl.compiler.code import Code
from tvm_acl.compiler.export.c_library.archive import packed_constants
from tvm_acl.compiler.lowering import llvm
from tvm_acl.compiler.plan import PACKED, SCRATCH, Plan, Slot
from tvm_acl.compiler.recipe import MAX_THREADS, Recipe
from tvm_acl.core import parse
from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.models.rewrite.flow import Expr, Flow, rewrite
from tvm_acl.models.rewrite.layer import CALL, Layers
from tvm_acl.models.rewrite.mapping import map_to_layers
from tvm_acl.schedules.cpu.graph.fallback import schedule_plainly


def relax_pass(
    target: parse.Given = None,
    *,
    threads: int = 1,
    log: str | Path | None = None,
    fast_math: bool = True,
) -> tvm.transform.Pass:
    """A pass that replaces each call that we can run with our compiled code, and leaves the rest.

    target: as for `build`. By default TVM's current target, or else the host.
    fast_math: lets F32 convolutions use Winograd's algorithm.
    """
    chosen = None if target is None else _cpu(target)
    threads = parse.integer("threads", threads, 1, MAX_THREADS)
    fast_math = parse.boolean("fast_math", fast_math)

    def offload(module: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        module, layers = map_to_layers(module, fast_math)
        library = _Library(layers, chosen or _current_target(), threads, log)
        return library.attached_to(rewrite(module, {CALL: library.call}))

    return tvm.transform.module_pass(offload, opt_level=0, name="tvm_acl.Offload")


def relax_pipeline(
    target: parse.Given = None,
    *,
    threads: int = 1,
    log: str | Path | None = None,
    fast_math: bool = True,
) -> tvm.transform.Pass:
    """For `tvm.compile`: `relax_pass`, then TVM's CPU pipeline with a plain vector schedule."""
    offload = relax_pass(target, threads=threads, log=log, fast_math=fast_math)

    def compile_rest(module: tvm.IRModule, _: tvm.transform.PassContext) -> tvm.IRModule:
        chosen = _current_target() if target is None else _cpu(target)
        machine = chosen.to_tvm()
        before = [*stock.library_dispatch_passes(machine), *stock.legalize_passes(machine)]
        after = [*stock.dataflow_lower_passes(machine), *stock.finalize_passes(machine)]
        with machine:
            module = tvm.transform.Sequential([offload, *before])(module)
            return tvm.transform.Sequential(after)(_scheduled(module, chosen, threads))

    return tvm.transform.module_pass(compile_rest, opt_level=0, name="tvm_acl.Pipeline")


class _Library:
    """The layers' code, as one LLVM module with a packed function for each distinct layer."""

    def __init__(
        self, layers: Layers, target: Target, threads: int, log: str | Path | None
    ) -> None:
        self.layers, self.target, self.threads, self.log = layers, target, threads, log
        self.codes: dict[str, Code] = {}

    def call(self, _: Flow, call: Expr) -> Expr:
        """The packed weights are a constant, and the scratch memory a second result to plan."""
        layer = self.layers.of(call)
        assert layer is not None
        constants = layer.constants
        code = Code(
            Recipe.of(layer.op, self.target, constants, "auto", None, self.threads, self.log)
        )
        name = f"tvm_acl_{layer.op.name}_{code.store.key[:12]}"
        code = self.codes.setdefault(name, code)
        packed = relax.const(np.frombuffer(packed_constants(code, constants), np.uint8).copy())
        scratch = relax.TensorType((max(1, code.plan.size("scratch")),), "uint8")
        arguments = relax.Tuple([*(layer.operands[key] for key in layer.variables), packed])
        return relax.TupleGetItem(relax.call_dps_packed(name, arguments, [call.ty, scratch]), 0)

    def attached_to(self, module: tvm.IRModule) -> tvm.IRModule:
        if not self.codes:
            return module
        steps: dict[str, tirx.PrimFunc] = {}
        entries = {}
        for name, code in self.codes.items():
            plan = _ResultsLast(**vars(code.plan))
            steps |= {step.symbol: code._assembly.functions[step.symbol] for step in plan.run}
            entries[name] = llvm.entry_points(plan)["run"]
        others = (module.attrs or {}).get("external_mods", [])
        return module.with_attr(
            "external_mods", [*others, llvm.generate(self.target, steps, entries)]
        )


@dataclasses.dataclass(frozen=True)
class _ResultsLast(Plan):
    """Relax passes a function's results after all of its arguments."""

    @property
    def run_parameters(self) -> tuple[Slot, ...]:
        inputs = (Slot("input", name) for name in self.inputs)
        return (*inputs, PACKED, *(Slot("output", name) for name in self.outputs), SCRATCH)


def _scheduled(module: tvm.IRModule, target: Target, threads: int) -> tvm.IRModule:
    module = module.clone()
    for name, function in module.functions_items():
        if not isinstance(function, tirx.PrimFunc) or "tirx.is_scheduled" in (function.attrs or ()):
            continue
        if isinstance(function.body, s_tir.SBlockRealize) and not _is_reshape(function):
            sch = s_tir.Schedule(function)
            schedule_plainly(sch, target, threads > 1)
            module[name] = sch.mod["main"].with_attr("tirx.is_scheduled", True)
    return module


def _is_reshape(function: tirx.PrimFunc) -> bool:
    """A later pass makes a view of it, if it still knows it."""
    return bool(relax.analysis.has_reshape_pattern(function))


def _current_target() -> Target:
    return _cpu(tvm.target.Target.current(allow_none=True) or "host")


def _cpu(target: parse.Given) -> Target:
    parsed = Target.parse(target)
    require(not parsed.opencl, "the Relax pass is for CPUs; for OpenCL, use load_model and build")
    return parsed
