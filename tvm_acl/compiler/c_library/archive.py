"""The files of the C library."""

import tempfile
from importlib import resources
from pathlib import Path

from tvm_acl.compiler.c_library.header import Interface
from tvm_acl.compiler.c_library.source import source
from tvm_acl.compiler.code import Code
from tvm_acl.compiler.plan import PACKED, Slot
from tvm_acl.core.tools import archiver, c_compiler
from tvm_acl.runtime.executable import Program
from tvm_acl.runtime.host import load_library, pack_constants

POOL_FILES = ("tvm_acl_pool.h", "tvm_acl_pool.c")


def c_library(code: Code, program: Program, name: str, embed: bool) -> dict[str, bytes]:
    """By file name. A module with threads comes with the source of a pool."""
    recipe = code.recipe
    interface = Interface(name, recipe, code.plan, embed)
    if embed:
        data = {PACKED: _packed(code, program)}
    else:
        data = {Slot("constant", key): x.tobytes() for key, x in recipe.own_constants.items()}
    file_names = {slot: f"{number}.bin" for number, slot in enumerate(data)}
    header, archive = f"{name}.h", f"lib{name}.a"
    inputs = {
        header: interface.header().encode(),
        "calls.c": source(interface, file_names).encode(),
        "steps.o": code.steps_object(),
    } | {file_names[slot]: content for slot, content in data.items()}

    with tempfile.TemporaryDirectory() as temporary:
        folder, arch = Path(temporary), recipe.target.arch
        for file, content in inputs.items():
            (folder / file).write_bytes(content)
        c_compiler(arch).run("-O2", "-fPIC", "-fno-stack-protector", "-c", "calls.c", cwd=folder)
        archiver(arch).run("rcsD", archive, "calls.o", "steps.o", cwd=folder)
        files = {header: inputs[header], archive: (folder / archive).read_bytes()}
    if recipe.threads > 1:
        files |= {x: resources.files(__package__).joinpath(x).read_bytes() for x in POOL_FILES}
    return files


def _packed(code: Code, program: Program) -> bytes:
    """What `prepare` would leave on the target. It only moves data, so this machine can run it."""
    module = load_library(code.preparation_for_host())
    constants = {**program.constants, **code.recipe.own_constants}
    arrays = [constants[name] for name in code.plan.constants]
    return pack_constants(module, arrays, code.plan.size("packed")).tobytes()
