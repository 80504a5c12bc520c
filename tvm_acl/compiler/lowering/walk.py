"""Looking into statements."""

from collections.abc import Mapping
from typing import Any

import tvm
import tvm_ffi
from tvm import tirx

Buffer = Any


def find(root: Any, *types: type) -> list[Any]:
    found: list[Any] = []
    tvm_ffi.structural_walk(root, (types, found.append))
    return found


def statements(stmt: tirx.Stmt) -> list[tirx.Stmt]:
    return list(stmt.seq) if isinstance(stmt, tirx.SeqStmt) else [stmt]


def sequence(stmts: list[tirx.Stmt]) -> tirx.Stmt:
    flat = [inner for stmt in stmts for inner in statements(stmt)]
    return tirx.SeqStmt(flat) if len(flat) > 1 else flat[0] if flat else tirx.Evaluate(0)


def substitute(root: Any, values: Mapping[Any, Any]) -> Any:
    return tvm_ffi.structural_map(root, (tvm.ir.Var, lambda var: values.get(var, var)))


def read(stmt: tirx.Stmt) -> dict[Buffer, None]:
    """An ordered set."""
    return dict.fromkeys(load.source for load in find(stmt, tvm.ir.TensorLoad))


def written(stmt: tirx.Stmt) -> dict[Buffer, None]:
    return dict.fromkeys(store.buffer for store in find(stmt, tirx.BufferStore))


def allocated(stmt: tirx.Stmt) -> dict[Buffer, None]:
    return dict.fromkeys(allocation.buffer for allocation in find(stmt, tirx.AllocBuffer))


def run_passes(function: tirx.PrimFunc, *passes: Any) -> tirx.PrimFunc:
    return tvm.transform.Sequential(list(passes))(tvm.IRModule({"main": function}))["main"]
