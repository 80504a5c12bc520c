"""Handles on a definition's stages, which its schedules hold in place of their names."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import tvm
import tvm_ffi
from tvm import s_tir
from typing_extensions import Self


@dataclass(frozen=True)
class Blocks:
    """A subclass has a field for each stage, and the stage is called after its field.

    With a prefix, several definitions of one kind can share a function.
    """

    @classmethod
    def named(cls, prefix: str = "") -> Self:
        """For the definition: every stage that it may make."""
        return cls(**{field.name: prefix + field.name for field in dataclasses.fields(cls)})

    @classmethod
    def within(cls, module: tvm.IRModule, prefix: str = "") -> Self:
        """For a schedule: the stages that the definition did make. The others are empty."""
        made, names = block_names(module), dataclasses.asdict(cls.named(prefix))
        return cls(**{field: name if name in made else "" for field, name in names.items()})


def block_names(module: tvm.IRModule) -> set[str]:
    blocks: list[s_tir.SBlock] = []
    tvm_ffi.structural_walk(module["main"].body, (s_tir.SBlock, blocks.append))
    return {str(block.name_hint) for block in blocks}


def partial_names(name: str) -> Iterator[str]:
    """For the stages through which a reduction goes on its way to the stage `name`."""
    return (f"{name}_{number}" for number in itertools.count())


def partial_blocks(module: tvm.IRModule, name: str) -> list[str]:
    """Those of the `partial_names` that the definition made, in order."""
    return list(itertools.takewhile(block_names(module).__contains__, partial_names(name)))
