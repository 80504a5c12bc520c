"""From a device's name to a link with it."""

from tvm_acl.core.target import Target
from tvm_acl.core.tools import HOST_ARCH
from tvm_acl.devices import binaries, network, qemu, ssh
from tvm_acl.devices.channel import Channel, ProcessChannel
from tvm_acl.devices.link import Link, checked_timeout
from tvm_acl.devices.spec import Address, parse_address

__all__ = ["CONNECT_TIMEOUT", "Address", "count_devices", "open_link", "parse_address"]

CONNECT_TIMEOUT = 30.0
"""The seconds that each step of connecting may take by default."""

_CORE_WITH_EVERY_FEATURE = "neoverse-v2"


def open_link(
    spec: str | Address, target: Target | None = None, *, timeout: float = CONNECT_TIMEOUT
) -> Link:
    """Connect to a device.

    Plain `qemu` emulates `target`, or with none, a core that runs every aarch64 module. `local`
    is a server process on this machine, whose crashes spare the caller.
    """
    timeout = checked_timeout(timeout)
    return Link(*open_channel(parse_address(spec), target, timeout), timeout)


def count_devices(spec: str | Address, *, timeout: float = CONNECT_TIMEOUT) -> int:
    """How many devices go by this name: those of a tracker under the key, busy or free; else 1."""
    address = parse_address(spec)
    if address.kind != "tracker":
        return 1
    with network.Tracker(address, checked_timeout(timeout)) as tracker:
        return tracker.devices()[address.key]


def open_channel(address: Address, target: Target | None, timeout: float) -> tuple[str, Channel]:
    """The device's name for messages, and a channel to a server that is ready."""
    name = str(address)
    match address.kind:
        case "local":
            server = binaries.server_folder(HOST_ARCH) / binaries.SERVER
            return name, ProcessChannel([str(server)]).await_server(name, timeout)
        case "qemu":
            core = address.core or target or Target.parse(_CORE_WITH_EVERY_FEATURE)
            name = f"qemu:{core}"
            return name, qemu.start(name, core, timeout)
        case "ssh":
            return name, ssh.start(address, timeout)
        case "rpc":
            return name, network.dial(name, address.host, address.port, address.key, timeout)
        case _:
            with network.Tracker(address, timeout) as tracker:
                return tracker.borrow()
