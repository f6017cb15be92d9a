"""Memory regions, and the functions that make tensors in them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence

import numpy as np

from .._cores import current_core
from .._dtypes import Array, bfloat16, cast, dtype_of, uint8
from .._errors import NkiValidationError
from .._layout import as_shape
from .._memory import MemoryRegion
from .._tensor import ON_CHIP, NkiTensor, new_tensor
from ..isa._copy import memset
from ..isa._copy_rules import HBM, require_tensor
from ..isa._dma import dma_copy
from ..isa._operands import require_extent

__all__ = [
    "MemoryRegion",
    "empty_like",
    "full",
    "hbm",
    "is_hbm",
    "is_on_chip",
    "is_psum",
    "is_sbuf",
    "ndarray",
    "ones",
    "private_hbm",
    "psum",
    "sbuf",
    "shared_constant",
    "shared_hbm",
    "shared_identity_matrix",
    "zeros",
    "zeros_like",
]

sbuf = MemoryRegion.sbuf
psum = MemoryRegion.psum
shared_hbm = MemoryRegion.shared_hbm
hbm = private_hbm = MemoryRegion.private_hbm


def is_hbm(buffer: object) -> bool:
    """Whether a region is HBM, shared or private."""
    return buffer in HBM


def is_on_chip(buffer: object) -> bool:
    """Whether a region is SBUF or PSUM."""
    return buffer in ON_CHIP


def is_psum(buffer: object) -> bool:
    """Whether a region is PSUM."""
    return buffer is psum


def is_sbuf(buffer: object) -> bool:
    """Whether a region is SBUF."""
    return buffer is sbuf


def ndarray(
    shape: Sequence[int], dtype: object, buffer: object = sbuf, name: str | None = "", address: object = None
) -> NkiTensor:
    """A new tensor, which holds a sentinel until it is written. `address` is ignored: no two tensors overlap."""
    return new_tensor(shape, dtype, sbuf if buffer is None else buffer, name or "")


def full(shape: Sequence[int], fill_value: float, dtype: object, buffer: object = sbuf, name: str = "") -> NkiTensor:
    """A new tensor of one value. In shared HBM, each core that calls this writes all of it."""
    tensor = ndarray(shape, dtype, buffer, name)
    fill(tensor, fill_value)
    return tensor


def fill(tensor: NkiTensor, value: float) -> None:
    """`memset` for any region: HBM is filled from one element in SBUF."""
    if tensor._on_chip:
        memset(tensor, value)
    else:
        dma_copy(tensor, full((1, 1), value, tensor.dtype).broadcast(1, tensor.size))


def zeros(shape: Sequence[int], dtype: object, buffer: object = sbuf, name: str = "") -> NkiTensor:
    """A new tensor of zeros."""
    return full(shape, 0, dtype, buffer, name)


def ones(shape: Sequence[int], dtype: object, buffer: object = sbuf, name: str = "") -> NkiTensor:
    """A new tensor of ones."""
    return full(shape, 1, dtype, buffer, name)


def empty_like(x: NkiTensor, dtype: object = None, buffer: object = None, name: str = "") -> NkiTensor:
    """A new tensor with the shape of `x`, and its type and region unless others are given."""
    require_tensor(x, "x")
    return ndarray(x.shape, x.dtype if dtype is None else dtype, x.buffer if buffer is None else buffer, name)


def zeros_like(x: NkiTensor, dtype: object = None, buffer: object = None, name: str = "") -> NkiTensor:
    """As `empty_like`, but of zeros."""
    tensor = empty_like(x, dtype, buffer, name)
    fill(tensor, 0)
    return tensor


def shared_constant(constant: Array | str | os.PathLike[str]) -> NkiTensor:
    """A tensor in shared HBM that holds an array, or a `.npy` file, from before the kernel starts."""
    array = np.load(constant) if isinstance(constant, (str, os.PathLike)) else constant
    if not isinstance(array, np.ndarray):
        raise NkiValidationError(f"a constant must be a NumPy array or a .npy file, not {type(array).__name__}")
    # A .npy file has no name for bfloat16, and calls it two plain bytes.
    dtype = bfloat16 if array.dtype == np.dtype("V2") else dtype_of(array)
    data = np.ascontiguousarray(array).view(dtype.numpy)
    shape = as_shape(data.shape)
    # Named by its contents, so that a constant which only one core uses leaves the other tensors matched.
    name = f"constant {hashlib.blake2b(f'{dtype}{shape}'.encode() + data.tobytes(), digest_size=8).hexdigest()}"
    return NkiTensor._over(current_core().allocate(shape, data, shared_hbm, name, is_constant=True), shape, dtype)


def shared_identity_matrix(n: int, dtype: object = uint8, dst: NkiTensor | None = None) -> NkiTensor:
    """The identity matrix, in `dst` or in a new tile in SBUF."""
    tile = ndarray((n, n), dtype) if dst is None else dst
    require_extent(tile, "dst", (n, n), sbuf)
    dma_copy(tile, shared_constant(cast(np.eye(n, dtype=np.float32), tile.dtype)))
    return tile
