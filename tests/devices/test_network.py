import contextlib
import os
import signal
import socket
import struct
import threading

import pytest
from tvm import rpc
from tvm.rpc.base import TrackerCode

from tests.devices import kernels, servers
from tests.devices.servers import LOOPBACK, free_port, has_ended, wait_until
from tvm_acl.core.errors import DeviceError, ValidationError
from tvm_acl.core.target import Target
from tvm_acl.devices import network, probe, session
from tvm_acl.devices.address import count_devices, open_link, parse_address
from tvm_acl.devices.machine import Report
from tvm_acl.devices.serve import serve

FAULTS = [("segfault", None, "crashed with SIGSEGV"), ("hang", 0.2, "hung")]


@pytest.fixture(scope="module")
def stock():
    with servers.stock_server("pi") as address:
        yield f"rpc://{address}/pi"


@pytest.fixture(scope="module")
def farm(tracker, board):
    with servers.served(tracker, "farm", "local", board.spec):
        yield f"tracker://{tracker}/farm"


@contextlib.contextmanager
def impostor(behave):
    """Yields HOST:PORT of something that treats its one client to `behave`."""

    def run():
        with listener.accept()[0] as client, contextlib.suppress(OSError):
            behave(client)
            while client.recv(1024):
                pass

    with socket.create_server((LOOPBACK, 0)) as listener:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        yield f"{LOOPBACK}:{listener.getsockname()[1]}"
        thread.join()


def test_the_stock_server_is_recognised(stock):
    with open_link(stock) as link:
        assert link.machine.target.runs_here
        assert link.machine.features == Target.parse("host").features
        assert not link.emulated
        kernels.check_arithmetic(link)


@pytest.mark.parametrize(("kernel", "timeout", "message"), FAULTS)
def test_the_stock_server_survives_faults(stock, kernel, timeout, message):
    link = open_link(stock)
    server = kernels.call(link, "pid")
    with pytest.raises(DeviceError, match=message):
        kernels.call(link, kernel, timeout=timeout)
    with open_link(stock) as link:
        kernels.check_arithmetic(link)
    assert has_ended(server)


def test_a_wrong_key_is_a_refused_login(stock):
    with pytest.raises(DeviceError, match="refused the login"):
        open_link(stock.removesuffix("/pi"))


def test_a_busy_server_is_given_up(stock):
    with open_link(stock), pytest.raises(DeviceError, match=r"within 0\.2 s; it may be busy"):
        open_link(stock, timeout=0.2)


@pytest.mark.parametrize(("ours_is_ahead", "age"), [(1, "older"), (-1, "newer")])
def test_another_runtime_is_a_version_mismatch(stock, monkeypatch, ours_is_ahead, age):
    major, minor, patch = probe._ffi_version()
    monkeypatch.setattr(probe, "_ffi_version", lambda: (major, minor, patch + ours_is_ahead))
    with pytest.raises(DeviceError, match=f"version mismatch: it needs apache-tvm==.* is {age}"):
        open_link(stock)


def test_the_probe_finds_an_aarch64_server():
    with open_link("qemu:cortex-a76") as link, link.watch():
        description = probe._load_probe(link.name, link.session)["describe"]()
    report = Report.parse(description.decode())
    assert (report.machine, report.emulated) == (link.machine, True)


def test_another_protocol_is_a_version_mismatch():
    def refuse(client):
        session.admit(client, "")
        session.read_block(client, "<Q")
        text = b"Client protocol version mismatch with the server"
        session.write_block(client, struct.pack("<iiiQ", 5, 1, 8, len(text)) + text, "<Q")

    with impostor(refuse) as address, pytest.raises(DeviceError, match="TVM version mismatch"):
        open_link(f"rpc://{address}")


@pytest.mark.parametrize("form", ["rpc://{}", "tracker://{}/farm"])
@pytest.mark.parametrize(
    ("behave", "message"),
    [
        (lambda client: client.sendall(b"HTTP/1.1 400\r\n"), "is not a TVM"),
        (lambda client: client.shutdown(socket.SHUT_WR), "hung up at once"),
        (lambda client: None, r"did not answer within 0\.3 s"),
    ],
)
def test_another_service_is_named(form, behave, message):
    with impostor(behave) as address, pytest.raises(DeviceError, match=message):
        open_link(form.format(address), timeout=0.3)


