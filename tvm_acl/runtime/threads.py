"""Making TVM's thread pool behave.

Each thread that makes a parallel call owns a pool. By default that pool takes half the CPUs of an
x86 machine and pins its workers; and in a forked child, where the workers are gone, it hangs.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import tvm

Result = TypeVar("Result")

_SHARE_ALL_CPUS = -3
_state = threading.local()


def in_parallel(threads: int, call: Callable[[], Result]) -> Result:
    """Make a call that uses the pool, with up to `threads` in it."""
    if getattr(_state, "process", os.getpid()) != os.getpid():
        if getattr(_state, "deputy_process", None) != os.getpid():
            _state.deputy, _state.deputy_process = ThreadPoolExecutor(1), os.getpid()
        result: Result = _state.deputy.submit(in_parallel, threads, call).result()
        return result
    if getattr(_state, "threads", None) != threads:
        cpus = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]
        configure = tvm.get_global_func("runtime.config_threadpool")
        configure(_SHARE_ALL_CPUS, min(threads, len(cpus)), cpus)
        _state.process, _state.threads = os.getpid(), threads
    return call()
