"""One error for all the nodes of a model that cannot be read."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from tvm_acl.core.errors import ValidationError, brief


class Site(NamedTuple):
    """A node, as its file knows it."""

    name: str
    operator: str
    version: str = ""
    """Such as "opset 13"."""

    def __str__(self) -> str:
        operator = self.operator if self.operator.isprintable() else brief(self.operator)
        return f"{brief(self.name, 200)} ({', '.join(filter(None, (operator, self.version)))})"


class Refusals:
    """A converter raises `ValidationError` with what it cannot take, and the reader goes on."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._cause: Exception | None = None

    def __len__(self) -> int:
        return len(self._lines)

    @contextlib.contextmanager
    def at(self, site: Site) -> Iterator[None]:
        """An error ends the block, and is kept for `check`."""
        try:
            yield
        except ValidationError as error:
            self._lines.append(f"{site}: {error}")
        except MemoryError:
            raise
        except Exception as error:
            # A node that breaks its format's rules can fail anywhere in NumPy or TVM.
            self._lines.append(f"{site}: its operands and options do not fit together")
            self._cause = self._cause or error

    def check(self) -> None:
        if self._lines:
            count = "1 node is" if len(self) == 1 else f"{len(self)} nodes are"
            message = "\n  ".join([f"{count} unsupported:", *self._lines])
            raise ValidationError(message) from self._cause
