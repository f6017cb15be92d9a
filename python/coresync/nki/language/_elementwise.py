"""What calling an operator on tiles does: `nl.add(x, y)` issues the instruction that fits its operands."""

from __future__ import annotations

import functools

import numpy as np

from .. import _operators as operators
from .._dtypes import DType, as_dtype
from .._errors import NkiValidationError
from .._operators import Operator, Role
from .._tensor import NkiTensor, new_tensor
from ..isa._copy import tensor_copy
from ..isa._map import activation, tensor_scalar, tensor_tensor
from ..isa._operands import SBUF, PerPartition, extent
from ._transfers import broadcast_to

_COMPARISONS = (
    operators.equal,
    operators.not_equal,
    operators.less,
    operators.less_equal,
    operators.greater,
    operators.greater_equal,
)


class Comparison(NkiTensor):
    """What a comparison returns. AWS's examples write `assert nl.equal(x, y)`; any other tensor is simply true."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return bool(self._read().all())


def result_dtype(dtype: object, *tiles: NkiTensor) -> DType:
    """The type that was asked for, or else that of the first tile; one of floats goes before one of integers."""
    if dtype is not None:
        return as_dtype(dtype)
    return next((tile.dtype for tile in tiles if tile.dtype.is_float), tiles[0].dtype)


def _with_rank(tile: NkiTensor, rank: int) -> NkiTensor:
    """New dimensions of 1 go after the partitions, which always stay first."""
    while tile.ndim < rank:
        tile = tile.expand_dim(1)
    return tile


def common_shape(**tiles: NkiTensor) -> tuple[int, ...]:
    """The shape that the tiles broadcast to."""
    for name, tile in tiles.items():
        extent(tile, name)
    rank = max(tile.ndim for tile in tiles.values())
    try:
        return np.broadcast_shapes(*(_with_rank(tile, rank).shape for tile in tiles.values()))
    except ValueError:
        shapes = " and ".join(f"{name} {tile.shape}" for name, tile in tiles.items())
        raise NkiValidationError(f"the shapes of {shapes} do not broadcast together") from None


def stretched(tile: NkiTensor, shape: tuple[int, ...]) -> NkiTensor:
    return broadcast_to(_with_rank(tile, len(shape)), shape)


@functools.cache
def _as_activation(op: Operator) -> Operator:
    """NKI builds some functions from several instructions, the sine of any angle among them. Here each takes one."""
    return Operator(op.name, np.sin if op is operators.sin else op.function, 1, Role.ACTIVATION)


def unary(op: Operator, x: NkiTensor, dtype: object = None) -> NkiTensor:
    if op in (operators.average, operators.bypass, operators.prelu):
        raise NkiValidationError(f"{op} is only for the `op` of an instruction, and cannot be called")
    extent(x, f"the operand of {op}")
    result = new_tensor(x.shape, result_dtype(dtype, x), SBUF)
    if op is operators.copy:
        tensor_copy(result, x)
    elif op.is_bitvec:
        tensor_scalar(result, x, op, None)
    else:
        activation(result, _as_activation(op), x)
    return result


def binary(op: Operator, x: PerPartition, y: PerPartition, dtype: object = None) -> NkiTensor:
    tiles = {name: operand for name, operand in (("x", x), ("y", y)) if isinstance(operand, NkiTensor)}
    if not tiles:
        raise NkiValidationError(f"{op} needs a tile as at least one of its operands")
    shape = common_shape(**tiles)
    result = new_tensor(shape, result_dtype(dtype, *tiles.values()), SBUF)
    if len(tiles) == 2:
        tensor_tensor(result, stretched(tiles["x"], shape), stretched(tiles["y"], shape), op)
    elif "x" in tiles:
        tensor_scalar(result, tiles["x"], op, y)
    else:
        tensor_scalar(result, tiles["y"], op, x, reverse0=True)
    if op in _COMPARISONS:
        result.__class__ = Comparison
    return result
