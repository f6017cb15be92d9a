"""Copies and fills on chip, by the compute engines."""

from __future__ import annotations

import numpy as np

from .._cores import instruction
from .._dtypes import as_dtype
from .._errors import NkiValidationError
from .._tensor import ON_CHIP, NkiTensor
from ._constants import engine as Engine
from ._copy_rules import constant, convert, require_same_dtype, require_tensor
from ._operands import chosen_engine, common_extent, in_psum, require_integers, require_one_in_sbuf, require_target

__all__ = ["memset", "tensor_copy", "tensor_copy_predicated"]


def _check_engine(given: object, allowed: tuple[Engine, ...], *tiles: NkiTensor) -> Engine:
    engine = chosen_engine(given, *allowed)
    if engine is Engine.gpsimd and in_psum(*tiles):
        raise NkiValidationError("the gpsimd engine cannot reach psum")
    return engine


@instruction
def tensor_copy(
    dst: NkiTensor, src: NkiTensor, engine: Engine = Engine.unknown, name: str | None = None, dtype: object = None
) -> None:
    """Copies a tile in SBUF or PSUM to another, bit for bit unless their types differ."""
    common_extent(dst=dst, src=src)
    # Older kernels repeat the type of `dst`.
    if dtype is not None and as_dtype(dtype) is not dst.dtype:
        raise NkiValidationError(f"dtype is {as_dtype(dtype)}, but dst is {dst.dtype}")
    if _check_engine(engine, (Engine.vector, Engine.scalar, Engine.gpsimd), dst, src) is Engine.scalar:
        require_target(3, "a copy on the scalar engine")
    dst._write(convert(src._read(), src.dtype, dst.dtype))


@instruction
def memset(dst: NkiTensor, value: float, engine: Engine = Engine.unknown, name: str | None = None) -> None:
    """Fills a tile in SBUF or PSUM with a constant."""
    _check_engine(engine, (Engine.vector, Engine.gpsimd), require_tensor(dst, "dst", ON_CHIP))
    dst._write(np.full(dst.shape, constant(value, dst.dtype, "value")))


@instruction
def tensor_copy_predicated(
    dst: NkiTensor, src: NkiTensor | float, predicate: NkiTensor, reverse_pred: bool = False, name: str | None = None
) -> None:
    """Copies a tile or a number where `predicate` is not zero (or, with `reverse_pred`, is); leaves the rest."""
    common_extent(dst=dst, predicate=predicate)
    require_integers("such as uint8", predicate=predicate)
    if isinstance(src, NkiTensor):
        common_extent(dst=dst, src=src)
        require_one_in_sbuf(src=src, predicate=predicate)
        require_same_dtype(dst, src, "src")
        values = src._read().reshape(dst.shape)
    else:
        values = constant(src, dst.dtype, "src")
    chosen = (predicate._read().reshape(dst.shape) != 0) != bool(reverse_pred)
    dst._write(np.where(chosen, values, dst._read()))
