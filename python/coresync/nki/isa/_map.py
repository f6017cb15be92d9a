"""Instructions that compute each element from the same element of their operands."""

from __future__ import annotations

import numpy as np

from .. import _operators as operators
from .._cores import instruction
from .._dtypes import Array, int32, uint32
from .._errors import NkiValidationError
from .._operators import Operator, Role
from .._tensor import NkiTensor
from ._accumulators import write_and_reduce
from ._constants import engine as Engine
from ._constants import option
from ._constants import reduce_cmd as ReduceCmd
from ._operands import (
    PerPartition,
    apply,
    apply_scalar,
    bits,
    chosen_engine,
    common_extent,
    floats,
    in_psum,
    operator_among,
    operator_for,
    per_partition,
    require_integers,
    require_one_in_sbuf,
    require_target,
    rows,
    write_wrapped,
)

__all__ = [
    "activate2",
    "activation",
    "activation_reduce",
    "exponential",
    "reciprocal",
    "scalar_tensor_tensor",
    "tensor_scalar",
    "tensor_tensor",
]

_ANY_OPERATOR = Role.ARITHMETIC | Role.BITVEC

# What `activate2` may do before its activation function.
_ACTIVATE2_STAGES = (
    (operators.multiply, operators.add),
    (operators.multiply, operators.subtract),
    (operators.multiply, operators.bypass),
    (operators.add, operators.bypass),
    (operators.subtract, operators.bypass),
    (operators.bypass, operators.bypass),
)
_ACTIVATE2_REDUCTIONS = (operators.add, operators.maximum, operators.minimum, operators.abs_max, operators.abs_min)


@instruction
def tensor_tensor(
    dst: NkiTensor,
    data1: NkiTensor,
    data2: NkiTensor,
    op: object,
    engine: Engine = Engine.unknown,
    name: str | None = None,
) -> None:
    """`dst = data1 <op> data2`, in float32, or exactly if all three are 32-bit integers in SBUF."""
    common_extent(dst=dst, data1=data1, data2=data2)
    require_one_in_sbuf(data1=data1, data2=data2)
    op = operator_for(_ANY_OPERATOR, op, "op", arity=2)
    engine = chosen_engine(engine, Engine.vector, Engine.gpsimd)
    tiles = (dst, data1, data2)
    if (engine is Engine.gpsimd or op is operators.power) and in_psum(*tiles):
        raise NkiValidationError(f"{op} runs on the GpSimd engine here, which cannot reach PSUM")

    if op.is_bitvec:
        require_integers(f"for {op}", dst=dst, data1=data1, data2=data2)
        write_wrapped(dst, apply(op, bits(data1), bits(data2)))
    elif has_integer_arithmetic(op, engine, tiles):
        write_wrapped(dst, apply(op, rows(data1).astype(np.int64), rows(data2).astype(np.int64)))
    else:
        dst._write(apply(op, floats(data1), floats(data2)))


def has_integer_arithmetic(op: Operator, engine: Engine, tiles: tuple[NkiTensor, NkiTensor, NkiTensor]) -> bool:
    """Only the GpSimd engine has it, and gets the instruction unless it is asked not to or cannot reach a tile."""
    if not all(tile.dtype is int32 or tile.dtype is uint32 for tile in tiles):
        return False
    gives_fractions = op is operators.divide or (op is operators.power and rows(tiles[2]).min() < 0)
    return engine is not Engine.vector and not in_psum(*tiles) and not gives_fractions


@instruction
def tensor_scalar(
    dst: NkiTensor,
    data: NkiTensor,
    op0: object,
    operand0: PerPartition | None,
    reverse0: bool = False,
    op1: object = None,
    operand1: PerPartition | None = None,
    reverse1: bool = False,
    engine: Engine = Engine.unknown,
    name: str | None = None,
) -> None:
    """`dst = (data <op0> operand0) <op1> operand1`, for operands that are one number for each partition."""
    common_extent(dst=dst, data=data)
    chosen_engine(engine, Engine.vector, Engine.scalar, Engine.gpsimd)
    # AWS's library leaves out either stage of a clamp, by passing None for its operator and its operand.
    first, second = _stage(op0, operand0, 0), _stage(op1, operand1, 1)
    is_bitvec = first.is_bitvec or second.is_bitvec
    if first.is_bitvec != second.is_bitvec and operators.bypass not in (first, second):
        raise NkiValidationError(f"{first} and {second} must be both bitwise or both arithmetic")

    if is_bitvec:
        require_integers("for a bitwise operator", dst=dst, data=data)
    values = bits(data) if is_bitvec else floats(data)
    values = apply_scalar(first, values, operand0, "operand0", reverse0)
    values = apply_scalar(second, values, operand1, "operand1", reverse1)
    if is_bitvec:
        write_wrapped(dst, values)
    else:
        dst._write(values)


def _stage(op: object, operand: object, index: int) -> Operator:
    if op is not None:
        return operator_for(_ANY_OPERATOR, op, f"op{index}")
    if operand is not None:
        raise NkiValidationError(f"operand{index} is given, but op{index} is None")
    return operators.bypass


