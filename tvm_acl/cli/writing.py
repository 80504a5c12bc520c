"""The files that a command is told to write."""

import contextlib
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tvm_acl.core import parse
from tvm_acl.core.errors import ValidationError, require
from tvm_acl.core.files import replacing

_PICTURES = (".svg", ".png", ".pdf")


def _is_npz(path: Path) -> bool:
    """`--outputs` takes any name, and other formats are ZIP archives too."""
    if path.suffix.lower() == ".npz":
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return all(name.endswith(".npy") for name in archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


_REPLACES: dict[str, tuple[str, Callable[[Path], bool]]] = {
    "--outputs": ("an .npz file", _is_npz),
    "--plot": ("a picture", lambda path: path.suffix.lower() in _PICTURES),
}
"""The kind of file that an option may replace. A log is added to, and `Log` makes its own check."""


def check_destination(option: str, path: Path | None, *sources: Path | None) -> None:
    """Before any work is done: would writing `path` destroy something that is not a result?"""
    if path is not None and path.exists():
        require(path.is_file(), f"{option}: {path} is not a regular file")
        require(
            not any(source and source.exists() and path.samefile(source) for source in sources),
            f"{option}: {path} is also an input, which would be lost; choose another name",
        )
        if option in _REPLACES and path.stat().st_size:
            kind, is_of_kind = _REPLACES[option]
            require(
                is_of_kind(path.resolve()),
                f"{option}: {path} is not {kind}, and would be lost; choose another name",
            )


def picture_format(plot: Path | None) -> str:
    """As Matplotlib names it."""
    return parse.choice("--plot suffix", plot.suffix, _PICTURES)[1:] if plot else ""


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValidationError(f"{path}: cannot be written: {error.strerror or error}") from None


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A file that becomes `path` once it is whole. A symbolic link is written through."""
    with writing_to(path), replacing(path.resolve()) as draft:
        yield draft
