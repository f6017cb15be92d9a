"""Instructions that find values, or their places, within a partition."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._cores import instruction
from .._dtypes import Array, bfloat16, float32, int32, uint32
from .._errors import NkiValidationError
from .._tensor import NkiTensor
from ._operands import (
    SBUF,
    common_extent,
    extent,
    floats,
    number,
    require_dtype,
    require_extent,
    require_integers,
    require_target,
    rows,
    whole_number,
    write_wrapped,
)

__all__ = ["max8", "nc_find_index8", "nc_match_replace8", "nonzero_with_count", "sequence_bounds", "topk"]

_SLOTS = 8
_MOST_SEARCHED = 16384
_GPSIMD_PARTITIONS = 16  # that each of the engine's eight processors reaches
_NOT_FOUND = -1  # all ones in any integer type


def _searched(tile: NkiTensor, name: str) -> Array:
    _, width = extent(tile, name)
    if not _SLOTS <= width <= _MOST_SEARCHED:
        raise NkiValidationError(f"{name} must have {_SLOTS} to {_MOST_SEARCHED} elements per partition, not {width}")
    return floats(tile)


def _match(data: Array, vals: NkiTensor, slots: Iterable[int]) -> Array:
    """The place of each value. The slots take their turns in the order given, and no place is taken twice."""
    require_extent(vals, "vals", (len(data), _SLOTS))
    wanted, remaining, lanes = floats(vals), data.copy(), np.arange(len(data))
    places = np.empty(wanted.shape, np.int64)
    for slot in slots:
        is_equal = remaining == wanted[:, slot, None]
        first = is_equal.argmax(axis=1)
        is_found = is_equal[lanes, first]
        places[:, slot] = np.where(is_found, first, _NOT_FOUND)
        remaining[lanes[is_found], first[is_found]] = np.nan
    return places


def _require_places(tile: NkiTensor, name: str, partitions: int) -> None:
    require_extent(tile, name, (partitions, _SLOTS))
    require_integers("to hold indices", **{name: tile})
    if tile.dtype.itemsize == 1:
        raise NkiValidationError(f"{name} must have 16 or 32 bits to hold indices, but is {tile.dtype}")


@instruction
def max8(dst: NkiTensor, src: NkiTensor, name: str | None = None) -> None:
    """The eight largest values of each partition, largest first."""
    values = _searched(src, "src")
    require_extent(dst, "dst", (len(values), _SLOTS))
    largest = np.partition(values, -_SLOTS, axis=1)[:, -_SLOTS:]
    dst._write(np.sort(largest, axis=1)[:, ::-1])


@instruction
def nc_find_index8(dst: NkiTensor, data: NkiTensor, vals: NkiTensor, name: str | None = None) -> None:
    """Where each of eight values first occurs, or all ones. A repeated value takes its next place."""
    values = _searched(data, "data")
    _require_places(dst, "dst", len(values))
    write_wrapped(dst, _match(values, vals, range(_SLOTS)))


@instruction
def nc_match_replace8(
    dst: NkiTensor,
    data: NkiTensor,
    vals: NkiTensor,
    imm: float,
    dst_idx: NkiTensor | None = None,
    name: str | None = None,
) -> None:
    """Copies `data` with `imm` in place of one occurrence of each of eight values, which choose from last to first."""
    common_extent(dst=dst, data=data)
    values = _searched(data, "data").copy()
    places = _match(values, vals, reversed(range(_SLOTS)))
    lanes, slots = np.nonzero(places != _NOT_FOUND)
    values[lanes, places[lanes, slots]] = number(imm, "imm")
    dst._write(values)
    if dst_idx is not None:
        _require_places(dst_idx, "dst_idx", len(values))
        write_wrapped(dst_idx, places)


@instruction
def nonzero_with_count(
    dst: NkiTensor, src: NkiTensor, index_offset: int = 0, padding_val: int = -1, name: str | None = None
) -> None:
    """In every 16th partition: the places of the non-zero elements, then padding, and their count at the end."""
    require_target(3)
    partitions, width = extent(src, "src", SBUF)
    require_extent(dst, "dst", (partitions, width + 1), SBUF)
    require_dtype(src, "src", float32, int32)
    require_dtype(dst, "dst", int32)
    is_zero = rows(src)[::_GPSIMD_PARTITIONS] == 0
    counts = width - is_zero.sum(axis=1, keepdims=True)
    places = np.argsort(is_zero, axis=1, kind="stable") + whole_number(index_offset, "index_offset")
    padded = np.where(np.arange(width) < counts, places, whole_number(padding_val, "padding_val"))
    result = rows(dst).copy()
    result[::_GPSIMD_PARTITIONS] = np.hstack([padded, counts])
    dst._write(result)


@instruction
def topk(val_dst: NkiTensor, idx_dst: NkiTensor, src: NkiTensor, n: int, name: str | None = None) -> None:
    """The k largest of `n` values in each group of 16 partitions, smallest first, and their places.

    Values and results both snake through a group: number `i` is in partition `i % 16`, column `i // 16`.
    """
    partitions, k = common_extent(SBUF, val_dst=val_dst, idx_dst=idx_dst)
    src_partitions, width = extent(src, "src", SBUF)
    require_dtype(src, "src", bfloat16)
    require_dtype(val_dst, "val_dst", bfloat16)
    require_dtype(idx_dst, "idx_dst", uint32)
    n = whole_number(n, "n")
    if src_partitions != partitions or partitions % _GPSIMD_PARTITIONS:
        raise NkiValidationError(
            f"src has {src_partitions} partitions and val_dst {partitions}, but they must be the same multiple of 16"
        )
    if not 8 <= n < 2**16 or n > width * _GPSIMD_PARTITIONS:
        raise NkiValidationError(f"n={n} must be from 8 to 65535, and at most the {width} x 16 values of a group")
    if k > n or k >= 2**15:
        raise NkiValidationError(f"k, the {k} columns of val_dst, must be at most n={n} and below 32768")

    values = floats(src).reshape(-1, _GPSIMD_PARTITIONS, width).transpose(0, 2, 1)
    values = values.reshape(len(values), -1)[:, :n]
    places = np.argsort(-values, axis=1, kind="stable")[:, k - 1 :: -1]
    columns, lanes = np.divmod(np.arange(k), _GPSIMD_PARTITIONS)
    for tile, found in ((val_dst, np.take_along_axis(values, places, axis=1)), (idx_dst, places)):
        result = rows(tile).copy().reshape(-1, _GPSIMD_PARTITIONS, k)
        result[:, lanes, columns] = found
        tile._write(result)


@instruction
def sequence_bounds(dst: NkiTensor, segment_ids: NkiTensor, name: str | None = None) -> None:
    """For each of n elements, where its run of equal ids starts, and then where it ends. Id 0 gets n and -1."""
    partitions, width = extent(segment_ids, "segment_ids", SBUF)
    if partitions != 1:
        raise NkiValidationError(f"segment_ids must have one partition, not {partitions}")
    require_extent(dst, "dst", (1, 2 * width), SBUF)
    require_dtype(segment_ids, "segment_ids", float32, int32)
    require_dtype(dst, "dst", float32, int32)
    ids = rows(segment_ids)[0]
    edges = np.concatenate([[0], np.flatnonzero(ids[1:] != ids[:-1]) + 1, [width]])
    bounds = np.repeat([edges[:-1], edges[1:]], np.diff(edges), axis=1)
    dst._write(np.where(ids == 0, [[width], [-1]], bounds))
