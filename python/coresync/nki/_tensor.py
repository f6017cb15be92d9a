"""`NkiTensor`: indexing, access patterns, and the way from a tensor to its memory."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ._cores import current_core
from ._dtypes import Array, DType, as_dtype, cast, uint8
from ._errors import NkiValidationError, OutOfBounds
from ._layout import Shape, as_shape, dense_strides, integer, position, reach, slice_bounds, span
from ._memory import MemoryRegion, Storage, View
from ._runtime_index import DynamicSlice, RuntimeIndex, VirtualRegister
from ._strided import StridedTensor

PARTITIONS = 128
MOST_PATTERN_DIMS = 5
ON_CHIP = (MemoryRegion.sbuf, MemoryRegion.psum)


class NkiTensor(StridedTensor):
    """A view of a tensor in SBUF, PSUM or HBM. On chip, dimension 0 runs over the partitions."""

    __slots__ = ()

    def __init__(
        self, shape: Sequence[int], dtype: object, storage: Any, buffer: object = MemoryRegion.sbuf, name: str = ""
    ) -> None:
        """A dense tensor over `storage`, which is None for a placeholder. Kernels use `nl.ndarray` instead."""
        self._bind(storage, as_shape(shape), as_dtype(dtype), as_region(buffer), name)

    def _bind(self, storage: Storage, shape: Shape, dtype: DType, buffer: MemoryRegion, name: str) -> None:
        self.shape = shape
        self.strides = dense_strides(shape)
        self.offset = 0
        self.dtype = dtype
        self.buffer = buffer
        self.name = name
        self._storage = storage
        self._on_chip = buffer in ON_CHIP
        self._index = None
        self._fault = None

    @staticmethod
    def _over(storage: Storage, shape: Shape, dtype: DType) -> NkiTensor:
        """The whole of `storage`, as a dense tensor."""
        tensor = object.__new__(NkiTensor)
        tensor._bind(storage, shape, dtype, storage.region, storage.name)
        return tensor

    def __repr__(self) -> str:
        return f"NkiTensor(shape={self.shape}, dtype={self.dtype}, buffer={self.buffer.name})"

    @property
    def base_tensor(self) -> NkiTensor:
        """Itself, for kernels that take either a tensor or a wrapper of one."""
        return self

    def __getitem__(self, key: Any) -> NkiTensor:
        """A view by integers, slices, `...`, `nl.ds` and run-time indices. On chip, dimension 0 is never dropped."""
        shape, strides, offset, index, first_fault = [], [], self.offset, self._index, self._fault
        for dim, part in enumerate(self._key_per_dim(key)):
            size, stride = self.shape[dim], self.strides[dim]
            start, step, length, fault = 0, 1, None, None
            if type(part) is slice:
                start, stop, step = slice_bounds(part, size)
                length, fault = span(start, stop, step, size, dim)
            elif type(part) is DynamicSlice and isinstance(part.start, int):
                start = part.start
                length, fault = span(start, start + part.size, 1, size, dim)
            elif isinstance(part, (DynamicSlice, NkiTensor, VirtualRegister)):
                if index is not None:
                    raise NkiValidationError("a view can have only one run-time index")
                index, length = self._index_by_value(dim, part)
            else:
                start = position(part, size, dim)
                length = 1 if dim == 0 and self._on_chip else None
            if self._index is not None and length != size:
                self._keep_indexed_rows(dim, "slice")
            first_fault = first_fault or fault
            offset += start * stride
            if length is not None:
                shape.append(length)
                strides.append(stride * step)
        view = self._derive(tuple(shape), tuple(strides), offset)
        view._index, view._fault = index, first_fault
        return view

    def _key_per_dim(self, key: Any) -> list[Any]:
        parts = list(key) if type(key) is tuple else [key]
        gap = len(parts)
        for at, part in enumerate(parts):
            if part is Ellipsis:
                gap = at
                del parts[at]
                break
        if len(parts) > len(self.shape):
            raise NkiValidationError(f"{len(parts)} indices are too many for a tensor of shape {self.shape}")
        parts[gap:gap] = [slice(None)] * (len(self.shape) - len(parts))
        return parts

    def _index_by_value(self, dim: int, part: Any) -> tuple[RuntimeIndex, int | None]:
        """The run-time index that `part` stands for, and the size that it leaves to the dimension, if any."""
        self._keep_partitions(dim, "use a run-time index on")
        size, step = self.shape[dim], self.strides[dim] * self.dtype.itemsize
        if isinstance(part, DynamicSlice):
            return self._scalar_index(part.start, step, size - part.size + 1), as_shape(part.size)[0]
        if isinstance(part, NkiTensor) and part.size > 1 and dim == 0:
            return self._vector_index(part, part.size, step, size), part.size
        return self._scalar_index(part, step, size), None

    def _scalar_index(self, source: Any, step: int, limit: int | None) -> RuntimeIndex:
        if not isinstance(source, VirtualRegister) and _index_tile(source).size != 1:
            raise NkiValidationError(f"a scalar index must have one element, not the shape {source.shape}")
        return RuntimeIndex(source, step, False, limit)

    def _vector_index(self, source: Any, rows: int, step: int, limit: int | None) -> RuntimeIndex:
        if self._on_chip:
            raise NkiValidationError(f"a vector of indices can address only HBM, not {self.buffer.name}")
        if _index_tile(source).size < rows:
            raise NkiValidationError(f"{rows} rows need as many indices, but those have the shape {source.shape}")
        return RuntimeIndex(source, step, True, limit)

    def __setitem__(self, key: Any, value: Any) -> None:
        from .language._transfers import assign  # the instructions import this module

        assign(self[key], value)

    def __iter__(self) -> Iterator[NkiTensor]:
        return (self[row] for row in range(self.shape[0]))

    def select(self, dim: int, index: int | NkiTensor | VirtualRegister) -> NkiTensor:
        """One position of a dimension, which may be chosen at run time."""
        if isinstance(index, NkiTensor) and index.size != 1:
            raise NkiValidationError(f"select takes one index, not {index.shape}; vector_select takes one for each row")
        return self[(slice(None),) * self._dim(dim) + (index,)]

    def vector_select(self, dim: int, vector_offset: NkiTensor) -> NkiTensor:
        """The rows of a tensor in HBM that `vector_offset` names, one for each of its partitions."""
        if dim != 0:
            raise NkiValidationError(f"vector_select works only on dimension 0, not {dim}")
        if self._index is not None:
            raise NkiValidationError("a view can have only one run-time index")
        rows = _index_tile(vector_offset).shape[0]
        view = self._splice(0, 1, (rows,), self.strides[:1])
        view._index = self._vector_index(vector_offset, rows, self.strides[0] * self.dtype.itemsize, self.shape[0])
        return view

    def ap(
        self,
        pattern: Sequence[Sequence[int]],
        offset: int | None = None,
        scalar_offset: NkiTensor | VirtualRegister | None = None,
        vector_offset: NkiTensor | None = None,
        indirect_dim: int | None = 0,
        dtype: object = None,
    ) -> NkiTensor:
        """A view by `[stride, count]` pairs, from `offset` elements past the start of this one.

        A run-time offset counts in this tensor's own stride at `indirect_dim`.
        """
        shape, strides = _split_pattern(pattern)
        new_dtype = self.dtype if dtype is None else as_dtype(dtype)
        base, misaligned = divmod(self.offset * self.dtype.itemsize, new_dtype.itemsize)
        if misaligned:
            raise NkiValidationError(f"this view does not start at a multiple of the size of {new_dtype}")
        shift = 0 if offset is None else integer(offset, "offset")
        if self._on_chip:
            strides, shift = self._in_storage_terms(strides, shift, new_dtype.itemsize)
        view = self._derive(shape, strides, base + shift)
        view.dtype = new_dtype
        if scalar_offset is not None or vector_offset is not None:
            if self._index is not None or (scalar_offset is not None and vector_offset is not None):
                raise NkiValidationError("a view can have only one run-time index")
            dim = self._dim(indirect_dim or 0)
            step = self.strides[dim] * self.dtype.itemsize
            if vector_offset is None:
                view._index = self._scalar_index(scalar_offset, step, None)
            elif dim == 0:
                view._index = self._vector_index(vector_offset, shape[0], step, None)
            else:
                raise NkiValidationError(f"vector_offset works only with indirect_dim=0, not {dim}")
        elif self._index is not None and self._index.per_row and shape[0] != self.shape[0]:
            self._keep_indexed_rows(0, "resize")
        if self._on_chip:
            view._check_partitions()
        return view

    def indirect(self, index: NkiTensor, num_elem: int | None = None) -> NkiTensor:
        """The columns of a tile that `index` names, for an engine to gather or scatter."""
        from ._columns import IndexedColumns  # a subclass

        return IndexedColumns(self, _index_tile(index), num_elem)

    def _view(self) -> View:
        """The memory that the tensor stands for now. A run-time index must be in bounds."""
        return self._resolve(skip=False)[0]

    def _resolve(self, skip: bool) -> tuple[View, Array | None]:
        """The memory, and, if `skip` lets some run-time indices be out of bounds, a mask of those that are not."""
        self._require_usable()
        itemsize, index = self.dtype.itemsize, self._index
        strides = tuple([stride * itemsize for stride in self.strides])
        view = View(self._storage, self.dtype.numpy, self.offset * itemsize, self.shape, strides)
        if index is None:
            return view, None
        values = index.values(self.shape[0])
        starts = values * index.step
        if self._on_chip and index.step < self._partition_bytes():
            room = self._partition_bytes()
            first, (low, high) = view.offset % room + starts, reach(self.shape[1:], strides[1:])
        else:
            room = self._storage.bytes.size
            first, (low, high) = view.offset + starts, reach(self.shape[index.per_row :], strides[index.per_row :])
        inside = (values >= 0) & (first + low >= 0) & (first + high + itemsize <= room)
        if index.limit is not None:
            inside &= values < index.limit
        view = view._replace(starts=starts) if index.per_row else view._replace(offset=view.offset + int(starts[0]))
        if inside.all():
            return view, None
        if skip:
            return view, inside
        row = int(inside.argmin())
        raise OutOfBounds(
            f"the run-time index {values[row]}{f' of row {row}' if index.per_row else ''} takes the access out of "
            f"the bounds of {self._storage.describe()}, of shape {self._storage.shape}"
        )

    def _read(self) -> Array:
        """The elements. They may share the tensor's memory, so they must not be changed."""
        return self._view().load()

    def _write(self, values: Array) -> None:
        """Stores as many values as the tensor has, of any shape and type."""
        self._view().store(cast(values, self.dtype).reshape(self.shape))


