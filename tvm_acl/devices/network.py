"""RPC servers and trackers over TCP. Unlike TVM's own clients, these never wait for ever."""

import contextlib
import socket
import struct
import time
from collections import Counter
from collections.abc import Iterator

from tvm.rpc import base
from tvm.rpc.base import TrackerCode

from tvm_acl.core.errors import DeviceError, unknown
from tvm_acl.core.parse import Given
from tvm_acl.devices.channel import SILENCE_SECONDS, Channel
from tvm_acl.devices.session import read_block, write_block
from tvm_acl.devices.spec import Address


def keep_watch(stream: socket.socket) -> None:
    """Send at once, and have the kernel notice a peer that vanishes without a word."""
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in {
        socket.TCP_NODELAY: 1,
        socket.TCP_KEEPIDLE: SILENCE_SECONDS // 4,
        socket.TCP_KEEPINTVL: SILENCE_SECONDS // 4,
        socket.TCP_USER_TIMEOUT: SILENCE_SECONDS * 1000,
    }.items():
        stream.setsockopt(socket.IPPROTO_TCP, option, value)


def dial(name: str, host: str, port: int, key: str, timeout: float) -> Channel:
    """The client's side of TVM's handshake."""
    with _greeting(name, host, port, timeout) as stream:
        stream.sendall(struct.pack("<i", base.RPC_MAGIC))
        write_block(stream, f"client:{key}".encode())
        (code,) = struct.unpack("<i", base.recvall(stream, 4))
        if code in (base.RPC_CODE_MISMATCH, base.RPC_CODE_DUPLICATE):
            raise DeviceError(f"{name} refused the login: the server has another key")
        if code != base.RPC_CODE_SUCCESS:
            raise DeviceError(f"{name} is not a TVM RPC server")
        read_block(stream)
    return Channel(stream)


class Tracker:
    """A connection to TVM's tracker."""

    def __init__(self, address: Address, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        magic = struct.pack("<i", base.RPC_TRACKER_MAGIC)
        with _greeting(str(address), address.host, address.port, timeout) as self._stream:
            self._stream.sendall(magic)
            if base.recvall(self._stream, len(magic)) != magic:
                raise DeviceError(f"{address} is not a TVM tracker")

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *exception: object) -> None:
        self._stream.close()

    def ask(self, *message: object, silence: str = "did not answer") -> Given:
        try:
            base.sendjson(self._stream, message)
            return base.recvjson(self._stream)
        except TimeoutError:
            raise DeviceError(f"{self._address} {silence} within {self._timeout:g} s") from None
        except (OSError, ValueError) as error:
            raise DeviceError(f"{self._address} dropped the link: {error}") from None

    def devices(self) -> Counter[str]:
        """How many devices there are under each key, busy or free."""
        _, summary = self.ask(TrackerCode.SUMMARY)
        return Counter(server["key"].partition(":")[2] for server in summary["server_info"])

    def borrow(self) -> tuple[str, Channel]:
        """Wait for a free device. Returns a name that tells it from the others, and its channel."""
        key, deadline = self._address.key, time.monotonic() + self._timeout
        while True:
            devices = self.devices()
            if key not in devices:
                raise DeviceError(f"{self._address} has no device: {unknown('key', key, devices)}")
            request = (TrackerCode.REQUEST, key, "tvm-acl", 1)
            _, (host, port, ticket) = self.ask(*request, silence="had no free device")
            name = f"{self._address} ({host}:{port})"
            try:
                return name, dial(name, host, port, ticket, self._timeout)
            except DeviceError:  # it may have died since it offered itself
                if time.monotonic() > deadline or devices[key] == 1:
                    raise


@contextlib.contextmanager
def _greeting(name: str, host: str, port: int, timeout: float) -> Iterator[socket.socket]:
    """A new connection, which stays open only if the block succeeds."""
    try:
        stream = socket.create_connection((host, port), timeout)
    except (OSError, UnicodeError) as error:
        raise DeviceError(f"{name} cannot be reached: {error}") from None
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(stream)
        try:
            keep_watch(stream)
            yield stream
        except TimeoutError:
            raise DeviceError(
                f"{name} did not answer within {timeout:g} s; it may be busy with another client"
            ) from None
        except OSError:
            raise DeviceError(f"{name} hung up at once; is another service on that port?") from None
        on_failure.pop_all()
