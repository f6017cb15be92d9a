"""Reductions, scans and statistics."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .. import _operators as operators
from .._cores import instruction
from .._dtypes import Array, int32, uint32
from .._errors import NkiValidationError
from .._operators import Operator, Role
from .._tensor import NkiTensor
from ._accumulators import Accumulators, reduce_rows, write_and_reduce
from ._constants import engine, option
from ._constants import reduce_cmd as ReduceCmd
from ._operands import (
    SBUF,
    PerPartition,
    apply,
    apply_scalar,
    bits,
    common_extent,
    extent,
    floats,
    operator_among,
    operator_for,
    per_partition,
    require_extent,
    require_integers,
    require_one_in_sbuf,
    whole_number,
    write_wrapped,
)

__all__ = [
    "bn_aggr",
    "bn_stats",
    "tensor_partition_reduce",
    "tensor_reduce",
    "tensor_scalar_cumulative",
    "tensor_scalar_reduce",
    "tensor_tensor_scan",
]

Axes = int | Sequence[int]

_COMMUTATIVE = (operators.add, operators.multiply, operators.maximum, operators.minimum)
_ACROSS_PARTITIONS = (operators.add, operators.average, operators.maximum, operators.bitwise_or, operators.bitwise_and)
_BN_STATS_MOST = 512


def first_reduced_axis(shape: tuple[int, ...], axis: Axes) -> int:
    """Checks that `axis` names the last free dimensions of `shape`, and gives the first of them."""
    rank = max(len(shape), 2)
    given = [whole_number(each, "axis") for each in (axis if isinstance(axis, Sequence) else [axis])]
    axes = sorted(each + rank if each < 0 else each for each in given)
    if not axes or axes[0] < 0 or axes[-1] >= rank or len(set(axes)) < len(axes):
        raise NkiValidationError(f"axis={axis} does not name distinct dimensions of the shape {shape}")
    if axes[0] == 0:
        raise NkiValidationError("axis 0 is the partition dimension, which only tensor_partition_reduce can reduce")
    # A dimension of 1 is the same whether it is reduced or not.
    if any(shape[each] != 1 for each in range(axes[0], len(shape)) if each not in axes):
        raise NkiValidationError(f"axis={axis} must name the last dimensions of the shape {shape}, without a gap")
    return axes[0]


@instruction
def tensor_reduce(
    dst: NkiTensor,
    op: object,
    data: NkiTensor,
    axis: Axes,
    negate: bool = False,
    keepdims: bool = False,
    name: str | None = None,
) -> None:
    """Reduces the last free dimensions of `data`. `dst` may keep them or not, whatever `keepdims` says."""
    partitions, _ = extent(data, "data")
    op = operator_for(Role.REDUCTION, op, "op")
    kept = math.prod(data.shape[1 : first_reduced_axis(data.shape, axis)])
    require_extent(dst, "dst", (partitions, kept))
    if op.is_bitvec:
        require_integers(f"for {op}", dst=dst, data=data)
        if negate:
            raise NkiValidationError(f"negate is for arithmetic operators, which {op} is not")
        write_wrapped(dst, reduce_rows(op, bits(data).reshape(partitions, kept, -1)))
    else:
        result = reduce_rows(op, floats(data).reshape(partitions, kept, -1))
        dst._write(-result if negate else result)


@instruction
def tensor_partition_reduce(dst: NkiTensor, op: object, data: NkiTensor, name: str | None = None) -> None:
    """Reduces across the partitions of `data`, into one."""
    _, width = extent(data, "data", SBUF)
    require_extent(dst, "dst", (1, width), SBUF)
    op = operator_among(op, "op", *_ACROSS_PARTITIONS)
    if op.is_bitvec:
        require_integers(f"for {op}", dst=dst, data=data)
        write_wrapped(dst, reduce_rows(op, bits(data).T))
    elif op is operators.average:
        dst._write(floats(data).mean(axis=0))
    else:
        dst._write(reduce_rows(op, floats(data).T))


@instruction
def tensor_scalar_reduce(
    dst: NkiTensor,
    data: NkiTensor,
    op0: object,
    operand0: PerPartition | None,
    reduce_op: object,
    reduce_res: NkiTensor | None = None,
    reverse0: bool = False,
    reduce_cmd: ReduceCmd = ReduceCmd.reset_reduce,
    reduce_init: PerPartition | None = None,
    reduce_res_negate: bool = False,
    name: str | None = None,
) -> None:
    """`dst = data <op0> operand0`, with a reduction of each partition in the Vector Engine's accumulators."""
    common_extent(dst=dst, data=data)
    reduction = operator_among(reduce_op, "reduce_op", *_COMMUTATIVE)
    if reduce_init is not None and option(ReduceCmd, reduce_cmd) is not ReduceCmd.load_reduce:
        raise NkiValidationError("reduce_init is only for reduce_cmd.load_reduce")
    values = apply_scalar(operator_for(Role.ARITHMETIC, op0, "op0"), floats(data), operand0, "operand0", reverse0)
    write_and_reduce(dst, values, engine.vector, reduction, reduce_cmd, reduce_res, reduce_init, reduce_res_negate)