def _index_tile(index: Any) -> NkiTensor:
    if not isinstance(index, NkiTensor) or index.buffer is not MemoryRegion.sbuf or not index.dtype.is_integer:
        raise NkiValidationError(f"a run-time index must be a tile of integers in sbuf, not {index!r}")
    return index


def _split_pattern(pattern: Any) -> tuple[Shape, Shape]:
    try:
        strides, counts = zip(*pattern, strict=True)
    except (TypeError, ValueError):
        raise NkiValidationError(f"a pattern is a list of [stride, count] pairs, not {pattern!r}") from None
    if len(counts) > MOST_PATTERN_DIMS:
        raise NkiValidationError(f"a pattern has at most {MOST_PATTERN_DIMS} pairs, not {len(counts)}")
    return as_shape(counts), tuple([integer(stride, "a stride") for stride in strides])


def as_region(buffer: object) -> MemoryRegion:
    """The region that was given as itself or by name."""
    if isinstance(buffer, MemoryRegion):
        return buffer
    try:
        return MemoryRegion("private_hbm" if buffer == "hbm" else buffer)
    except ValueError:
        raise NkiValidationError(
            f"{buffer!r} is not a buffer; use nl.sbuf, nl.psum, nl.shared_hbm or nl.private_hbm"
        ) from None


@functools.cache
def sentinel(dtype: DType, region: MemoryRegion) -> Array:
    """What memory holds before it is written: NaN or 4, as in AWS's simulator.

    Integers in shared HBM, and `uint8` anywhere, are 0 instead. The tests of AWS's library expect that in the gaps
    of an output, and between the rows of a tile of MX scales.
    """
    integer_fill = 0 if region is MemoryRegion.shared_hbm or dtype is uint8 else 4
    return np.array(np.nan if dtype.is_float else integer_fill).astype(dtype.numpy)


def new_tensor(shape: Sequence[int] | int, dtype: object, buffer: object, name: str = "") -> NkiTensor:
    """Allocates a tensor on the running core."""
    sizes, element, region = as_shape(shape), as_dtype(dtype), as_region(buffer)
    if region in ON_CHIP:
        if sizes[0] > PARTITIONS:
            raise NkiValidationError(
                f"a tile of shape {sizes} has {sizes[0]} partitions, but {region.name} has only {PARTITIONS}"
            )
        sizes = sizes if len(sizes) > 1 else (*sizes, 1)
    return NkiTensor._over(current_core().allocate(sizes, sentinel(element, region), region, name), sizes, element)
