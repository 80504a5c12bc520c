"""Arm Compute Library operators as TVM tensor expressions with hand-written schedules.

The names in `__all__` are the public interface. Each is imported on first use, as TVM takes
seconds to load.
"""

import importlib
from typing import Any

from tvm_acl.core.catalog import OPERATORS as _OPERATORS

__version__ = "0.1.0"

_HOMES = {
    "DeviceError": "core.errors",
    "Status": "core.errors",
    "ToolError": "core.errors",
    "ValidationError": "core.errors",
    "Target": "core.target",
    "TensorInfo": "core.tensor_info",
    "Steps": "core.window",
    "Window": "core.window",
    "reference": "oracle.reference",
    "from_dict": "ops.graph.catalog",
    "Tiling": "ops.matmul.product",
    "Job": "schedules.schedule",
    "Schedule": "schedules.schedule",
    "build": "compiler.build",
    "load": "compiler.export.bundle",
    "Module": "compiler.module",
    "connect": "devices.device",
    "tune": "tuning.search.tune",
    "load_model": "models.load",
    "relax_pass": "models.offload",
    "relax_pipeline": "models.offload",
} | dict(f"ops.{home}".rsplit(".", 1)[::-1] for home in _OPERATORS.values())

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
