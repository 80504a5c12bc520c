"""A recipe's machine code, kept in the on-disk cache."""

import dataclasses
import functools
import hashlib
import json
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi

import tvm_acl
from tvm_acl.compiler.assemble import Assembly, assemble
from tvm_acl.compiler.lowering import llvm
from tvm_acl.compiler.opencl.assemble import KernelAssembly, assemble_kernels
from tvm_acl.compiler.plan import Plan
from tvm_acl.compiler.recipe import Choice, Recipe
from tvm_acl.core import parse
from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.core.tools import HOST_ARCH, c_compiler
from tvm_acl.runtime.opencl import kernels
from tvm_acl.runtime.store import Store

TVM_VERSION = f"{tvm.__version__} (ffi {tvm_ffi.__version__})"

_CODE_FOLDERS = ("core", "ops", "schedules", "compiler")


class Code:
    """Each product is made when it is first asked for, and only if the store lacks it."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @cached_property
    def store(self) -> Store:
        return Store(_key(self.recipe))

    @cached_property
    def plan(self) -> Plan:
        text = self.store.get(
            "plan.json", lambda: json.dumps(self._assembly.plan.to_dict()).encode()
        )
        return Plan.from_dict(json.loads(text))

    def steps_object(self) -> bytes:
        """The scheduled code. Both TVM's module and the C library are made of this."""
        return self.store.get("steps.o", lambda: _emit(self._steps, "steps.o"))

    def library(self) -> tuple[str, bytes]:
        """TVM's module, and the suffix by which TVM knows its format.

        Without a C compiler, this machine's is LLVM IR, which TVM compiles as it loads.
        """
        if self.recipe.target.opencl:
            return kernels.SUFFIX, self.store.get(
                "kernels", lambda: self._opencl.kernels.to_bytes()
            )
        arch = self.recipe.target.arch
        if arch == HOST_ARCH and not c_compiler(arch).find() and not self.store.has("module.so"):
            return ".ll", self.store.get("module.ll", self._llvm_ir)
        return ".so", self.store.get("module.so", self._link)

    def preparation_for_host(self) -> tuple[str, bytes]:
        """Like `library`, but for this machine whatever the target, and with an empty `run`."""
        return ".ll", self.store.get(f"prepare-{HOST_ARCH}.ll", self._portable_preparation)

    def source(self, kind: str | None) -> str:
        target = self.recipe.target
        own = "opencl" if target.opencl else "asm"
        if parse.choice(f"kind of source for {target}", kind or own, (own, "tir")) == "tir":
            return self.store.get("tir", lambda: self._tir().encode()).decode()
        if target.opencl:
            return kernels.Kernels.from_bytes(self.library()[1]).source
        return self.store.get("asm", lambda: self._steps.inspect_source("asm").encode()).decode()

    @cached_property
    def _opencl(self) -> KernelAssembly:
        return assemble_kernels(self.recipe)

    @cached_property
    def _assembly(self) -> Assembly:
        if self.recipe.target.opencl:
            return Assembly(self._opencl.plan, self._opencl.functions)
        return assemble(self.recipe, f"acl_{self.store.key[:12]}")

    @cached_property
    def _steps(self) -> tvm.runtime.Module:
        return llvm.generate(self.recipe.target, self._assembly.functions, {})

    def _tir(self) -> str:
        return str(tvm.IRModule(self._assembly.functions).script())

    def _llvm_ir(self) -> bytes:
        entries = llvm.entry_points(self.plan)
        return _emit(llvm.generate(self.recipe.target, self._assembly.functions, entries), "all.ll")

    def _portable_preparation(self) -> bytes:
        plan = dataclasses.replace(self.plan, run=())
        steps = {step.symbol: self._assembly.functions[step.symbol] for step in plan.prepare}
        here = self.recipe.target.runs_here
        require(
            here or not any("call_llvm" in function.script() for function in steps.values()),
            "this schedule packs constants with the target's own instructions: use embed=False",
        )
        target = self.recipe.target if here else Target.parse(HOST_ARCH)
        return _emit(llvm.generate(target, steps, llvm.entry_points(plan)), "prepare.ll")

    def _link(self) -> bytes:
        target = self.recipe.target
        compiler = c_compiler(target.arch)
        compiler.path()
        entries = llvm.generate(target, {}, llvm.entry_points(self.plan))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "steps.o").write_bytes(self.steps_object())
            entries.write_to_file(str(folder / "entries.o"))
            # With no library named, it asks for no particular version of the board's glibc.
            options = ["-shared", "-nostdlib", "-Wl,-Bsymbolic-functions", "-Wl,-z,noexecstack"]
            compiler.run(*options, "steps.o", "entries.o", "-o", "module.so", cwd=folder)
            return (folder / "module.so").read_bytes()


def _emit(module: tvm.runtime.Module, name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        module.write_to_file(f"{folder}/{name}")
        return Path(folder, name).read_bytes()


def _key(recipe: Recipe) -> str:
    """A digest of everything that changes the code. The values of constants do not."""
    graph = recipe.graph
    facts = [
        _product_digest(),
        TVM_VERSION,
        recipe.target.to_dict(),
        recipe.constants,
        recipe.threads,
        [{name: info.to_dict() for name, info in x.items()} for x in (graph.inputs, graph.outputs)],
        list(graph.weights),
        [
            (node.name, node.op.to_dict(), dict(node.inputs), dict(node.outputs))
            for node in graph.nodes
        ],
        [_describe(choice) for choice in recipe.choices],
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _describe(choice: Choice) -> Any:
    """A user's schedule is known only by what it does."""
    if not choice.is_builtin:
        return choice.function.script()
    return choice.schedule.name, dataclasses.asdict(choice.knobs)


@functools.cache
def _product_digest() -> str:
    digest, package = hashlib.sha256(), Path(tvm_acl.__file__).parent
    for folder in _CODE_FOLDERS:
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
