"""FILE: what a command works on."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tvm_acl.core.errors import ValidationError, brief, unknown

if TYPE_CHECKING:
    from tvm_acl.ops.workload_file import Workload


def read_file(path: Path, only: Sequence[str] | None = None) -> "list[Workload]":
    """The workloads, under distinct names. Commands ask no more of an `op` than `Buildable`."""
    from tvm_acl.ops.workload_file import read_workloads

    by_name: dict[str, Workload] = {}
    for workload in read_workloads(path):
        name, number = workload.name, 1
        while name in by_name:
            number += 1
            name = f"{workload.name}-{number}"
        by_name[name] = dataclasses.replace(workload, name=name)
    for name in only or ():
        if name not in by_name:
            raise ValidationError(f"{path}: {unknown('workload', name, by_name)}")
    return [workload for name, workload in by_name.items() if not only or name in only]


@contextlib.contextmanager
def about(path: Path, workload: "Workload") -> Iterator[None]:
    """Errors within the block name the file and the workload."""
    try:
        yield
    except ValidationError as error:
        raise ValidationError(f"{path}: workload {brief(workload.name)}: {error}") from None
