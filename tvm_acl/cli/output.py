"""Results go to stdout, and messages to stderr. No text is read as markup or as terminal codes."""

import json
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

_UNLIMITED_WIDTH = 1000


def console(stderr: bool = False) -> Console:
    """Only a terminal's lines are wrapped."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal:
        made.width = _UNLIMITED_WIDTH
    return made


def printable(value: object) -> str:
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in str(value))


def text(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(value), style)


def show(*lines: RenderableType) -> None:
    for line in lines:
        console().print(text(line) if isinstance(line, str) else line)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A heading that starts with ">" aligns its column to the right."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=any(headings))
    for heading in headings:
        justify: JustifyMethod = "right" if heading.startswith(">") else "left"
        made.add_column(text(heading.removeprefix(">")), justify=justify, overflow="fold")
    for row in rows:
        made.add_row(*map(text, row))
    return made


def show_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=repr))


def warn(message: str) -> None:
    _tell("warning: ", "yellow", message)


def error(message: str) -> None:
    _tell("error: ", "bold red", message)


def size(count: int) -> str:
    """Of bytes."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def _tell(label: str, style: str, message: str) -> None:
    body = "\n".join(map(printable, message.rstrip().split("\n")))
    console(stderr=True).print(Text.assemble((label, style), body), soft_wrap=True)
