"""Affine patterns, and instructions that choose between a tile and a constant."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .. import _operators as operators
from .._cores import instruction
from .._dtypes import Array, cast, int32, uint32
from .._errors import NkiValidationError
from .._tensor import NkiTensor
from ._accumulators import write_and_reduce
from ._constants import engine
from ._constants import reduce_cmd as ReduceCmd
from ._operands import (
    SBUF,
    Extent,
    PerPartition,
    common_extent,
    extent,
    floats,
    number,
    operator_among,
    per_partition,
    require_extent,
    require_integers,
    require_one_in_sbuf,
    require_target,
    rows,
    whole_number,
)

__all__ = ["affine_select", "iota", "range_select", "select_reduce"]

#: [step, count] for each free dimension, outermost first.
Pattern = Sequence[Sequence[int]]

_FLOAT32_MIN = float(np.finfo(np.float32).min)
_RANGE_TESTS = (operators.equal, operators.less, operators.less_equal, operators.greater, operators.greater_equal)


def _affine(size: Extent, pattern: Pattern, offset: int, channel_multiplier: int) -> Array:
    """`offset + partition * channel_multiplier + sum(index * step)` for each element, wrapped to 32 bits."""
    partitions, width = size
    if not 1 <= len(pattern) <= 4 or any(np.shape(pair) != (2,) for pair in pattern):
        raise NkiValidationError(f"pattern must be one to four pairs of [step, count], not {pattern}")
    counts = [whole_number(count, "a count of pattern") for _, count in pattern]
    if math.prod(counts) != width or min(counts) < 0:
        raise NkiValidationError(f"pattern has the counts {counts}, but dst has {width} elements per partition")
    row = np.array(whole_number(offset, "offset"), np.int64)
    for (step, _), count in zip(pattern, counts, strict=True):
        row = row[..., None] + np.arange(count, dtype=np.int64) * whole_number(step, "a step of pattern")
    starts = np.arange(partitions, dtype=np.int64) * whole_number(channel_multiplier, "channel_multiplier")
    return starts.astype(np.int32)[:, None] + row.astype(np.int32).reshape(-1)


@instruction
def iota(
    dst: NkiTensor, pattern: Pattern, offset: int = 0, channel_multiplier: int = 0, name: str | None = None
) -> None:
    """Fills `dst` with an affine function of each element's partition and place."""
    dst._write(_affine(extent(dst, "dst", SBUF), pattern, offset, channel_multiplier))


@instruction
def affine_select(
    dst: NkiTensor,
    pattern: Pattern,
    channel_multiplier: int,
    on_true_tile: NkiTensor,
    on_false_value: float,
    cmp_op: object = operators.equal,
    offset: int = 0,
    name: str | None = None,
) -> None:
    """`on_true_tile` where `iota`'s value `<cmp_op> 0` holds, and `on_false_value` elsewhere."""
    size = common_extent(SBUF, dst=dst, on_true_tile=on_true_tile)
    test = operator_among(cmp_op, "cmp_op", *_RANGE_TESTS, operators.not_equal)
    holds = test.function(_affine(size, pattern, offset, channel_multiplier), 0)
    on_false = np.array(number(on_false_value, "on_false_value"), np.float32)
    if on_true_tile.dtype is dst.dtype:
        dst._write(np.where(holds, rows(on_true_tile), cast(on_false, dst.dtype)))
    else:
        dst._write(np.where(holds, floats(on_true_tile), on_false))


@instruction
def range_select(
    dst: NkiTensor,
    on_true_tile: NkiTensor,
    comp_op0: object,
    comp_op1: object,
    bound0: NkiTensor,
    bound1: NkiTensor,
    reduce_cmd: ReduceCmd = ReduceCmd.reset_reduce,
    reduce_res: NkiTensor | None = None,
    reduce_op: object = operators.maximum,
    range_start: int = 0,
    on_false_value: float = _FLOAT32_MIN,
    name: str | None = None,
) -> None:
    """Keeps the elements whose place passes both tests against its partition's bounds, and finds the maximum."""
    require_target(3)
    partitions, width = common_extent(dst=dst, on_true_tile=on_true_tile)
    reduction = operator_among(reduce_op, "reduce_op", operators.maximum)
    on_false = np.float32(number(on_false_value, "on_false_value"))
    if on_false != _FLOAT32_MIN:
        raise NkiValidationError(f"on_false_value must be the least float32, -3.4028235e38, not {on_false_value}")
    places = (np.arange(width) + whole_number(range_start, "range_start")).astype(np.float32)
    holds = np.ones((partitions, width), bool)
    for index, (op, bound) in enumerate(((comp_op0, bound0), (comp_op1, bound1))):
        require_extent(bound, f"bound{index}", (partitions, 1))
        holds &= operator_among(op, f"comp_op{index}", *_RANGE_TESTS).function(places, floats(bound))
    values = np.where(holds, floats(on_true_tile), on_false)
    write_and_reduce(dst, values, engine.vector, reduction, reduce_cmd, reduce_res)


@instruction
def select_reduce(
    dst: NkiTensor,
    predicate: NkiTensor,
    on_true: NkiTensor,
    on_false: PerPartition,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    reduce_op: object = operators.maximum,
    reverse_pred: bool = False,
    name: str | None = None,
) -> None:
    """`on_true` where the predicate is non-zero and `on_false` elsewhere. It can also find the maximum."""
    partitions, _ = common_extent(dst=dst, predicate=predicate, on_true=on_true)
    require_one_in_sbuf(predicate=predicate, on_true=on_true)
    require_integers("to select with", predicate=predicate)
    if on_true.dtype in (int32, uint32):
        raise NkiValidationError(f"on_true cannot be {on_true.dtype}; tensor_copy_predicated can select such values")
    reduction = operator_among(reduce_op, "reduce_op", operators.maximum)
    holds = rows(predicate) == 0 if reverse_pred else rows(predicate) != 0
    values = np.where(holds, floats(on_true), per_partition(on_false, "on_false", partitions))
    write_and_reduce(dst, values, engine.vector, reduction, reduce_cmd, reduce_res)
