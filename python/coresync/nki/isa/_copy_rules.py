"""The checks and conversions that the instructions which move data share."""

from __future__ import annotations

import numbers
from collections.abc import Collection

import numpy as np

from .._dtypes import Array, DType, cast
from .._errors import NkiValidationError
from .._memory import MemoryRegion
from .._tensor import NkiTensor

ONLY_SBUF = (MemoryRegion.sbuf,)
HBM = (MemoryRegion.shared_hbm, MemoryRegion.private_hbm)
DMA_REACH = ONLY_SBUF + HBM


def require_tensor(value: object, role: str, regions: Collection[MemoryRegion] = tuple(MemoryRegion)) -> NkiTensor:
    """`value`, which must be a tensor in one of `regions`."""
    if not isinstance(value, NkiTensor):
        raise NkiValidationError(f"{role} must be a tensor, not {type(value).__name__}")
    value._require_usable()
    if value.buffer not in regions:
        allowed = " or ".join(region.name for region in regions)
        raise NkiValidationError(f"{role} must be in {allowed}, not in {value.buffer.name}")
    return value


def require_same_size(dst: NkiTensor, other: NkiTensor, role: str) -> None:
    if dst.size != other.size:
        raise NkiValidationError(
            f"dst has the shape {dst.shape} and {role} {other.shape}; they must have as many elements"
        )


def require_same_dtype(dst: NkiTensor, other: NkiTensor, role: str, when: str = "") -> None:
    if dst.dtype is not other.dtype:
        raise NkiValidationError(f"dst is {dst.dtype} and {role} is {other.dtype}; they must have one type{when}")


def convert(values: Array, source: DType, target: DType) -> Array:
    """A copy's change of type. It goes through float32, even from one type of integer to another."""
    if source is target:
        return values
    if source.is_packed or target.is_packed:
        # Frameworks have no packed types, so kernels carry the bits in unsigned words.
        if source.numpy == target.numpy and source.is_packed != target.is_packed:
            return values
        raise NkiValidationError(f"{source} cannot be converted to {target}; use quantize_mx, or view the bits")
    return cast(values.astype(np.float32, copy=False), target)


def constant(value: object, dtype: DType, role: str) -> Array:
    """A number of the kernel's source, as a 0-d array of `dtype`."""
    array = None if isinstance(value, NkiTensor) else np.asarray(value)
    if array is None or array.ndim or not isinstance(number := array.item(), numbers.Real):
        raise NkiValidationError(f"{role} must be a number known at compile time, not {value!r}")
    if dtype.is_float:
        return cast(np.array(number, np.float64), dtype)
    if dtype.is_packed and number != 0:
        raise NkiValidationError(f"{role} can only be 0 for {dtype}, not {value}")
    # A negative number stands for its bits in an unsigned type: kernels fill indices with -1.
    bits = 8 * dtype.itemsize
    end = 2 ** (bits - 1) if dtype.numpy.kind == "i" else 2**bits
    if not -(2 ** (bits - 1)) <= float(number) < end or number % 1:
        raise NkiValidationError(f"{role} is {value}, which {dtype} cannot hold")
    return np.array(number, np.int64).astype(dtype.numpy)