def _running(op: Operator, initial: Array, values: Array) -> Array:
    """Each element becomes `element <op> previous`, from left to right."""
    columns = np.empty((values.shape[1] + 1, len(values)), np.float32)
    columns[0], columns[1:] = initial.reshape(-1), values.T
    if op in _COMMUTATIVE:
        assert isinstance(op.function, np.ufunc)
        op.function.accumulate(columns, axis=0, out=columns)
    else:
        for index in range(1, len(columns)):
            columns[index] = op.function(columns[index], columns[index - 1])
    return columns[1:].T


@instruction
def tensor_tensor_scan(
    dst: NkiTensor,
    data0: NkiTensor,
    data1: NkiTensor,
    initial: PerPartition,
    op0: object,
    op1: object,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> None:
    """`dst[i] = (data0[i] <op0> dst[i - 1]) <op1> data1[i]` along each partition, starting from `initial`."""
    partitions, width = common_extent(dst=dst, data0=data0, data1=data1)
    require_one_in_sbuf(data0=data0, data1=data1)
    first, second = operator_for(Role.ARITHMETIC, op0, "op0", 2), operator_for(Role.ARITHMETIC, op1, "op1", 2)
    left, right, previous = floats(data0), floats(data1), per_partition(initial, "initial", partitions)
    if first in _COMMUTATIVE and second in _COMMUTATIVE and (left == first.identity).all():
        # Fast path: the first stage changes nothing, as in a cumulative sum.
        dst._write(_running(second, previous, right))
        return
    columns = np.empty((width, partitions), np.float32)
    previous = previous.reshape(-1)
    for index, (factor, term) in enumerate(zip(left.T.copy(), right.T.copy(), strict=True)):
        previous = columns[index] = apply(second, apply(first, factor, previous, reverse0), term, reverse1)
    dst._write(columns.T)


@instruction
def tensor_scalar_cumulative(
    dst: NkiTensor,
    src: NkiTensor,
    op0: object,
    op1: object,
    imm0: PerPartition,
    imm1: PerPartition | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.reset_reduce,
    name: str | None = None,
) -> None:
    """`dst[i] = (src[i] <op0> imm0) <op1> dst[i - 1]`, starting from the Vector Engine's accumulators."""
    partitions, _ = common_extent(dst=dst, src=src)
    if src.dtype in (int32, uint32) or dst.dtype in (int32, uint32):
        raise NkiValidationError(f"it has no 32-bit integers, but src is {src.dtype} and dst is {dst.dtype}")
    cumulative = operator_among(op1, "op1", *_COMMUTATIVE, operators.subtract)
    command = option(ReduceCmd, reduce_cmd)
    if command in (ReduceCmd.idle, ReduceCmd.reset):
        raise NkiValidationError(f"reduce_cmd must be reset_reduce, reduce or load_reduce, not {command.name}")
    values = apply_scalar(operator_for(Role.ARITHMETIC, op0, "op0"), floats(src), imm0, "imm0")
    registers = Accumulators(engine.vector, partitions)
    registers.begin(command, cumulative, imm1, "imm1")
    result = _running(cumulative, registers.read(), values)
    registers.write(result[:, -1:])
    dst._write(result)


@instruction
def bn_stats(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> None:
    """For the even and then the odd elements of each partition: the count, the mean and the squared deviations."""
    partitions, width = extent(data, "data")
    require_extent(dst, "dst", (partitions, 6))
    if width > _BN_STATS_MOST:
        raise NkiValidationError(f"data has {width} elements per partition, and the most is {_BN_STATS_MOST}")
    values = floats(data)
    statistics = np.zeros((partitions, 2, 3), np.float32)
    for parity in range(min(width, 2)):
        half = values[:, parity::2]
        mean = half.mean(axis=1)
        statistics[:, parity, 0] = half.shape[1]
        statistics[:, parity, 1] = mean
        statistics[:, parity, 2] = np.square(half - mean[:, None]).sum(axis=1)
    dst._write(statistics)


@instruction
def bn_aggr(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> None:
    """Merges the triples of `bn_stats` into the mean and the variance of each partition."""
    partitions, width = extent(data, "data")
    require_extent(dst, "dst", (partitions, 2))
    if width % 3:
        raise NkiValidationError(f"data must hold triples from bn_stats, but has {width} elements per partition")
    counts, means, deviations = floats(data).reshape(partitions, -1, 3).transpose(2, 0, 1)
    total = counts.sum(axis=1)
    mean = (counts * means).sum(axis=1) / total
    variance = (deviations + counts * np.square(means - mean[:, None])).sum(axis=1) / total
    dst._write(np.stack([mean, variance], axis=1))
