"""ACL's data types."""

import contextlib
from enum import Enum
from typing import Any

import numpy as np

from tvm_acl.core.errors import unknown


class DataType(str, Enum):
    """Each member equals its ACL name in lower case."""

    storage: str
    """The type of a stored element, by the name that NumPy and TVM share."""
    numpy: np.dtype[Any]

    U8 = "u8", "uint8"
    S8 = "s8", "int8"
    U16 = "u16", "uint16"
    S16 = "s16", "int16"
    U32 = "u32", "uint32"
    S32 = "s32", "int32"
    S64 = "s64", "int64"
    F16 = "f16", "float16"
    F32 = "f32", "float32"
    QASYMM8 = "qasymm8", "uint8"
    QASYMM8_SIGNED = "qasymm8_signed", "int8"
    QSYMM8 = "qsymm8", "int8"
    QSYMM8_PER_CHANNEL = "qsymm8_per_channel", "int8"
    QS8 = "qs8", "int8"
    QS16 = "qs16", "int16"

    def __new__(cls, name: str, storage: str) -> "DataType":
        member = str.__new__(cls, name)
        member._value_ = name
        member.storage, member.numpy = storage, np.dtype(storage)
        return member

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return repr(self.value)

    @classmethod
    def parse(cls, value: Any) -> "DataType":
        """From an ACL name in any case, or a NumPy dtype. A string that is both is ACL's."""
        by_name = {str(member): member for member in cls}
        spelled = value.strip().lower() if isinstance(value, str) else value
        if isinstance(spelled, str) and spelled in by_name:
            return by_name[spelled]
        if isinstance(spelled, str | type | np.dtype):
            with contextlib.suppress(TypeError, ValueError, SyntaxError):
                for member in cls:  # the plain types come first
                    if member.numpy == np.dtype(spelled):
                        return member
        raise unknown("data type", value, by_name)

    @property
    def size(self) -> int:
        return self.numpy.itemsize

    @property
    def is_float(self) -> bool:
        return self.numpy.kind == "f"

    @property
    def is_quantized(self) -> bool:
        """Does a scale give its values their meaning?"""
        return self.name.startswith(("QASYMM", "QSYMM"))

    @property
    def is_fixed_point(self) -> bool:
        return self in (DataType.QS8, DataType.QS16)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest values of an integer type."""
        info = np.iinfo(self.numpy)
        return int(info.min), int(info.max)


FLOATS = (DataType.F32, DataType.F16)
ASYMMETRIC = (DataType.QASYMM8, DataType.QASYMM8_SIGNED)
SYMMETRIC = (DataType.QSYMM8, DataType.QSYMM8_PER_CHANNEL)
