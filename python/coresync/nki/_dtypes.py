"""NKI's data types, and the conversions between them.

On the host, an array of a packed `_x4` type has a structured NumPy dtype whose one field is named after the type.
`np.dtype(nl.float8_e5m2_x4)` gives it, so `words.view(nl.float8_e5m2_x4)` marks an array of words as packed.
"""

from __future__ import annotations

import functools
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import NkiValidationError

Array = NDArray[Any]

_BY_NAME: dict[str, DType] = {}
_BY_HOST: dict[np.dtype[Any], DType] = {}


class DType(str):
    """A data type. It is its own name, as in NKI, and also equals the NumPy type that it stands for."""

    name: str
    numpy: np.dtype[Any]  # of the elements in a kernel: an unsigned word for a packed type
    host: np.dtype[Any]  # of the arrays that go into and come out of a kernel
    lane: np.dtype[Any] | None  # of each of the four values in a packed element
    itemsize: int
    is_integer: bool  # true of `bool_` too, which is stored as a byte
    is_float: bool
    is_packed: bool

    def __new__(cls, name: str, numpy: DTypeLike, lane: DTypeLike | None = None) -> DType:
        self = super().__new__(cls, name)
        self.name = name
        self.numpy = np.dtype(numpy)
        self.lane = None if lane is None else np.dtype(lane)
        self.itemsize = self.numpy.itemsize
        self.is_packed = lane is not None
        self.is_float = "float" in name and not self.is_packed
        self.is_integer = "float" not in name
        self.host = np.dtype([(name, self.numpy)]) if self.is_packed else self.numpy
        _BY_NAME[name] = self
        _BY_HOST.setdefault(self.host, self)
        # NumPy looks names up here, which is also how ml_dtypes makes `np.dtype("bfloat16")` work.
        names: dict[Any, Any] = np.sctypeDict
        names.setdefault(name, self.host)
        return self

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str.__eq__(self, other)
        return _find(other) is self

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies must be the same object, since types are compared by identity.
        return as_dtype, (self.name,)


bool_ = DType("bool", np.bool_)
int8 = DType("int8", np.int8)
int16 = DType("int16", np.int16)
int32 = DType("int32", np.int32)
uint8 = DType("uint8", np.uint8)
uint16 = DType("uint16", np.uint16)
uint32 = DType("uint32", np.uint32)
float16 = DType("float16", np.float16)
float32 = DType("float32", np.float32)
bfloat16 = DType("bfloat16", ml_dtypes.bfloat16)
tfloat32 = DType("tfloat32", np.float32)  # keeps all the bits of a float32
float8_e4m3 = DType("float8_e4m3", ml_dtypes.float8_e4m3)
float8_e4m3fn = DType("float8_e4m3fn", ml_dtypes.float8_e4m3fn)
float8_e5m2 = DType("float8_e5m2", ml_dtypes.float8_e5m2)
float8_e8m0fnu = DType("float8_e8m0fnu", ml_dtypes.float8_e8m0fnu)
float8_e4m3fn_x4 = DType("float8_e4m3fn_x4", np.uint32, ml_dtypes.float8_e4m3fn)
float8_e5m2_x4 = DType("float8_e5m2_x4", np.uint32, ml_dtypes.float8_e5m2)
float4_e2m1fn_x4 = DType("float4_e2m1fn_x4", np.uint16, ml_dtypes.float4_e2m1fn)

_OTHER_SPELLINGS = {"bool_": bool_, "float8e4": float8_e4m3, "float8e5": float8_e5m2}
_NIBBLE_SHIFTS = np.array([0, 4, 8, 12], np.uint16)


def _find(spec: Any) -> DType | None:
    if isinstance(spec, str):
        return _BY_NAME.get(spec) or _OTHER_SPELLINGS.get(spec)
    if type(spec).__module__ == "torch":
        return _BY_NAME.get(str(spec).removeprefix("torch."))
    if not isinstance(spec, (type, np.dtype)):
        return None
    try:
        host = np.dtype(spec)
    except (TypeError, ValueError):
        return None
    # The name finds the packed types of AWS's own `neuron_dtypes`.
    return _BY_HOST.get(host) or _BY_NAME.get(str(host))


def as_dtype(spec: object) -> DType:
    """The type that `spec` means: one of ours, a name, or a type of NumPy, ml_dtypes or PyTorch."""
    if type(spec) is DType:
        return spec
    found = _find(spec)
    if found is None:
        shown = spec.__name__ if isinstance(spec, type) else spec
        raise NkiValidationError(f"{shown} is not an NKI data type; the types are {', '.join(_BY_NAME)}")
    return found


def dtype_of(array: Array) -> DType:
    """The type of a host array. View the array as its `.numpy` to get the elements that a kernel sees."""
    return as_dtype(array.dtype)


def cast(values: Array, dtype: DType) -> Array:
    """Converts as the engines do: by way of float32, and to integers by rounding to even and saturating."""
    target = dtype.numpy
    if values.dtype == target:
        return values
    if dtype.is_packed:
        raise NkiValidationError(f"{values.dtype} cannot be converted to {dtype}; use quantize_mx, or view the bits")
    if dtype is bool_:
        return np.asarray(values != 0)
    with np.errstate(all="ignore"):
        if not dtype.is_integer:
            return values.astype(np.float32, copy=False).astype(target, copy=False)
        # A float64 holds every 32-bit integer, and so both limits, exactly.
        limits = np.iinfo(target)
        rounded = np.rint(values.astype(np.float64)).clip(limits.min, limits.max)
        return np.where(np.isnan(rounded), 0, rounded).astype(target)


@functools.cache
def values_in_a_byte(dtype: DType) -> Array:
    """A table by the byte, which is several times quicker than the conversions of ml_dtypes."""
    lanes = np.arange(256, dtype=np.uint8)[:, None]
    if dtype is float4_e2m1fn_x4:
        lanes = np.hstack([lanes & 0xF, lanes >> 4])
    return lanes.view(dtype.numpy if dtype.lane is None else dtype.lane).astype(np.float32)


def unpack(words: Array, dtype: DType) -> Array:
    """The four values in each packed element, lowest bits first, as float32 along a new last axis."""
    values = values_in_a_byte(dtype).take(np.ascontiguousarray(words).view(np.uint8), axis=0)
    return values.reshape(*words.shape, 4)


def pack(values: Array, dtype: DType) -> Array:
    """The reverse of `unpack`: rounds the values, and packs the last axis, of length four, into one element."""
    with np.errstate(all="ignore"):
        lanes = values.astype(np.float32).astype(dtype.lane, order="C").view(np.uint8)
    if dtype is float4_e2m1fn_x4:
        return np.asarray((lanes << _NIBBLE_SHIFTS).sum(axis=-1, dtype=np.uint16))
    return lanes.view(np.uint32)[..., 0]
