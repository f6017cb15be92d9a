"""The stand-in for `neuron_dtypes`: NKI's types as NumPy dtypes, and conversions of host arrays."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from .. import _dtypes
from .._dtypes import Array, as_dtype, pack, unpack
from .._errors import NkiValidationError

bfloat16 = _dtypes.bfloat16.host
float8_e4m3 = _dtypes.float8_e4m3.host
float8_e4m3fn = _dtypes.float8_e4m3fn.host
float8_e5m2 = _dtypes.float8_e5m2.host
float8_e8m0fnu = _dtypes.float8_e8m0fnu.host
float8_e4m3fn_x4 = _dtypes.float8_e4m3fn_x4.host
float8_e5m2_x4 = _dtypes.float8_e5m2_x4.host
float4_e2m1fn_x4 = _dtypes.float4_e2m1fn_x4.host


def _is_packed(host: np.dtype[Any]) -> bool:
    return host.names is not None


def static_cast(array: Any, dtype: Any) -> Array:
    """Converts as NumPy does. Packing to an `_x4` type divides the last axis by four, and unpacking restores it."""
    values: Array = np.asarray(array)
    target: np.dtype[Any] = np.dtype(dtype)
    if _is_packed(values.dtype) and values.dtype != target:
        source = as_dtype(values.dtype)
        values = unpack(values.view(source.numpy), source).reshape(*values.shape[:-1], -1)
    if _is_packed(target) and values.dtype != target:
        if values.ndim == 0 or values.shape[-1] % 4:
            raise NkiValidationError(f"the last axis of {values.shape} must be a multiple of 4 to be packed")
        return pack(values.reshape(*values.shape[:-1], -1, 4), as_dtype(target)).view(target)
    return values.astype(target)


def sizeinbytes(dtype: Any) -> int:
    """The bytes in one element."""
    return int(np.dtype(dtype).itemsize)


def is_float_type(dtype: Any) -> bool:
    """Whether the type holds floating-point numbers, packed or not."""
    return "float" in str(np.dtype(dtype))


def finfo(dtype: Any) -> Any:
    """The limits of a floating-point type; for a packed one, of each of its values."""
    host = np.dtype(dtype)
    return ml_dtypes.finfo(as_dtype(host).lane if _is_packed(host) else host)  # type: ignore[no-untyped-call]
