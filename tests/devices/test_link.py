import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tvm

from tests.devices import kernels
from tests.devices.servers import has_ended, wait_until
from tvm_acl.core.errors import DeviceError, ValidationError
from tvm_acl.core.target import Target
from tvm_acl.devices.address import open_link


@pytest.fixture
def link(tmp_path, monkeypatch):
    """However a test ends this link, no process and no file may stay."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with open_link("qemu:cortex-a53") as opened:
        processes = [kernels.call(opened, name) for name in ("pid", "parent_pid")]
        assert list(tmp_path.iterdir())
        yield opened
    assert all(map(has_ended, processes))
    assert not list(tmp_path.iterdir())


def remote_tensor(link):
    with link.watch():
        return tvm.runtime.empty((16,), "uint8", link.session.cpu())


@pytest.mark.parametrize("core", ["aarch64", "cortex-a55", "cortex-a76", "neoverse-v2"])
def test_qemu_becomes_the_target(core):
    with open_link("qemu", Target.parse(core)) as link:
        assert link.machine.target == Target.parse(core)
        assert link.emulated
        kernels.check_arithmetic(link)


def test_qemu_refuses_another_architecture():
    with pytest.raises(ValidationError, match="emulates aarch64"):
        open_link("qemu", Target.parse("x86_64"))


def test_a_local_server_is_real_and_uses_every_core(monkeypatch):
    monkeypatch.delenv("TVM_NUM_THREADS", raising=False)
    with open_link("local") as link, link.watch():
        assert not link.emulated
        assert link.machine.features == Target.parse("host").features
        threads = link.session.get_function("runtime.NumThreads")()
        assert threads == link.machine.cores == len(os.sched_getaffinity(0))


def test_errors_and_chatter_leave_the_link_usable(link):
    with pytest.raises(DeviceError, match="qemu:cortex-a53: Expected 2 arguments"):
        kernels.call(link, "main", 1)
    with pytest.raises(ValidationError, match="ours"), link.watch():
        raise ValidationError("ours")
    kernels.call(link, "chatter")
    kernels.check_arithmetic(link)
    assert link.alive


def test_a_plug_in_can_call_the_runtime(link):
    assert kernels.call(link, "count_threads") == link.machine.cores


@pytest.mark.parametrize(
    ("kernel", "timeout", "message"),
    [
        ("segfault", None, "crashed with SIGSEGV"),
        ("sdot", None, "crashed with SIGILL"),
        ("hang", 0.2, "hung: no answer within 0.2 s"),
    ],
)
def test_faults_are_named_and_remembered(link, kernel, timeout, message):
    with pytest.raises(DeviceError, match=message):
        kernels.call(link, kernel, timeout=timeout)
    assert not link.alive
    with pytest.raises(DeviceError, match=message):
        kernels.check_arithmetic(link)


def test_a_server_killed_between_calls_is_noticed(link):
    os.kill(kernels.call(link, "pid"), signal.SIGKILL)
    wait_until(lambda: not link.alive)
    with pytest.raises(DeviceError, match="crashed with SIGKILL"):
        kernels.check_arithmetic(link)


@pytest.mark.parametrize(("guard_before", "outside"), [(False, 13), (True, -1)])
def test_guarded_bytes_touch_their_guard(link, guard_before, outside):
    tensor = link.guarded_bytes(13, guard_before)
    with link.watch():
        tensor.copyfrom(np.arange(1, 14, dtype="uint8"))
    assert [kernels.call(link, "peek", tensor, index) for index in (0, 12)] == [1, 13]
    with pytest.raises(DeviceError, match="SIGSEGV"):
        kernels.call(link, "peek", tensor, outside)


def test_threads_share_a_link(link):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: kernels.check_arithmetic(link, seed), range(12)))


def start_hanging(pool, link, timeout):
    module, started = kernels.load(link), threading.Event()

    def hang():
        with link.watch(timeout):
            function = module["hang"]
            threading.Timer(0.1, started.set).start()
            function()

    call = pool.submit(hang)
    started.wait()
    return call


def test_closing_ends_a_call_in_another_thread(link):
    with ThreadPoolExecutor(1) as pool:
        call = start_hanging(pool, link, None)
        link.close()
        assert "is closed" in str(call.exception())


def test_freeing_a_tensor_during_a_hang_does_not_stop_the_clock(link):
    tensor = remote_tensor(link)
    with ThreadPoolExecutor(1) as pool:
        call = start_hanging(pool, link, 0.3)
        del tensor
        assert "hung" in str(call.exception())


def test_an_interrupt_ends_a_call_and_the_link(link):
    module = kernels.load(link)
    interrupt = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), link.watch(20):
        interrupt.start()
        module["hang"]()
    signal.signal(signal.SIGINT, before)
    with pytest.raises(DeviceError, match="was interrupted"):
        kernels.check_arithmetic(link)


def test_what_outlives_its_link_does_not_harm_the_next(link):
    leftovers = [remote_tensor(link), link.guarded_bytes(8), kernels.load(link)]
    link.close()
    link.close()
    with open_link("local") as other:
        leftovers.clear()
        kernels.check_arithmetic(other)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_the_link_to_its_parent(link):
    tensor = link.guarded_bytes(8)
    child = os.fork()
    if child == 0:
        refused = False
        try:
            del tensor
            refused = not link.alive
            link.close()
        finally:
            os._exit(0 if refused else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert kernels.call(link, "peek", tensor, 7) == 0


def test_a_forgotten_link_is_closed():
    server = kernels.call(open_link("local"), "parent_pid")
    gc.collect()
    assert has_ended(server)


def test_links_are_limited_only_while_they_are_open():
    links = []
    with pytest.raises(DeviceError, match="32 links"):
        for _ in range(33):
            links.append(open_link("local"))
    links[0].close()
    with open_link("local") as link:
        kernels.check_arithmetic(link)
    for link in links:
        link.close()


def test_python_exits_cleanly_with_a_link_open(tmp_path):
    script = (
        "from tvm_acl.devices.address import open_link\n"
        "link = open_link('qemu')\n"
        "tensor = link.guarded_bytes(8)\n"
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert not list(tmp_path.iterdir())
