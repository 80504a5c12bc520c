"""Exports: a module on disk. docs/formats.md describes the files."""

import contextlib
import dataclasses
import hashlib
import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from tvm_acl.compiler.code import TVM_VERSION, Code
from tvm_acl.compiler.export.c_library.archive import POOL_FILES, c_library
from tvm_acl.compiler.export.c_library.header import SIGNATURE
from tvm_acl.compiler.export.c_library.names import checked_name
from tvm_acl.compiler.module import Module
from tvm_acl.compiler.recipe import Choice, Recipe
from tvm_acl.core.errors import ValidationError, require, unknown
from tvm_acl.core.files import replacing
from tvm_acl.core.tools import HOST_ARCH, c_compiler
from tvm_acl.ops.graph.model import Model, operator_from
from tvm_acl.runtime.executable import Program
from tvm_acl.schedules.builtin import builtin
from tvm_acl.schedules.schedule import Schedule

FORMAT = 1
_MANIFEST = ".export.json"


def export(module: Module, directory: Path, name: str | None, embed: bool) -> Path:
    name = checked_name(module.op.name if name is None else name)
    _check_destination(directory, name)
    recipe, program = module._recipe, module._program
    suffix, library = program.library
    arrays = io.BytesIO()
    np.savez(arrays, *program.constants.values())
    library_file, arrays_file = f"{name}.tvm{suffix}", f"{name}.constants.npz"
    files = {library_file: library, arrays_file: arrays.getvalue()}
    if recipe.target.opencl:
        require(not embed, "embed is for the C library, which an OpenCL export does not have")
    elif recipe.target.arch == HOST_ARCH and not c_compiler(HOST_ARCH).find():
        warnings.warn(
            "the export has no C library, which needs a C compiler: install gcc", stacklevel=3
        )
    else:
        files |= c_library(module._code, program, name, embed)
    manifest = {
        "format": FORMAT,
        "tvm": TVM_VERSION,
        "workload": module.op.to_dict(),
        "target": recipe.target.to_dict(),
        "threads": recipe.threads,
        "schedules": [_describe(choice) for choice in recipe.choices],
        "constants": recipe.constants,
        "program": {
            "library": library_file,
            "arrays": arrays_file,
            "constants": list(program.constants),
            "packed_size": program.packed_size,
            "scratch_size": program.scratch_size,
            "threads": program.threads,
        },
        "files": {x: _digest(content) for x, content in files.items() if x not in POOL_FILES},
    }
    manifest["checksum"] = _checksum(manifest)
    _replace_export(directory, name, {name + _MANIFEST: _to_json(manifest), **files})
    return directory


def contents(directory: Path, name: str) -> list[str]:
    """The files of the export `name`, but for the thread pool, which exports share."""
    manifest = name + _MANIFEST
    return [manifest, *_read_manifest(directory / manifest)["files"]]


def load(path: str | Path, name: str | None = None) -> Module:
    """Read an export back. `name` chooses among several in one directory.

    An export holds machine code, which runs in this process: load only those that you trust.
    """
    manifest_path = _find(Path(path), name)
    try:
        manifest = _read_manifest(manifest_path)
        files = _read_files(manifest_path, manifest["files"])
    except OSError as error:
        raise ValidationError(f"{manifest_path}: cannot be read: {error.strerror}") from None
    except ValidationError as error:
        raise ValidationError(f"{manifest_path}: {error}") from None

    stored = manifest["program"]
    with np.load(io.BytesIO(files[stored["arrays"]])) as archive:
        arrays = {key: archive[f"arr_{number}"] for number, key in enumerate(stored["constants"])}
    usable = manifest["tvm"] == TVM_VERSION
    recipe = _recipe(manifest, arrays, rebuilding=not usable)
    constants = {key: arrays[key] for key in recipe.constants}
    if not usable:
        return Module(Code(recipe), constants)
    library = Path(stored["library"]).suffix, files[stored["library"]]
    sizes = stored["packed_size"], stored["scratch_size"], stored["threads"]
    return Module(Code(recipe), constants, Program(library, recipe.graph, arrays, *sizes))


def _check_destination(directory: Path, name: str) -> None:
    require(not directory.is_file(), f"{directory} is a file; an export needs a directory")
    header = directory / f"{name}.h"
    require(
        not header.exists() or (header.is_file() and SIGNATURE.encode() in header.read_bytes()),
        f"{header} is not from an export, and would be lost; choose another name or directory",
    )