@instruction
def scalar_tensor_tensor(
    dst: NkiTensor,
    data: NkiTensor,
    op0: object,
    operand0: PerPartition,
    op1: object,
    operand1: NkiTensor,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
    *,
    dtype: object = None,
) -> None:
    """`dst = (data <op0> operand0) <op1> operand1`, for a whole tile `operand1`. The older `dtype` has no effect."""
    common_extent(dst=dst, data=data, operand1=operand1)
    require_one_in_sbuf(data=data, operand1=operand1)
    values = apply_scalar(operator_for(Role.ARITHMETIC, op0, "op0"), floats(data), operand0, "operand0", reverse0)
    dst._write(apply(operator_for(Role.ARITHMETIC, op1, "op1", arity=2), values, floats(operand1), reverse1))


@instruction
def reciprocal(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> None:
    """`dst = 1 / data`."""
    common_extent(dst=dst, data=data)
    dst._write(np.reciprocal(floats(data)))


@instruction
def activation(
    dst: NkiTensor,
    op: object,
    data: NkiTensor,
    bias: PerPartition | None = None,
    scale: PerPartition | None = 1.0,
    reduce_op: object = None,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    name: str | None = None,
) -> None:
    """`dst = op(data * scale + bias)`. The Scalar Engine's accumulators can also sum each partition."""
    common_extent(dst=dst, data=data)
    op = operator_for(Role.ACTIVATION, op, "op")
    if reduce_op is not None:
        operator_among(reduce_op, "reduce_op", operators.add)
    values = floats(data)
    if scale is not None and not (isinstance(scale, float) and scale == 1.0):
        values = apply_scalar(operators.multiply, values, scale, "scale")
    if bias is not None:
        values = apply_scalar(operators.add, values, bias, "bias")
    write_and_reduce(dst, op.function(values), Engine.scalar, operators.add, reduce_cmd, reduce_res)


@instruction
def activation_reduce(
    dst: NkiTensor,
    op: object,
    data: NkiTensor,
    reduce_op: object,
    reduce_res: NkiTensor | None,
    bias: PerPartition | None = None,
    scale: PerPartition = 1.0,
    name: str | None = None,
) -> None:
    """`activation`, with a sum that starts from zero."""
    activation(dst, op, data, bias, scale, reduce_op, reduce_res, ReduceCmd.reset_reduce)


@instruction
def activate2(
    dst: NkiTensor,
    op: object,
    data: NkiTensor,
    imm0: PerPartition,
    imm1: PerPartition,
    op0: object,
    op1: object,
    relu_param: PerPartition = 0.0,
    reverse0: bool = False,
    reverse1: bool = False,
    reduce_op: object = None,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    name: str | None = None,
) -> None:
    """`dst = op((data <op0> imm0) <op1> imm1)`, with a reduction in the Scalar Engine's accumulators."""
    require_target(4)
    partitions, _ = common_extent(dst=dst, data=data)
    op = operator_for(Role.ACTIVATION, op, "op")
    first, second = operators.as_operator(op0, "op0"), operators.as_operator(op1, "op1")
    if (first, second) not in _ACTIVATE2_STAGES:
        raise NkiValidationError(f"(op0, op1) must be one of {list(_ACTIVATE2_STAGES)}, not {(first, second)}")
    if (reverse0 and first is operators.bypass) or (reverse1 and second is operators.bypass):
        raise NkiValidationError("a stage that is nl.bypass has no operands to reverse")
    reduction = operator_among(reduce_op or operators.add, "reduce_op", *_ACTIVATE2_REDUCTIONS)

    values = apply_scalar(first, floats(data), imm0, "imm0", reverse0)
    values = apply_scalar(second, values, imm1, "imm1", reverse1)
    slope: list[Array] = [per_partition(relu_param, "relu_param", partitions)] if op is operators.prelu else []
    write_and_reduce(dst, op.function(values, *slope), Engine.scalar, reduction, reduce_cmd, reduce_res)


@instruction
def exponential(
    dst: NkiTensor,
    src: NkiTensor,
    max_value: PerPartition = 0.0,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCmd = ReduceCmd.idle,
    reduce_init: PerPartition = 0.0,
    name: str | None = None,
) -> None:
    """`dst = exp(src - max_value)`. The Vector Engine's accumulators can also sum each partition."""
    require_target(4)
    common_extent(dst=dst, src=src)
    has_initial = isinstance(reduce_init, NkiTensor) or bool(reduce_init)
    if has_initial and option(ReduceCmd, reduce_cmd) is not ReduceCmd.load_reduce:
        raise NkiValidationError("reduce_init is only for reduce_cmd.load_reduce")
    values = np.exp(apply_scalar(operators.subtract, floats(src), max_value, "max_value"))
    write_and_reduce(dst, values, Engine.vector, operators.add, reduce_cmd, reduce_res, reduce_init)
