"""Small kernels that behave, crash or hang, and the means to run them over a link."""

import functools
import secrets
import tempfile
from pathlib import Path

import numpy as np
import tvm
from tvm import te

from tvm_acl.core.tools import c_compiler

SHAPE = (8, 64)

_MISCHIEF = """
#include <stdint.h>
typedef struct { int32_t type, padding; union { int64_t integer; void *pointer; }; } Any;
#define PACKED(name) int __tvm_ffi_##name(void *self, Any *args, int32_t count, Any *out)
int puts(const char *), fflush(void *), getpid(void), getppid(void);
int runtime_threads(void) __asm__("_ZN3tvm7runtime9threading10NumThreadsEv");

PACKED(segfault) { return *(volatile int *)8; }
PACKED(hang) { for (;;) __asm__ volatile(""); }
PACKED(chatter) { puts("hello"); return fflush(0); }
PACKED(pid) { *out = (Any){1, 0, {getpid()}}; return 0; }
PACKED(parent_pid) { *out = (Any){1, 0, {getppid()}}; return 0; }
PACKED(count_threads) { *out = (Any){1, 0, {runtime_threads()}}; return 0; }
/* (tensor, index): a DLTensor starts with its data pointer. */
PACKED(peek) {
  enum { kDLTensorPtr = 7, kObjectHeaderBytes = 24 };
  char *tensor = (char *)args[0].pointer + (args[0].type == kDLTensorPtr ? 0 : kObjectHeaderBytes);
  *out = (Any){1, 0, {(*(volatile uint8_t **)tensor)[args[1].integer]}};
  return 0;
}
#ifdef __aarch64__
PACKED(sdot) { __asm__ volatile(".inst 0x4e809400" ::: "v0"); return 0; }
#endif
"""


@functools.cache
def library(arch):
    """The bytes of a module whose `main` is y = 2x + 1, on threads, with the mischief beside it."""
    x = te.placeholder(SHAPE, "float32", name="x")
    y = te.compute(SHAPE, lambda i, j: x[i, j] * 2 + 1, name="y")
    schedule = tvm.s_tir.Schedule(te.create_prim_func([x, y]))
    schedule.parallel(schedule.get_loops("y")[0])
    target = tvm.target.Target({"kind": "llvm", "mtriple": f"{arch}-linux-gnu"})
    with tempfile.TemporaryDirectory() as folder:
        tvm.tirx.build(schedule.mod, target).write_to_file(f"{folder}/main.o")
        flags = ["-shared", "-fPIC", "-nostdlib", "-o", "kernels.so", "main.o", "-xc", "-"]
        c_compiler(arch).run(*flags, stdin=_MISCHIEF, cwd=Path(folder))
        return Path(folder, "kernels.so").read_bytes()


def load(link):
    name, content = f"{secrets.token_hex(8)}.so", bytearray(library(link.machine.arch))
    with link.watch():
        link.session.upload(content, name)
        return link.session.load_module(name)


def call(link, name, *arguments, timeout=None):
    module = load(link)
    with link.watch(timeout):
        return module[name](*arguments)


def check_arithmetic(link, seed=0):
    data = np.random.default_rng(seed).random(SHAPE, "float32")
    module = load(link)
    with link.watch():
        x, y = (tvm.runtime.tensor(array, link.session.cpu()) for array in (data, 0 * data))
        module["main"](x, y)
        np.testing.assert_array_equal(y.numpy(), data * 2 + 1)
