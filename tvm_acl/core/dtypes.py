"""ACL's data types."""

import contextlib
from enum import Enum, auto

import numpy as np

from tvm_acl.core.errors import unknown
from tvm_acl.core.parse import Given


class Kind(Enum):
    """What gives a stored value its meaning."""

    INTEGER = auto()
    FLOAT = auto()
    ASYMMETRIC = auto()
    """A scale and a zero point."""
    SYMMETRIC = auto()
    """Scales alone."""
    FIXED_POINT = auto()


class DataType(str, Enum):
    """Each member equals its ACL name in lower case."""

    kind: Kind
    bits: int
    storage: str
    """The type of a stored element, by the name that NumPy and TVM share."""
    numpy: np.dtype

    U8 = "u8", Kind.INTEGER, 8, "uint8"
    S8 = "s8", Kind.INTEGER, 8, "int8"
    U16 = "u16", Kind.INTEGER, 16, "uint16"
    S16 = "s16", Kind.INTEGER, 16, "int16"
    U32 = "u32", Kind.INTEGER, 32, "uint32"
    S32 = "s32", Kind.INTEGER, 32, "int32"
    S64 = "s64", Kind.INTEGER, 64, "int64"
    F16 = "f16", Kind.FLOAT, 16, "float16"
    F32 = "f32", Kind.FLOAT, 32, "float32"
    QASYMM8 = "qasymm8", Kind.ASYMMETRIC, 8, "uint8"
    QASYMM8_SIGNED = "qasymm8_signed", Kind.ASYMMETRIC, 8, "int8"
    QSYMM8 = "qsymm8", Kind.SYMMETRIC, 8, "int8"
    QSYMM8_PER_CHANNEL = "qsymm8_per_channel", Kind.SYMMETRIC, 8, "int8"
    QS8 = "qs8", Kind.FIXED_POINT, 8, "int8"
    QS16 = "qs16", Kind.FIXED_POINT, 16, "int16"

    def __new__(cls, name: str, kind: Kind, bits: int, storage: str) -> "DataType":
        member = str.__new__(cls, name)
        member._value_ = name
        member.kind, member.bits = kind, bits
        member.storage, member.numpy = storage, np.dtype(storage)
        return member

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return repr(self.value)

    @classmethod
    def parse(cls, value: Given) -> "DataType":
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
        """In bytes."""
        return self.bits // 8

    @property
    def is_float(self) -> bool:
        return self.kind is Kind.FLOAT

    @property
    def is_quantized(self) -> bool:
        """Does a scale give its values their meaning?"""
        return self.kind in (Kind.ASYMMETRIC, Kind.SYMMETRIC)

    @property
    def is_fixed_point(self) -> bool:
        return self.kind is Kind.FIXED_POINT

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest values of an integer type."""
        info = np.iinfo(self.storage)
        return int(info.min), int(info.max)


FLOATS = (DataType.F32, DataType.F16)
ASYMMETRIC = (DataType.QASYMM8, DataType.QASYMM8_SIGNED)
SYMMETRIC = (DataType.QSYMM8, DataType.QSYMM8_PER_CHANNEL)
