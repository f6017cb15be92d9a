"""The Tensor Engine: matrix products into PSUM, and transposes."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence

import numpy as np

from .._columns import TENSOR_ENGINE_GROUP, IndexedColumns
from .._cores import current_core, instruction
from .._dtypes import Array, as_dtype, bfloat16, float8_e4m3, float8_e4m3fn, float8_e5m2, float16, float32, tfloat32
from .._errors import NkiValidationError
from .._memory import Storage
from .._tensor import PARTITIONS, NkiTensor
from ._constants import engine as Engine
from ._constants import matmul_perf_mode, option
from ._operands import (
    PSUM,
    SBUF,
    chosen_engine,
    extent,
    floats,
    in_psum,
    require_dtype,
    require_extent,
    require_target,
    rows,
)

__all__ = ["nc_matmul", "nc_transpose"]

_FP8 = (float8_e4m3, float8_e4m3fn, float8_e5m2)
_FP32 = (float32, tfloat32)
_BANK_ELEMENTS = 512
_PSUM_BYTES = 16384  # in each partition
_VECTOR_TRANSPOSE_MOST = 32


def product_extent(dst: NkiTensor, stationary: NkiTensor, moving: NkiTensor, depth: int = 1) -> tuple[int, int, int]:
    """The partitions contracted and the two sides of the result, with `depth` contracted rows in each partition."""
    partitions, height = extent(stationary, "stationary", SBUF)
    moving_partitions, width = extent(moving, "moving", SBUF)
    height, width = height // depth, width // depth
    if partitions != moving_partitions:
        raise NkiValidationError(
            f"stationary has the shape {stationary.shape} and moving {moving.shape}, "
            "but their partitions are contracted and must agree"
        )
    if height > PARTITIONS:
        raise NkiValidationError(f"stationary has {height} elements per partition, and the most is {PARTITIONS}")
    require_extent(dst, "dst", (height, width), PSUM)
    target = current_core().target
    most = _PSUM_BYTES // dst.dtype.itemsize if target >= 4 else _BANK_ELEMENTS
    if width > most:
        raise NkiValidationError(
            f"moving has {width} elements per partition, and the most on NeuronCore-v{target} is {most}"
        )
    return partitions, height, width


def require_fit(partitions: int, height: int, position: Sequence[int] | None, size: Sequence[int] | None) -> None:
    """Checks the part of the 128 x 128 array that a matmul asks for. Which part it is does not change the result."""
    if not size:
        if position and any(position):
            raise NkiValidationError("tile_position needs a tile_size")
        return
    position = position or (0, 0)
    if len(position) != 2 or len(size) != 2:
        raise NkiValidationError("tile_position and tile_size must each be a pair: (rows, columns)")
    if partitions > size[0] or height > size[1]:
        raise NkiValidationError(f"a stationary tile of {partitions} x {height} does not fit tile_size={tuple(size)}")
    if any(start % side or not 0 <= start <= PARTITIONS - side for start, side in zip(position, size, strict=True)):
        raise NkiValidationError(
            f"tile_position={tuple(position)} must be a multiple of tile_size={tuple(size)}, "
            f"with the tile inside {PARTITIONS} x {PARTITIONS}"
        )


def on_tensor_engine(tile: NkiTensor) -> NkiTensor:
    """The tile as this engine sees it: more partitions share the indices of `indirect()` than on the others."""
    if isinstance(tile, IndexedColumns):
        tile = copy.copy(tile)
        tile.group = TENSOR_ENGINE_GROUP
    return tile


def _written_marks(dst: NkiTensor) -> NkiTensor:
    """`dst` over a shadow of its storage, whose elements are non-zero once a matmul has written them."""
    storage = dst._storage
    if storage.written is None:
        storage.written = np.zeros(storage.shape, f"u{storage.itemsize}")
    marks = copy.copy(dst)
    marks._storage = Storage(storage.written, PSUM, storage.name)
    marks.dtype = as_dtype(f"uint{8 * dst.dtype.itemsize}")
    if isinstance(marks, IndexedColumns):
        marks._tile = _written_marks(marks._tile)
    return marks


def write_product(dst: NkiTensor, product: Array, accumulate: bool | None) -> None:
    """Overwrites or adds. With `None`, it adds to just those elements that a matmul has written before."""
    marks = _written_marks(dst)
    is_written = rows(marks) != 0
    if is_written.all():
        dst._write(product + floats(dst) if accumulate or accumulate is None else product)
        return
    if accumulate:
        # Another instruction may have put numbers there. A new tile holds NaN.
        earlier = floats(dst)
        if np.isnan(earlier[~is_written]).any():
            raise NkiValidationError("accumulate=True, but nothing has written dst; begin with accumulate=False")
        product = product + earlier
    elif accumulate is None and is_written.any():
        product = np.where(is_written, product + floats(dst), product)
    dst._write(product)
    marks._write(np.full(product.shape, np.iinfo(marks.dtype.numpy).max, marks.dtype.numpy))


def _require_matmul_dtypes(dst: NkiTensor, stationary: NkiTensor, moving: NkiTensor, is_double_row: bool) -> None:
    allowed = _FP8 if is_double_row else (bfloat16, float16, *_FP32, *_FP8)
    require_dtype(stationary, "stationary", *allowed)
    require_dtype(moving, "moving", *allowed)
    pair = {stationary.dtype, moving.dtype}
    if (stationary.dtype in _FP32) != (moving.dtype in _FP32) or pair == {float8_e4m3, float8_e4m3fn}:
        raise NkiValidationError(
            f"stationary is {stationary.dtype} and moving is {moving.dtype}, which cannot be mixed"
        )
    require_dtype(dst, "dst", float32, bfloat16)
    if dst.dtype is bfloat16:
        require_target(4, "a bfloat16 dst")


@functools.cache
def _identity(size: int) -> Array:
    return np.eye(size, dtype=np.float32)


@instruction
def nc_matmul(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Sequence[int] | None = (),
    tile_size: Sequence[int] | None = (),
    perf_mode: matmul_perf_mode | str | None = matmul_perf_mode.none,
    name: str | None = None,
) -> None:
    """`dst = stationary.T @ moving`, or `dst +=` that: see `write_product`."""
    dst, stationary, moving = map(on_tensor_engine, (dst, stationary, moving))
    is_double_row = option(matmul_perf_mode, perf_mode or "none") is matmul_perf_mode.double_row
    if is_double_row:
        require_target(3, "double_row")
        for operand, tile in (("stationary", stationary), ("moving", moving)):
            extent(tile, operand)
            if tile.shape[1:2] != (2,):
                raise NkiValidationError(f"for double_row, {operand} must have a shape (K, 2, ...), not {tile.shape}")
        if tile_size and tile_size[-1] != PARTITIONS:
            raise NkiValidationError("double_row cannot be combined with column tiling")
    partitions, height, width = product_extent(dst, stationary, moving, 2 if is_double_row else 1)
    require_fit(partitions, height, tile_position, tile_size)

    if not is_transpose:
        _require_matmul_dtypes(dst, stationary, moving, is_double_row)
    elif not accumulate and np.array_equal(floats(moving), _identity(partitions)):
        # Moving the elements keeps a NaN or an infinity from spreading, as it would through a product with zero.
        dst._write(rows(stationary).T)
        return
    product = floats(stationary).reshape(-1, height).T @ floats(moving).reshape(-1, width)
    write_product(dst, product, bool(accumulate) if is_transpose else accumulate)


@instruction
def nc_transpose(dst: NkiTensor, data: NkiTensor, engine: Engine = Engine.unknown, name: str | None = None) -> None:
    """Swaps the partitions of `data` with its flattened free dimensions."""
    partitions, width = extent(data, "data")
    if width > PARTITIONS:
        raise NkiValidationError(f"data has {width} elements per partition, and the most is {PARTITIONS}")
    require_extent(dst, "dst", (width, partitions))
    engine = chosen_engine(engine, Engine.tensor, Engine.vector)
    suits_tensor_engine = engine is not Engine.vector and in_psum(dst) and not in_psum(data)
    suits_vector_engine = engine is not Engine.tensor and max(partitions, width) <= _VECTOR_TRANSPOSE_MOST
    if not (suits_tensor_engine or suits_vector_engine):
        raise NkiValidationError(
            f"a tile of {partitions} x {width} cannot be transposed like this: the Tensor Engine goes only from SBUF "
            f"to PSUM, and the Vector Engine takes at most {_VECTOR_TRANSPOSE_MOST} x {_VECTOR_TRANSPOSE_MOST}"
        )
    # As a matmul, a transpose may also give float32, which is all that PSUM holds on NeuronCore-v2.
    if dst.dtype is not data.dtype and not (suits_tensor_engine and dst.dtype is float32):
        raise NkiValidationError(f"dst must have the type of data, {data.dtype}, but is {dst.dtype}")
    dst._write(rows(data).T)
