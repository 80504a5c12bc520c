"""From a recipe to OpenCL kernels, and the launches that call them."""

from collections.abc import Mapping
from typing import NamedTuple

from tvm import tirx

from tvm_acl.compiler.arena import Lifetime
from tvm_acl.compiler.assemble import _Assembler, _auxiliaries, _Call, _Memory, _shape
from tvm_acl.compiler.lowering.nests import byte_size, varying
from tvm_acl.compiler.lowering.opencl import kernel_nests, launch_sizes, lower_kernel
from tvm_acl.compiler.lowering.opencl_c import print_kernel
from tvm_acl.compiler.lowering.opencl_prelude import with_prelude
from tvm_acl.compiler.plan import Plan, Slot, Step, Temporary
from tvm_acl.compiler.recipe import Choice, Recipe, table_name
from tvm_acl.core.errors import require
from tvm_acl.core.graph import Node
from tvm_acl.runtime.opencl.kernels import Kernels, Launch
from tvm_acl.schedules.opencl.steps import gpu_of


class KernelAssembly(NamedTuple):
    plan: Plan
    functions: dict[str, tirx.PrimFunc]
    kernels: Kernels


def assemble_kernels(recipe: Recipe) -> KernelAssembly:
    assembler = _KernelAssembler(recipe, "acl")
    for node, choice in zip(recipe.graph.nodes, recipe.choices, strict=True):
        assembler.add(node, choice)
    plan, functions = assembler.plan(), assembler.functions
    sizes = {symbol: launch_sizes(function) for symbol, function in functions.items()}
    source = "\n".join(print_kernel(x, functions[x], sizes[x][1]) for x in functions)
    prepare, run = (
        tuple(Launch(x.symbol, *sizes[x.symbol], tuple(map(_key, x.arguments))) for x in steps)
        for steps in (plan.prepare, plan.run)
    )
    buffers: dict[str, int] = {}
    for temporary in plan.temporaries:
        key = _key(Slot(temporary.space, "", temporary.offset))
        buffers[key] = max(temporary.size, buffers.get(key, 0))
    return KernelAssembly(plan, functions, Kernels(with_prelude(source), prepare, run, buffers))


class _KernelAssembler(_Assembler):
    """Unlike a CPU's step, a kernel takes whole buffers, and reads constants where they are."""

    def add(self, node: Node, choice: Choice) -> None:
        function = choice.function
        tables = [table_name(node, table) for table in node.op._tables()]
        names = [*(node.inputs[key] for key in node.op.inputs), *tables, node.output]
        require(len(function.params) == len(names), "a schedule must not change the parameters")
        parameters = dict(zip(function.params, names, strict=True))
        nests = kernel_nests(function)

        homes = {x: self._tensor(name, byte_size(x)) for x, name in parameters.items()}
        infos = {x: self._padded(name, x) for x, name in parameters.items()}
        changing = varying(nests, [x for x, home in homes.items() if home.space != "constant"])
        auxiliaries = _auxiliaries(choice)
        for buffer in (x for nest in nests for x in nest.buffers if x not in homes):
            info = auxiliaries.get(buffer.name)
            info = infos[buffer] = info if info and info.shape == _shape(buffer) else None
            space = "scratch" if buffer in changing else "packed"
            name = self._temporary_name(node, buffer.name, homes.values())
            homes[buffer] = _Memory(space, name, info.total_size if info else byte_size(buffer))

        for nest in (x for x in nests if x.writes):
            step = lower_kernel(nest, infos, gpu_of(self.recipe.target))
            arguments = [homes[buffer] for buffer in nest.buffers]
            at_run = bool(changing.intersection(nest.writes))
            self._call(at_run, node.name, nest.writes[-1].name, step, arguments)

    def plan(self) -> Plan:
        lifetimes: dict[_Memory, Lifetime] = {}
        for time, call in enumerate(self.prepare + self.run):
            for memory in (x for x in call.arguments if x.space in ("packed", "scratch")):
                known = lifetimes.get(memory, Lifetime(memory.size, time, time))
                lifetimes[memory] = known._replace(last=time)
        offsets = _share_buffers(lifetimes)

        def step(call: _Call) -> Step:
            slots = (
                Slot(x.space, "", offsets[x]) if x in offsets else Slot(x.space, x.name)
                for x in call.arguments
            )
            return Step(call.symbol, tuple(slots), 1, call.node)

        recipe = self.recipe
        return Plan(
            constants=(*recipe.constants, *recipe.own_constants),
            inputs=tuple(recipe.inputs),
            outputs=tuple(recipe.graph.outputs),
            prepare=tuple(map(step, self.prepare)),
            run=tuple(map(step, self.run)),
            temporaries=tuple(Temporary(x.name, x.space, at, x.size) for x, at in offsets.items()),
        )


def _share_buffers(lifetimes: Mapping[_Memory, Lifetime]) -> dict[_Memory, int]:
    """Offsets, as if the buffers of each space lay end to end. Scratch tensors that are never
    live together share one."""
    offsets, ends = {}, {"packed": 0, "scratch": 0}
    tenants: dict[int, list[Lifetime]] = {}
    for memory, life in sorted(lifetimes.items(), key=lambda item: -item[1].size):
        free = (
            offset
            for offset, others in tenants.items()
            if all(other.last < life.first or life.last < other.first for other in others)
        )
        end = ends[memory.space]
        offset = offsets[memory] = next(free, end) if memory.space == "scratch" else end
        ends[memory.space] = max(end, offset + life.size)
        if memory.space == "scratch":
            tenants.setdefault(offset, []).append(life)
    return offsets


def _key(slot: Slot) -> str:
    return f"{slot.space}:{slot.offset if slot.space in ('packed', 'scratch') else slot.name}"
