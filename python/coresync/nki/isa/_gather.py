"""Gathers and shuffles within and between the partitions of a tile."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._columns import GROUP, check_columns, group_indices
from .._cores import instruction
from .._dtypes import Array, uint16
from .._errors import NkiValidationError
from .._layout import integer, integers
from .._tensor import ON_CHIP, NkiTensor, sentinel
from ._copy_rules import ONLY_SBUF, require_same_dtype, require_tensor
from ._operands import common_extent, rows

__all__ = ["local_gather", "nc_n_gather", "nc_stream_shuffle"]

QUADRANT = 32
UNCHANGED = 255  # in a shuffle mask
MOST_LOCAL_INDICES = 4096
RUN_LENGTHS = (1, 2, 4, 8, 16, 32)


def _gather(dst: NkiTensor, data: NkiTensor, columns: Array) -> None:
    check_columns(columns, data.size // data.shape[0])
    dst._write(np.take_along_axis(rows(data), columns, axis=1))


@instruction
def nc_n_gather(dst: NkiTensor, data: NkiTensor, indices: NkiTensor, name: str | None = None) -> None:
    """In each partition, takes the elements of `data` that the same partition of `indices` names."""
    require_same_dtype(require_tensor(dst, "dst", ONLY_SBUF), require_tensor(data, "data", ONLY_SBUF), "data")
    common_extent(dst=dst, indices=require_tensor(indices, "indices", ONLY_SBUF))
    if data.shape[0] != dst.shape[0]:
        raise NkiValidationError(f"data has {data.shape[0]} partitions, but dst has {dst.shape[0]}")
    if not indices.dtype.is_integer or indices.dtype.itemsize != 4:
        raise NkiValidationError(f"indices must be uint32, not {indices.dtype}")
    _gather(dst, data, rows(indices).astype(np.int64))


@instruction
def local_gather(
    dst: NkiTensor,
    src_buffer: NkiTensor,
    index: NkiTensor,
    num_elem_per_idx: int = 1,
    num_valid_indices: int | None = None,
    name: str | None = None,
) -> None:
    """Takes a run of elements at each index. Every 16 partitions share a list of indices, down their columns."""
    require_same_dtype(
        require_tensor(dst, "dst", ONLY_SBUF), require_tensor(src_buffer, "src_buffer", ONLY_SBUF), "src_buffer"
    )
    if require_tensor(index, "index", ONLY_SBUF).dtype is not uint16:
        raise NkiValidationError(f"index must be uint16, not {index.dtype}")
    partitions = src_buffer.shape[0]
    if partitions % GROUP or index.shape[0] != partitions:
        raise NkiValidationError(
            f"src_buffer has {partitions} partitions and index {index.shape[0]}; "
            f"they must have the same multiple of {GROUP}"
        )
    if num_elem_per_idx not in RUN_LENGTHS:
        raise NkiValidationError(f"num_elem_per_idx must be one of {RUN_LENGTHS}, not {num_elem_per_idx}")
    held = index.size // partitions * GROUP
    count = integer(num_valid_indices or held, "num_valid_indices")
    if not 0 < count <= min(held, MOST_LOCAL_INDICES):
        raise NkiValidationError(
            f"cannot use {count} indices: index has {held} in each {GROUP} partitions, "
            f"and the limit is {MOST_LOCAL_INDICES}"
        )
    if dst.shape[0] != partitions or dst.size != partitions * count * num_elem_per_idx:
        raise NkiValidationError(
            f"dst must have {partitions} partitions of {count * num_elem_per_idx} elements, not the shape {dst.shape}"
        )
    columns = group_indices(index, count)[:, :, None] + np.arange(num_elem_per_idx)
    _gather(dst, src_buffer, columns.reshape(partitions, -1))


@instruction
def nc_stream_shuffle(dst: NkiTensor, src: NkiTensor, shuffle_mask: Sequence[int], name: str | None = None) -> None:
    """In each quadrant, partition `i` of `dst` gets partition `shuffle_mask[i]` of `src`; 255 leaves it alone."""
    require_same_dtype(require_tensor(dst, "dst", ON_CHIP), require_tensor(src, "src", ON_CHIP), "src")
    if dst.size // dst.shape[0] != src.size // src.shape[0]:
        raise NkiValidationError(
            f"dst has the shape {dst.shape} and src {src.shape}; they must have as many elements in a partition"
        )
    mask = integers(shuffle_mask, "shuffle_mask")
    if len(mask) != QUADRANT or not all(0 <= entry < QUADRANT or entry == UNCHANGED for entry in mask):
        raise NkiValidationError(f"shuffle_mask must have {QUADRANT} entries, each from 0 to 31 or {UNCHANGED}")
    for role, tile in (("dst", dst), ("src", src)):
        if _first_partition(tile) % QUADRANT:
            raise NkiValidationError(
                f"{role} starts at partition {_first_partition(tile)}, which is not a multiple of {QUADRANT}"
            )
    partitions = np.arange(dst.shape[0])
    entries = np.array(mask)[partitions % QUADRANT]
    changed = entries != UNCHANGED
    origins = (partitions // QUADRANT * QUADRANT + entries)[changed]
    result = rows(dst).copy()
    result[changed] = _partitions_from(src, int(origins.max(initial=0)) + 1)[origins]
    dst._write(result)


def _first_partition(tile: NkiTensor) -> int:
    return tile.offset * tile.dtype.itemsize // tile._partition_bytes()


def _partitions_from(tile: NkiTensor, count: int) -> Array:
    """At least `count` partitions from the tile's first. The engine reads whole quadrants, even past a tile's end."""
    if count <= tile.shape[0]:
        return rows(tile)
    allocated = min(count, tile._storage.shape[0] - _first_partition(tile))
    stride = tile._partition_bytes() // tile.dtype.itemsize
    held = rows(tile._splice(0, 1, (max(allocated, tile.shape[0]),), (stride,)))
    return np.concatenate([held, np.full((count - len(held), held.shape[1]), sentinel(tile.dtype, tile.buffer))])
