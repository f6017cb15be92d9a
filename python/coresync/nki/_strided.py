"""The views of a tensor that only rearrange its shape and strides."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from ._dtypes import DType, as_dtype
from ._errors import NkiValidationError, OutOfBounds
from ._layout import Pattern, Shape, as_shape, integer, integers, reach, rearrangement, reshaped_strides, span
from ._memory import MemoryRegion, Storage
from ._runtime_index import RuntimeIndex

Self = TypeVar("Self", bound="StridedTensor")


class StridedTensor:
    """Element `i` of the view is element `offset + sum(i * strides)` of the storage."""

    __slots__ = ("_fault", "_index", "_on_chip", "_storage", "buffer", "dtype", "name", "offset", "shape", "strides")

    shape: Shape
    strides: Shape
    offset: int
    dtype: DType
    buffer: MemoryRegion
    name: str
    _storage: Storage
    _on_chip: bool
    _index: RuntimeIndex | None
    #: Why the view cannot be accessed. It is raised only then, since kernels make views that they never use.
    _fault: NkiValidationError | None

    def _derive(self: Self, shape: Shape, strides: Shape, offset: int) -> Self:
        """Another view of the same storage. It keeps at least two dimensions on chip, and one in HBM."""
        if len(shape) <= self._on_chip:
            shape, strides = (*shape, 1), (*strides, 1)
        view = object.__new__(type(self))
        view.shape = shape
        view.strides = strides
        view.offset = offset
        view.dtype = self.dtype
        view.buffer = self.buffer
        view.name = self.name
        view._storage = self._storage
        view._on_chip = self._on_chip
        view._index = self._index
        view._fault = self._fault
        return view

    def _splice(self: Self, start: int, stop: int, shape: Shape, strides: Shape, shift: int = 0) -> Self:
        """The view with dimensions `start:stop` replaced."""
        return self._derive(
            self.shape[:start] + shape + self.shape[stop:],
            self.strides[:start] + strides + self.strides[stop:],
            self.offset + shift,
        )

    def _require_usable(self) -> None:
        if self._fault:
            raise type(self._fault)(*self._fault.args)

    def _dim(self, dim: int, extra: int = 0) -> int:
        count = len(self.shape) + extra
        if not -count <= integer(dim, "a dimension") < count:
            raise NkiValidationError(f"a tensor of shape {self.shape} has no dimension {dim}")
        return int(dim) % count

    def _keep_indexed_rows(self, dim: int, verb: str) -> None:
        if dim == 0 and self._index is not None and self._index.per_row:
            raise NkiValidationError(f"cannot {verb} dimension 0 of this view, whose rows are chosen at run time")

    def _keep_partitions(self, dim: int, verb: str) -> None:
        self._keep_indexed_rows(dim, verb)
        if dim == 0 and self._on_chip:
            raise NkiValidationError(
                f"cannot {verb} dimension 0 of a {self.shape} tile in {self.buffer.name}: it is the partition dimension"
            )

    def _partition_bytes(self) -> int:
        return self._storage.bytes.size // self._storage.shape[0]

    def _in_storage_terms(self, strides: Shape, offset: int, itemsize: int) -> tuple[Shape, int]:
        """Older kernels write a pattern on a range of a tile's columns as if that were a tile of its own."""
        own, whole = math.prod(self.shape[1:]) * self.dtype.itemsize, self._partition_bytes()
        if own >= whole or strides[0] * itemsize != own or whole % itemsize or not self.is_contiguous():
            return strides, offset
        partition, column = divmod(offset, strides[0])
        return (whole // itemsize, *strides[1:]), partition * whole // itemsize + column

    def _check_partitions(self) -> None:
        """An access pattern on chip steps through the partitions one by one, and stays inside each."""
        itemsize, width = self.dtype.itemsize, self._partition_bytes()
        if self.shape[0] > 1 and self.strides[0] * itemsize != width:
            raise NkiValidationError(
                f"the first stride of a pattern in {self.buffer.name} must be the {width // itemsize} elements "
                f"of a partition, not {self.strides[0]}"
            )
        low, high = reach(self.shape[1:], self.strides[1:])
        column = self.offset * itemsize % width // itemsize
        if column + low < 0 or (column + high + 1) * itemsize > width:
            self._fault = self._fault or OutOfBounds(
                f"the pattern reaches element {column + (low if column + low < 0 else high)} of a partition of "
                f"{self._storage.describe()}, which has {width // itemsize} in each"
            )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_contiguous(self) -> bool:
        """Whether the view is dense and row-major; on chip, within each partition."""
        expected = 1
        for dim in range(len(self.shape) - 1, self._on_chip - 1, -1):
            if self.shape[dim] > 1 and self.strides[dim] != expected:
                return False
            expected *= self.shape[dim]
        return True

    def is_indirect(self) -> bool:
        """Whether the view's address depends on a run-time index."""
        return self._index is not None

    def get_pattern(self) -> list[list[int]]:
        """The `[stride, count]` pairs that `ap` takes."""
        return [[stride, size] for stride, size in zip(self.strides, self.shape, strict=True)]

    def slice(self: Self, dim: int, start: int, end: int, step: int = 1) -> Self:
        """`start:end:step` of one dimension."""
        dim = self._dim(dim)
        self._keep_indexed_rows(dim, "slice")
        start, end, step = integers((start, end, step), "the bounds of a slice")
        length, fault = span(start, end, step, self.shape[dim], dim)
        view = self._splice(dim, dim + 1, (length,), (self.strides[dim] * step,), start * self.strides[dim])
        view._fault = self._fault or fault
        return view

    def permute(self: Self, dims: Sequence[int]) -> Self:
        """The dimensions in the order `dims`."""
        order = integers(dims, "the dimensions")
        if sorted(order) != list(range(len(self.shape))):
            raise NkiValidationError(f"{order} is not a permutation of the dimensions of {self.shape}")
        if order[0] != 0:
            self._keep_partitions(0, "move")
        return self._derive(tuple(self.shape[d] for d in order), tuple(self.strides[d] for d in order), self.offset)

    def broadcast(self: Self, dim: int, size: int) -> Self:
        """A dimension of size 1, repeated `size` times."""
        dim = self._dim(dim)
        self._keep_partitions(dim, "broadcast")
        if self.shape[dim] != 1:
            raise NkiValidationError(f"cannot broadcast dimension {dim} of {self.shape}: its size is not 1")
        return self._splice(dim, dim + 1, as_shape((size,)), (0,))

    def expand_dim(self: Self, dim: int) -> Self:
        """A new dimension of size 1 at `dim`."""
        dim = self._dim(dim, extra=1)
        self._keep_partitions(dim, "insert before")
        stride = self.shape[dim] * self.strides[dim] if dim < len(self.shape) else 1
        return self._splice(dim, dim, (1,), (stride,))

    def squeeze_dim(self: Self, dim: int) -> Self:
        """Without the dimension `dim`, of size 1."""
        dim = self._dim(dim)
        self._keep_partitions(dim, "remove")
        if self.shape[dim] != 1:
            raise NkiValidationError(f"cannot remove dimension {dim} of {self.shape}: its size is not 1")
        return self._splice(dim, dim + 1, (), ())

    def _reshape_dims(self: Self, start: int, stop: int, shape: Shape) -> Self:
        """The view with dimensions `start:stop` in another shape, of as many elements."""
        if start == 0 and (self._on_chip or (self._index is not None and self._index.per_row)):
            if shape[0] != self.shape[0]:
                self._keep_partitions(0, f"reshape to {shape}, which changes")
            start, shape = 1, shape[1:]
        strides = reshaped_strides(self.shape[start:stop], self.strides[start:stop], shape)
        if strides is None:
            raise NkiValidationError(
                f"cannot reshape a view of shape {self.shape} and strides {self.strides} without a copy: "
                "the dimensions to merge are not contiguous"
            )
        return self._splice(start, stop, shape, strides)

    def reshape(self: Self, shape: Sequence[int]) -> Self:
        """The same elements in another shape, without a copy."""
        return self._reshape_dims(0, len(self.shape), as_shape(shape, self.size))

    def reshape_dim(self: Self, dim: int, shape: Sequence[int]) -> Self:
        """One dimension split into several; one of their sizes may be -1."""
        dim = self._dim(dim)
        return self._reshape_dims(dim, dim + 1, as_shape(shape, self.shape[dim]))

    def flatten_dims(self: Self, start_dim: int, end_dim: int) -> Self:
        """The dimensions from `start_dim` to `end_dim`, both included, merged into one."""
        start, stop = self._dim(start_dim), self._dim(end_dim) + 1
        if start >= stop:
            raise NkiValidationError(f"start_dim {start_dim} is after end_dim {end_dim}")
        return self._reshape_dims(start, stop, (math.prod(self.shape[start:stop]),))

    def rearrange(
        self: Self, src_pattern: Pattern, dst_pattern: Pattern, fixed_sizes: Mapping[str, int] | None = None
    ) -> Self:
        """Splits, permutes and merges dimensions by name, as einops does."""
        split, order, merged = rearrangement(self.shape, src_pattern, dst_pattern, fixed_sizes or {})
        parts = self.reshape(split)
        return (parts.permute(order) if len(order) > 1 else parts).reshape(merged)

    def view(self: Self, dtype: object) -> Self:
        """The same bits as another type; the last dimension grows or shrinks to fit."""
        new_dtype = as_dtype(dtype)
        old, new = self.dtype.itemsize, new_dtype.itemsize
        if old == new:
            view = self._derive(self.shape, self.strides, self.offset)
        else:
            *outer, last = self.shape
            problem = f"cannot view {self.dtype} of shape {self.shape} as {new_dtype}"
            if self._index is not None:
                raise NkiValidationError(f"{problem}: it has a run-time index")
            if last > 1 and self.strides[-1] != 1:
                raise NkiValidationError(f"{problem}: the last dimension is not contiguous")
            if any(count * old % new for count in (last, self.offset, *self.strides[:-1])):
                raise NkiValidationError(f"{problem}: its rows do not start and end at multiples of {new} bytes")
            strides = (*(stride * old // new for stride in self.strides[:-1]), 1)
            view = self._derive((*outer, last * old // new), strides, self.offset * old // new)
        view.dtype = new_dtype
        return view

    reinterpret_cast = view
