"""TVM's RPC client, on a socket of our choosing.

TVM's client only dials TCP addresses, and offers neither a timeout nor a way to hang up. So it
dials a one-time port on loopback, and once it is connected, its descriptor is made a copy of our
socket. No relay stays between the two: TVM frees remote objects while it holds the interpreter's
lock, and would wait for ever on a relay written in Python.
"""

import contextlib
import os
import secrets
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

from tvm import rpc
from tvm.rpc import base

_MAX_GREETING_BYTES = 1 << 16


def remote_message(error: BaseException) -> str:
    """What the server said, if it is the server that raised `error`."""
    message = str(error).partition("Error caught from RPC call:")[2].strip()
    if "failed to map segment" in message:
        return "cannot load code from its TMPDIR; is that mounted noexec? Then name another folder"
    return message


def read_block(stream: socket.socket, size_format: str = "<i") -> bytes:
    """A size, then that many bytes. For greetings only, which are short."""
    (size,) = struct.unpack(size_format, base.recvall(stream, struct.calcsize(size_format)))
    if not 0 <= size <= _MAX_GREETING_BYTES:
        raise ConnectionError("the answer is not in TVM's RPC protocol")
    return bytes(base.recvall(stream, size))


def write_block(stream: socket.socket, block: bytes, size_format: str = "<i") -> None:
    stream.sendall(struct.pack(size_format, len(block)) + block)


def admit(client: socket.socket, key: str) -> list[str]:
    """The server's side of TVM's handshake. Returns the client's options, such as its timeout."""
    if base.recvall(client, 4) != struct.pack("<i", base.RPC_MAGIC):
        raise ConnectionError("not a TVM RPC client")
    presented, *options = read_block(client).split() or [b""]
    if not secrets.compare_digest(presented, f"client:{key}".encode()):
        client.sendall(struct.pack("<i", base.RPC_CODE_MISMATCH))
        raise ConnectionError("wrong key")
    client.sendall(struct.pack("<i", base.RPC_CODE_SUCCESS))
    write_block(client, b"server:tvm-acl")
    return [option.decode(errors="replace") for option in options]


def start_session(server: socket.socket, timeout: float) -> tuple[rpc.RPCSession, int]:
    """A session with `server`, and the descriptor through which TVM reaches it."""
    key = secrets.token_hex(16)
    server.settimeout(timeout)
    with ThreadPoolExecutor(1) as pool, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(timeout)
        dialling = pool.submit(rpc.connect, "127.0.0.1", listener.getsockname()[1], key)
        with _accept(listener, key) as client:
            descriptor = _descriptor_at(client.getpeername())
            write_block(server, read_block(client, "<Q"), "<Q")
            write_block(client, read_block(server, "<Q"), "<Q")
            session = dialling.result()
    server.setblocking(True)
    os.dup2(server.fileno(), descriptor, inheritable=False)
    return session, descriptor


def _accept(listener: socket.socket, key: str) -> socket.socket:
    """The first caller that knows the key: any local process can find the port."""
    while True:
        client, _ = listener.accept()
        client.settimeout(listener.gettimeout())
        try:
            admit(client, key)
            return client
        except OSError:
            client.close()


def _descriptor_at(address: tuple[str, int]) -> int:
    """This process's descriptor for the TCP socket that has `address` at its near end."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            # Wrapping must not change the descriptor: SOCK_NONBLOCK only says to leave it as it is.
            borrowed = socket.socket(
                type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK, fileno=descriptor
            )
            try:
                if borrowed.getsockname() == address:
                    return descriptor
            finally:
                borrowed.detach()
    raise ConnectionError("TVM's client hung up")
