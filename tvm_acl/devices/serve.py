"""Offering a device to TVM's tracker."""

import contextlib
import ipaddress
import secrets
import select
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from tvm.rpc.base import TrackerCode

from tvm_acl.core import parse
from tvm_acl.core.errors import DeviceError, brief, require
from tvm_acl.devices.address import CONNECT_TIMEOUT, open_channel
from tvm_acl.devices.channel import Channel
from tvm_acl.devices.link import checked_timeout
from tvm_acl.devices.network import Tracker, keep_watch
from tvm_acl.devices.session import admit
from tvm_acl.devices.spec import Address, parse_address

Reporter = Callable[[str, str], None]
"""Takes an event (offered, lent, returned or withdrawn) and a line about it."""

_POLL_SECONDS = 2
_TICKET_POLLS = 3


def serve(
    device: str,
    tracker: str,
    key: str,
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    timeout: float = CONNECT_TIMEOUT,
    report: Reporter = lambda event, detail: None,
) -> NoReturn:
    """Lend `device` to the clients of `tracker` (HOST:PORT), one at a time, until interrupted.

    Each client gets a fresh server process, so its crashes are its own. A fault before the first
    offer raises; after that, the device is withdrawn until both it and the tracker answer again.
    Clients must be other processes: this one relays their calls.
    """
    source = parse_address(device)
    require(
        source.kind in ("local", "qemu", "ssh"),
        f"only local, qemu and ssh devices can be served, not {source}",
    )
    pool = parse_address(f"tracker://{tracker.removeprefix('tracker://').rstrip('/')}/{key}")
    with _listen(host, parse.integer("port", port, 0, 65535)) as listener:
        _Lender(source, pool, listener, checked_timeout(timeout), report).run()


def _listen(host: str, port: int) -> socket.socket:
    require(host, "host must not be empty; 0.0.0.0 means every interface")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise DeviceError(f"cannot listen on {brief(host)}, port {port}: {error}") from None


@dataclass
class _Lender:
    device: Address
    pool: Address
    listener: socket.socket
    timeout: float
    report: Reporter
    has_offered: bool = False

    def run(self) -> NoReturn:
        while True:
            try:
                self._lend_until_fault()
            except DeviceError as error:
                if not self.has_offered:
                    raise
                self.report("withdrawn", str(error))
                time.sleep(_POLL_SECONDS)

    def _lend_until_fault(self) -> NoReturn:
        with Tracker(self.pool, self.timeout) as tracker:
            while True:
                # The server starts first, so that only a device that works is ever offered.
                name, channel = open_channel(self.device, None, self.timeout)
                with contextlib.closing(channel):
                    client, options = self._await_client(tracker, name, channel)
                    with client:
                        self.report("lent", name)
                        _relay(client, channel.socket, _session_limit(options))
                self.report("returned", name)

    def _await_client(
        self, tracker: Tracker, name: str, channel: Channel
    ) -> tuple[socket.socket, list[str]]:
        while True:
            ticket, unclaimed = self._offer(tracker, name), 0
            # The tracker may hand the ticket to a client that never comes.
            while unclaimed < _TICKET_POLLS:
                ready, _, _ = select.select([self.listener, channel.socket], [], [], _POLL_SECONDS)
                if channel.socket in ready:
                    raise DeviceError(f"{name} {channel.ending()}")
                if ready and (admitted := self._admit(ticket)):
                    return admitted
                unclaimed += ticket not in tracker.ask(TrackerCode.GET_PENDING_MATCHKEYS)

    def _offer(self, tracker: Tracker, name: str) -> str:
        host, port = self.listener.getsockname()[:2]
        # Given no address, the tracker passes on the one that it sees.
        advertised = None if ipaddress.ip_address(host).is_unspecified else host
        key, ticket = self.pool.key, f"{self.pool.key}:{secrets.token_hex(16)}"
        tracker.ask(TrackerCode.UPDATE_INFO, {"key": f"server:{key}", "addr": [advertised, port]})
        tracker.ask(TrackerCode.PUT, key, [port, ticket], advertised)
        self.has_offered = True
        self.report("offered", f"{name} to {self.pool}, listening on {host}:{port}")
        return ticket

    def _admit(self, ticket: str) -> tuple[socket.socket, list[str]] | None:
        client, _ = self.listener.accept()
        try:
            client.settimeout(_POLL_SECONDS)
            keep_watch(client)
            return client, admit(client, ticket)
        except OSError:
            client.close()
            return None


def _session_limit(options: list[str]) -> float | None:
    """The `session_timeout` of TVM's client."""
    for option in options:
        if option.startswith("-timeout="):
            with contextlib.suppress(ValueError):
                return checked_timeout(float(option.removeprefix("-timeout=")))
    return None


def _relay(client: socket.socket, server: socket.socket, limit: float | None) -> None:
    """Copy both ways until the server has said its last, or the time is up."""

    def copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while piece := source.recv(1 << 18):
                sink.sendall(piece)
        # A server that learns of its client's leaving ends, and that ends the other direction.
        _shut(sink, socket.SHUT_WR)

    client.setblocking(True)
    server.setblocking(True)
    calls = threading.Thread(target=copy, args=(client, server), daemon=True)
    answers = threading.Thread(target=copy, args=(server, client), daemon=True)
    try:
        calls.start()
        answers.start()
        answers.join(limit)
    finally:
        _shut(client, socket.SHUT_RDWR)
        _shut(server, socket.SHUT_RDWR)
    calls.join()
    answers.join()


def _shut(stream: socket.socket, how: int) -> None:
    with contextlib.suppress(OSError):
        stream.shutdown(how)
