"""Tensors' bytes, and the strided views through which instructions reach them."""

from __future__ import annotations

import math
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._dtypes import Array
from ._errors import OutOfBounds
from ._layout import reach


class MemoryRegion(Enum):
    """Where a tensor lives. Only `shared_hbm` is visible to both cores."""

    sbuf = "sbuf"
    psum = "psum"
    private_hbm = "private_hbm"
    shared_hbm = "shared_hbm"


class Storage:
    """The bytes of one allocation."""

    __slots__ = (
        "__weakref__",
        "blank",
        "bytes",
        "initial",
        "is_borrowed",
        "itemsize",
        "log",
        "name",
        "region",
        "shape",
        "written",
    )

    def __init__(self, data: Array, region: MemoryRegion, name: str) -> None:
        """`data` is contiguous, and has the shape and the element size of the whole tensor."""
        self.bytes: NDArray[np.uint8] = data.reshape(-1).view(np.uint8)
        self.shape: tuple[int, ...] = data.shape
        self.itemsize: int = data.itemsize
        self.region = region
        self.name = name
        #: Where accesses are noted, for shared HBM.
        self.log: list[Access] | None = None
        #: The bytes are still the caller's array, which the first store must leave alone.
        self.is_borrowed = False
        #: The bytes at the start, for an argument or a constant.
        self.initial: NDArray[np.uint8] | None = None
        #: The bits of an element of HBM that nothing has written.
        self.blank: int | None = None
        #: For PSUM, which elements a matmul has written. The matmul keeps this.
        self.written: Array | None = None

    def describe(self) -> str:
        return f"`{self.name}`" if self.name else f"a tensor in {self.region.name}"


class View(NamedTuple):
    """Elements of a storage. The offset and the strides count bytes, and a stride may be zero or negative."""

    storage: Storage
    dtype: np.dtype[Any]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    #: For indirect addressing: bytes from `offset` to each index of the first dimension, in place of its stride.
    starts: NDArray[np.int64] | None = None

    def load(self) -> Array:
        """The elements. The result may share their memory, so it must not be changed."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        array, rows = self._array()
        if self.storage.log is not None:
            self.storage.log.append(Access(self, None))
        return array if rows is None else array[rows]

    def store(self, values: Array) -> None:
        """`values` have the view's dtype, and broadcast to its shape."""
        if 0 in self.shape:
            return
        storage = self.storage
        if storage.is_borrowed:
            storage.bytes, storage.is_borrowed = storage.bytes.copy(), False
        array, rows = self._array()
        if storage.log is not None:
            storage.log.append(Access(self, _compact((array if rows is None else array[rows]).tobytes(), self.dtype)))
        array[... if rows is None else rows] = values

    def span(self) -> tuple[int, int]:
        """The first byte that it reaches, and the one after the last."""
        if self.starts is None:
            low, high = reach(self.shape, self.strides)
        else:
            low, high = reach(self.shape[1:], self.strides[1:])
            low, high = low + int(self.starts.min()), high + int(self.starts.max())
        return self.offset + low, self.offset + high + self.dtype.itemsize

    def _array(self) -> tuple[Array, NDArray[np.int64] | None]:
        """An array over the storage, and for an indirect view the rows of it that are meant."""
        self._require_within_bounds()
        offset, shape, strides, rows = self.offset, self.shape, self.strides, None
        if self.starts is not None:
            first = int(self.starts.min())
            rows = self.starts - first
            step = int(np.gcd.reduce(rows)) or 1
            rows //= step
            offset, shape, strides = offset + first, (int(rows.max()) + 1, *shape[1:]), (step, *strides[1:])
        return np.ndarray(shape, self.dtype, self.storage.bytes, offset, strides), rows

    def _require_within_bounds(self) -> None:
        (start, end), storage = self.span(), self.storage
        if start < 0 or end > storage.bytes.size:
            element = start // storage.itemsize if start < 0 else (end - 1) // storage.itemsize
            raise OutOfBounds(
                f"the access reaches element {element} of {storage.describe()}, "
                f"which has {math.prod(storage.shape)} in the shape {storage.shape}"
            )


class Access(NamedTuple):
    view: View
    #: What a write replaced, in the order of the view's indices; only one element if all were equal. A read has none.
    replaced: bytes | None


def _compact(bits: bytes, dtype: np.dtype[Any]) -> bytes:
    """Most writes replace blank memory. Its elements are all equal, so it equals itself moved by one."""
    return bits[: dtype.itemsize] if bits.startswith(memoryview(bits)[dtype.itemsize :]) else bits