def _replace_export(directory: Path, name: str, files: dict[str, bytes]) -> None:
    """All are written before any is renamed into place, and the first is renamed last."""
    try:
        earlier = contents(directory, name)
    except (OSError, ValidationError):
        earlier = []
    with contextlib.ExitStack() as stack:
        for file, content in files.items():
            require(not (directory / file).is_dir(), f"{directory / file} is a directory")
            stack.enter_context(replacing(directory / file)).write_bytes(content)
    for path in directory.iterdir():
        if path.name in earlier and path.name not in files:
            path.unlink()


def _describe(choice: Choice) -> dict[str, Any]:
    """A built-in schedule goes by the name that `build` takes."""
    job, name = choice.job, choice.schedule.name
    if choice.is_builtin:
        name = "default" if choice.schedule is builtin(job.op, job.target) else "acl"
    knobs = json.loads(json.dumps(dataclasses.asdict(choice.knobs), default=repr))
    return {"name": name, "builtin": choice.is_builtin, "knobs": knobs}


def _recipe(manifest: dict[str, Any], arrays: dict[str, np.ndarray], rebuilding: bool) -> Recipe:
    entries = manifest["schedules"]
    if rebuilding and not all(entry["builtin"] for entry in entries):
        warnings.warn(
            f"the export was made with TVM {manifest['tvm']} and a schedule of your own; "
            "it is rebuilt with the default schedule",
            stacklevel=3,
        )
    schedules = [
        entry["name"] if entry["builtin"] else "default" if rebuilding else _absent(entry)
        for entry in entries
    ]
    workload = manifest["workload"]
    op = (
        Model.from_dict(workload, arrays)
        if workload["op"] == Model.name
        else operator_from(workload)
    )
    recipe = Recipe.of(
        op, manifest["target"], manifest["constants"], schedules, None, manifest["threads"]
    )
    choices = tuple(
        choice.remembering(entry["knobs"], "the export") if entry["builtin"] else choice
        for choice, entry in zip(recipe.choices, entries, strict=True)
    )
    return dataclasses.replace(recipe, choices=choices)


def _absent(entry: dict[str, Any]) -> Schedule:
    """Stands for a user's schedule, of which an export keeps only the name and the knobs."""

    def refuse(*_: Any) -> None:
        raise ValidationError(f"this needs the schedule {entry['name']!r}: build the module again")

    knobs = dataclasses.make_dataclass("Knobs", list(entry["knobs"]), frozen=True)(**entry["knobs"])
    return Schedule(entry["name"], refuse, knobs)


def _find(path: Path, name: str | None) -> Path:
    if path.name.endswith(_MANIFEST):
        return path
    require(path.is_dir(), f"{path} is not a directory that `export` wrote")
    found = {x.name.removesuffix(_MANIFEST): x for x in sorted(path.glob(f"*{_MANIFEST}"))}
    if not found:
        deeper = sorted({str(x.parent) for x in path.glob(f"*/**/*{_MANIFEST}")})
        hint = f"; there are exports in {', '.join(deeper[:5])}" if deeper else ""
        raise ValidationError(f"{path} holds no export: NAME{_MANIFEST} is missing{hint}")
    if name is None:
        require(len(found) == 1, f"{path} holds the exports {', '.join(found)}; choose with name=")
        return next(iter(found.values()))
    if name not in found:
        raise unknown(f"export in {path}", name, found)
    return found[name]


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        version, checksum = int(manifest["format"]), manifest.pop("checksum", None)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise ValidationError("the export is damaged: this is not its manifest") from None
    require(
        version <= FORMAT, f"export format {version} needs a newer tvm-acl; this reads {FORMAT}"
    )
    require(checksum == _checksum(manifest), "the export is damaged: the manifest has changed")
    return manifest


def _read_files(manifest: Path, digests: dict[str, str]) -> dict[str, bytes]:
    """The C library may have been moved away, but if it is here it must be whole."""
    files = {}
    for name, digest in digests.items():
        path = manifest.with_name(name)
        if path.suffix in (".h", ".a") and not path.exists():
            continue
        require(path.exists(), f"the export is damaged: {path.name} is missing")
        files[name] = path.read_bytes()
        require(_digest(files[name]) == digest, f"the export is damaged: {path.name} has changed")
    return files


def _to_json(manifest: dict[str, Any]) -> bytes:
    return json.dumps(manifest, indent=1).encode() + b"\n"


def _checksum(manifest: dict[str, Any]) -> str:
    return _digest(json.dumps(manifest, sort_keys=True).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
