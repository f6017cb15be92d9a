"""The functions of `nki.language` that take several instructions, or allocate the result of one."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .. import _operators as operators
from .. import isa
from .._dtypes import DType, as_dtype, float32, uint8, uint32
from .._errors import NkiValidationError
from .._operators import Operator
from .._tensor import NkiTensor, new_tensor
from ..isa._operands import PSUM, SBUF, PerPartition, extent
from ..isa._reduce import Axes, first_reduced_axis
from ._elementwise import common_shape, result_dtype, stretched

__all__ = [
    "all",
    "dropout",
    "matmul",
    "max",
    "mean",
    "min",
    "prod",
    "rand",
    "random_seed",
    "rms_norm",
    "softmax",
    "sum",
    "var",
    "where",
]

# The bits of precision of each type that `rand` can fill.
_PRECISION = {
    "float32": 24,
    "tfloat32": 11,
    "float16": 11,
    "bfloat16": 8,
    "float8_e4m3": 4,
    "float8_e4m3fn": 4,
    "float8_e5m2": 3,
}


def _first_reduced(x: NkiTensor, axis: Axes) -> int:
    extent(x, "x")
    return first_reduced_axis(x.shape, axis)


def _reduce(op: Operator, x: NkiTensor, axis: Axes, dtype: object, keepdims: bool) -> NkiTensor:
    first = _first_reduced(x, axis)
    shape = x.shape[:first] + (1,) * (x.ndim - first if keepdims else 0)
    result = new_tensor(shape, result_dtype(dtype, x), SBUF)
    isa.tensor_reduce(result, op, x, axis, keepdims=keepdims)
    return result


def _converted(x: NkiTensor, dtype: DType) -> NkiTensor:
    return x if x.dtype is dtype else operators.copy(x, dtype)


def sum(x: NkiTensor, axis: Axes, dtype: object = None, keepdims: bool = False) -> NkiTensor:
    """The sum over the last free dimensions, which `axis` names."""
    return _reduce(operators.add, x, axis, dtype, keepdims)


def prod(x: NkiTensor, axis: Axes, dtype: object = None, keepdims: bool = False) -> NkiTensor:
    """The product over the last free dimensions."""
    return _reduce(operators.multiply, x, axis, dtype, keepdims)


def max(x: NkiTensor, axis: Axes, dtype: object = None, keepdims: bool = False) -> NkiTensor:
    """The maximum over the last free dimensions."""
    return _reduce(operators.maximum, x, axis, dtype, keepdims)


def min(x: NkiTensor, axis: Axes, dtype: object = None, keepdims: bool = False) -> NkiTensor:
    """The minimum over the last free dimensions."""
    return _reduce(operators.minimum, x, axis, dtype, keepdims)


def all(x: NkiTensor, axis: Axes, dtype: object = None) -> NkiTensor:
    """1 where the last free dimensions hold no zero, and 0 elsewhere."""
    return _reduce(operators.logical_and, x, axis, dtype, False)


def mean(x: NkiTensor, axis: Axes, dtype: object = None, keepdims: bool = False) -> NkiTensor:
    """The mean over the last free dimensions."""
    total = sum(x, axis, float32, keepdims)
    return operators.divide(total, x.size // total.size, result_dtype(dtype, x))


def var(x: NkiTensor, axis: Axes, dtype: object = None, keepdims: bool = False) -> NkiTensor:
    """The population variance over the last free dimensions. As in NKI, they are always kept."""
    deviations = operators.subtract(x, mean(x, axis, float32, keepdims=True), float32)
    return mean(operators.square(deviations), axis, result_dtype(dtype, x), keepdims=True)


def softmax(x: NkiTensor, axis: Axes = -1, dtype: object = None) -> NkiTensor:
    """Exponentials that sum to 1 over the last free dimensions."""
    powers = operators.exp(operators.subtract(x, max(x, axis, float32, keepdims=True), float32))
    return operators.divide(powers, sum(powers, axis, keepdims=True), result_dtype(dtype, x))


def rms_norm(
    x: NkiTensor,
    w: NkiTensor,
    axis: Axes,
    n: int,
    epsilon: float = 1e-06,
    dtype: object = None,
    compute_dtype: object = None,
) -> NkiTensor:
    """`x * w / sqrt(sum(x * x) / n + epsilon)`. What lies between the steps is float32, or `compute_dtype`."""
    between = float32 if compute_dtype is None else compute_dtype
    scale = sum(operators.square(x, between), axis, keepdims=True)
    isa.activation(scale, operators.rsqrt, scale, bias=epsilon, scale=1 / n)
    return operators.multiply(operators.multiply(x, scale, between), w, result_dtype(dtype, x))


def where(condition: NkiTensor, x: PerPartition, y: PerPartition, dtype: object = None) -> NkiTensor:
    """`x` where the condition is non-zero and `y` elsewhere. Either may be a number."""
    tiles = {name: choice for name, choice in (("x", x), ("y", y)) if isinstance(choice, NkiTensor)}
    shape = common_shape(condition=condition, **tiles)
    element = result_dtype(dtype, *tiles.values()) if tiles else as_dtype(dtype or float32)
    result = new_tensor(shape, element, SBUF)
    if isinstance(y, NkiTensor):
        isa.tensor_copy(result, stretched(y, shape))
    else:
        isa.memset(result, y)
    chosen = stretched(_converted(x, element), shape) if isinstance(x, NkiTensor) else x
    isa.tensor_copy_predicated(result, chosen, stretched(operators.not_equal(condition, 0, uint8), shape))
    return result


def matmul(x: NkiTensor, y: NkiTensor, transpose_x: bool = False) -> NkiTensor:
    """`x @ y`, or `x.T @ y`, as float32 in PSUM."""
    partitions, width = extent(x, "x", SBUF)
    height, depth = (width, partitions) if transpose_x else (partitions, width)
    if extent(y, "y", SBUF)[0] != depth:
        left = "x.T" if transpose_x else "x"
        raise NkiValidationError(f"{left} has {depth} columns, but y, of the shape {y.shape}, has not as many rows")
    if not transpose_x:
        transposed = new_tensor((depth, height), x.dtype, PSUM)
        isa.nc_transpose(transposed, x)
        x = operators.copy(transposed)
    result = new_tensor((height, math.prod(y.shape[1:])), float32, PSUM)
    isa.nc_matmul(result, x, y)
    return result


def dropout(x: NkiTensor, rate: PerPartition, dtype: object = None) -> NkiTensor:
    """`x`, with zero in place of each element with the probability `rate`."""
    extent(x, "x")
    result = new_tensor(x.shape, x.dtype, SBUF)
    isa.dropout(result, x, rate)
    return _converted(result, result_dtype(dtype, x))


def rand(shape: Sequence[int], dtype: object, buffer: object = SBUF, name: str = "") -> NkiTensor:
    """A new tensor of floats that are uniform in [0, 1)."""
    result = new_tensor(shape, dtype, buffer, name)
    if result.dtype not in _PRECISION:
        raise NkiValidationError(f"nl.rand gives fractions, which {result.dtype} cannot hold; nisa.rng gives integers")
    # With no more bits than the type holds, none rounds up to 1.
    precision = _PRECISION[result.dtype]
    words = new_tensor(shape, uint32, SBUF)
    isa.rng(words)
    result[...] = operators.multiply(operators.right_shift(words, 32 - precision), 2.0**-precision, result.dtype)
    return result


def random_seed(seed: NkiTensor) -> None:
    """Seeds `rand` and `dropout` with a tile of one 32-bit element."""
    isa.set_rng_seed(seed)