@pytest.mark.parametrize("form", ["rpc://{}:{}", "tracker://{}:{}/farm"])
def test_a_closed_port_is_named(form):
    with pytest.raises(DeviceError, match="cannot be reached"):
        open_link(form.format(LOOPBACK, free_port()))


def test_a_tracker_lends_a_stock_server(tracker):
    spec = f"tracker://{tracker}/stock"
    with servers.stock_server("stock", tracker):
        wait_until(lambda: count_devices(spec) == 1)
        with pytest.raises(DeviceError, match="SIGSEGV"):
            kernels.call(open_link(spec), "segfault")
        with open_link(spec) as link:
            kernels.check_arithmetic(link)


def test_a_tracker_lends_each_served_device_once(farm):
    with open_link(farm) as first, open_link(farm) as second:
        assert count_devices(farm) == 2
        assert first.name != second.name
        real, emulated = sorted([first, second], key=lambda link: link.emulated)
        assert (real.emulated, emulated.emulated) == (False, True)
        assert emulated.machine.cpu == "cortex-a76"
        kernels.check_arithmetic(first)
        kernels.check_arithmetic(second)
        with pytest.raises(DeviceError, match=r"no free device within 0\.2 s"):
            open_link(farm, timeout=0.2)


@pytest.mark.parametrize(("kernel", "timeout", "message"), FAULTS)
def test_served_devices_survive_faults(farm, kernel, timeout, message):
    for link in [open_link(farm), open_link(farm)]:
        with pytest.raises(DeviceError, match=message):
            kernels.call(link, kernel, timeout=timeout)
    with open_link(farm) as first, open_link(farm) as second:
        kernels.check_arithmetic(first)
        kernels.check_arithmetic(second)


def test_the_stock_client_borrows_a_served_device_for_the_time_it_asks(farm):
    lent = rpc.connect_tracker(LOOPBACK, parse_address(farm).port).request("farm", 1, 1)
    count_threads = lent.get_function("runtime.NumThreads")
    assert count_threads() > 0
    with open_link(farm), open_link(farm), pytest.raises(RuntimeError):
        count_threads()


@pytest.mark.sweep
def test_a_ticket_that_nobody_uses_is_replaced(farm):
    with network.Tracker(parse_address(farm), 30) as tracker:
        tracker.ask(TrackerCode.REQUEST, "farm", "", 1)
    with open_link(farm) as first, open_link(farm) as second:
        assert first.name != second.name


def test_an_unknown_key_suggests_the_near_one(farm):
    assert count_devices(farm + "s") == 0
    with pytest.raises(DeviceError, match="did you mean 'farm'"):
        open_link(farm + "s")


@pytest.mark.sweep
def test_a_killed_lender_drops_its_link_and_leaves_nothing(tracker):
    spec = f"tracker://{tracker}/doomed"
    with servers.served(tracker, "doomed", "qemu:cortex-a55") as (lender,):
        link = open_link(spec)
        assert (link.machine.cpu, link.emulated) == ("cortex-a55", True)
        server = kernels.call(link, "parent_pid")
        lender.process.kill()
        lender.process.wait()
        with pytest.raises(DeviceError, match="dropped the link"):
            kernels.check_arithmetic(link)
    wait_until(lambda: has_ended(server) and count_devices(spec) == 0)


@pytest.mark.sweep
def test_a_lender_outlasts_its_tracker_and_stops_when_told():
    with contextlib.ExitStack() as lending:
        with servers.stock_tracker() as tracker:
            (lender,) = lending.enter_context(servers.served(tracker, "farm", "local"))
        lender.await_event("withdrawn")
        with servers.stock_tracker(port=int(tracker.split(":")[1])):
            lender.await_event("offered")
            link = open_link(f"tracker://{tracker}/farm")
            server = kernels.call(link, "parent_pid")
            os.kill(lender.process.pid, signal.SIGTERM)
            assert lender.process.wait(10) == 0
            assert has_ended(server)


def test_serve_refuses_what_cannot_work():
    nobody = f"{LOOPBACK}:{free_port()}"
    with pytest.raises(ValidationError, match="only local, qemu and ssh"):
        serve(f"rpc://{nobody}", nobody, "farm")
    with pytest.raises(ValidationError, match="host:port/key"):
        serve("local", LOOPBACK, "farm")
    with pytest.raises(DeviceError, match="cannot be reached"):
        serve("local", nobody, "farm")
