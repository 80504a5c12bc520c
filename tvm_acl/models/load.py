"""`load_model`."""

import contextlib
import importlib
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tvm_acl.core import parse
from tvm_acl.core.errors import ToolError, ValidationError, brief, require
from tvm_acl.models import MODEL_FORMATS
from tvm_acl.models.rewrite.network import Imported, model_of
from tvm_acl.ops.graph.model import Model


def load_model(
    path: str | Path, shapes: Mapping[str, Any] | None = None, *, fast_math: bool = True
) -> Model:
    """Read a .tflite or .onnx file, for `build` or `tune`.

    shapes: the shapes of inputs, by name, where the file leaves a dimension open.
    fast_math: lets F32 convolutions use Winograd's algorithm.
    """
    require(isinstance(path, str | Path), f"a model's path must be text, not {brief(path)}")
    fast_math = parse.boolean("fast_math", fast_math)
    with _about(Path(path)):
        imported = read_model(Path(path), shapes)
        with _refusals("TVM cannot compile this model"):
            return model_of(imported, fast_math)


def read_model(path: Path, shapes: Mapping[str, Any] | None = None) -> Imported:
    kind = path.suffix[1:].lower()
    require(kind in MODEL_FORMATS, "a model's name must end in .tflite or .onnx")
    shapes = {} if shapes is None else shapes
    require(isinstance(shapes, Mapping), f"shapes must map names to shapes, not be {brief(shapes)}")
    given = {
        name: parse.integers(f"each size of {brief(name)}", x, 1) for name, x in shapes.items()
    }
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ValidationError(f"cannot be read: {error.strerror}") from None
    require(content, "the file is empty")
    require(
        not content.startswith(b"version https://git-lfs"),
        "this is a Git LFS pointer, not the model: run `git lfs pull`",
    )
    try:
        importlib.import_module(kind)
    except ImportError:
        raise ToolError(
            f"reading .{kind} files needs the package {kind}: pip install 'tvm-acl[{kind}]'"
        ) from None
    reader = importlib.import_module(f"{__package__}.readers.{kind}")
    # The ONNX importer prints its operands when it fails.
    with _refusals("TVM cannot import this model"), contextlib.redirect_stdout(io.StringIO()):
        imported: Imported = reader.read(path, content, given)
    return imported


@contextlib.contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ValidationError(f"{path}: {error}") from error.__cause__


@contextlib.contextmanager
def _refusals(summary: str) -> Iterator[None]:
    """TVM meets a model that it cannot handle with exceptions of every type."""
    try:
        yield
    except (ValidationError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:400] or type(error).__name__
        raise ValidationError(f"{summary}: {cause}") from error
