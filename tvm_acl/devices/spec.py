"""The grammar of device names."""

import ipaddress
import re
from dataclasses import dataclass

from tvm_acl.core import parse
from tvm_acl.core.errors import ValidationError, brief, require
from tvm_acl.core.target import Target

_FORMS = {
    "local": "local",
    "qemu": "qemu or qemu:CORE",
    "ssh": "ssh://[user@]host[:port]",
    "rpc": "rpc://host:port[/key]",
    "tracker": "tracker://host:port/key",
}
_HOST = r"(?:(?P<host>\w[\w.+-]*)|\[(?P<ipv6>[^]]+)\])"
_PORT = r":(?P<port>[0-9]{1,9})"
_KEY = r"/(?P<key>[^\s:/]{1,200})"
_PATTERNS = {
    "local": "",
    "qemu": r"(?::(?P<core>.+))?",
    "ssh": rf"://(?:(?P<user>\w[\w.@+-]*)@)?{_HOST}(?:{_PORT})?/?",
    "rpc": rf"://{_HOST}{_PORT}(?:{_KEY})?/?",
    "tracker": rf"://{_HOST}{_PORT}{_KEY}/?",
}


@dataclass(frozen=True)
class Address:
    kind: str
    """local, qemu, ssh, rpc or tracker."""
    core: Target | None = None
    user: str = ""
    host: str = ""
    port: int = 0
    """0 leaves it to ssh's configuration."""
    key: str = ""

    def __str__(self) -> str:
        if not self.host:
            return f"{self.kind}:{self.core}" if self.core else self.kind
        user = f"{self.user}@" if self.user else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = f":{self.port}" if self.port else ""
        return f"{self.kind}://{user}{host}{port}" + (f"/{self.key}" if self.key else "")


def parse_address(spec: object) -> Address:
    """Check a device's name without connecting to it."""
    if isinstance(spec, Address):
        return spec
    if not isinstance(spec, str):
        raise ValidationError(f"a device is a name such as 'qemu', not {brief(spec)}")
    scheme, colon, rest = spec.strip().partition(":")
    require("@" not in scheme, f"unknown device {brief(spec)}; did you mean 'ssh://{scheme[:60]}'?")
    kind = parse.choice("device", scheme, _FORMS)
    match = re.fullmatch(_PATTERNS[kind], colon + rest)
    if match is None:
        raise ValidationError(f"device {brief(spec)} must have the form {_FORMS[kind]}")
    parts = {name: value for name, value in match.groupdict().items() if value}
    core = Target.parse(parts["core"]) if "core" in parts else None
    require(core is None or core.arch == "aarch64", f"qemu emulates aarch64 cores, not {core}")
    host = _ipv6(parts["ipv6"]) if "ipv6" in parts else parts.get("host", "")
    port = parse.integer("a device's port", int(parts["port"]), 1, 65535) if "port" in parts else 0
    return Address(kind, core, parts.get("user", ""), host, port, parts.get("key", ""))


def _ipv6(text: str) -> str:
    require(re.fullmatch(r"[\w:.%-]+", text), f"{brief(text)} is not an IPv6 address")
    try:
        return str(ipaddress.IPv6Address(text))
    except ValueError:
        raise ValidationError(f"{brief(text)} is not an IPv6 address") from None
