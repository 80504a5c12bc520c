"""The shapes of a model's inputs: what the file says, and what the user adds."""

from collections.abc import Mapping, Sequence

from tvm_acl.core.errors import brief, require, unknown
from tvm_acl.models.rewrite.flow import Shape

Declared = Sequence[int | str] | None
"""An open dimension is its name, and an open rank is None."""


def settle(declared: Mapping[str, Declared], given: Mapping[str, Shape]) -> dict[str, Shape]:
    for name in given:
        if name not in declared:
            raise unknown("input", name, declared)
    return {name: _settled(name, shape, given.get(name)) for name, shape in declared.items()}


def _settled(name: str, declared: Declared, given: Shape | None) -> Shape:
    sizes = ["..."] if declared is None else declared
    spelled = f"[{', '.join(map(str, sizes))}]"
    if given is None:
        example = tuple(size if isinstance(size, int) else 1 for size in sizes)
        require(
            all(isinstance(size, int) for size in sizes),
            f"input {brief(name)} has an open dimension: its shape is {spelled}. Give it, as in "
            f"--shape {name}={','.join(map(str, example))} or shapes={ {name: example} }",
        )
        return tuple(map(int, sizes))
    fits = len(sizes) == len(given) and all(
        isinstance(size, str) or size == chosen for size, chosen in zip(sizes, given, strict=True)
    )
    require(
        fits or declared is None,
        f"input {brief(name)} has shape {spelled}, so it cannot be {list(given)}",
    )
    return given
