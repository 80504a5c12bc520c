"""The formats of models. A format's packages are imported only when a model of it is met."""

import importlib.util
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tvm_acl.core.errors import ToolError, ValidationError, require

if TYPE_CHECKING:
    from tvm_acl.models.rewrite.network import Imported


@dataclass(frozen=True)
class Source:
    """A model, and what the user says about how to read it."""

    path: Path
    shapes: Mapping[str, tuple[int, ...]]
    signature: str | None = None

    @cached_property
    def content(self) -> bytes:
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise ValidationError(f"cannot be read: {error.strerror}") from None
        require(content, "the file is empty")
        require(
            not content.startswith(b"version https://git-lfs"),
            "this is a Git LFS pointer, not the model: run `git lfs pull`",
        )
        return content


@dataclass(frozen=True)
class Format:
    suffix: str
    package: str
    """What its reader needs. The extra that installs it has the same name."""
    read: "Callable[[Source], Imported]"
    has_signatures: bool = False

    def check_installed(self) -> None:
        if importlib.util.find_spec(self.package) is None:
            raise ToolError(
                f"reading {self.suffix} files needs the package {self.package}: "
                f"pip install 'tvm-acl[{self.package}]'"
            )


def _read_tflite(source: Source) -> "Imported":
    from tvm_acl.models.readers import tflite

    return tflite.read(source.path, source.content, source.shapes)


def _read_onnx(source: Source) -> "Imported":
    from tvm_acl.models.readers import onnx

    return onnx.read(source.path, source.content, source.shapes)


FORMATS = (
    Format(".tflite", "tflite", _read_tflite, has_signatures=True),
    Format(".onnx", "onnx", _read_onnx),
)
SUFFIXES = ", ".join(x.suffix for x in FORMATS[:-1]) + f" or {FORMATS[-1].suffix}"
"""For messages."""


def format_of(path: Path) -> Format | None:
    return next((x for x in FORMATS if x.suffix == path.suffix.lower()), None)
