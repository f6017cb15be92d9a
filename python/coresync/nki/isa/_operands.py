"""Checks the operands of compute instructions, and reads them as arrays with one row for each partition."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._cores import current_core
from .._dtypes import Array, DType, values_in_a_byte
from .._errors import NkiValidationError
from .._memory import MemoryRegion
from .._operators import Operator, Role, as_operator
from .._tensor import PARTITIONS, NkiTensor
from ._constants import engine, option

SBUF = MemoryRegion.sbuf
PSUM = MemoryRegion.psum

#: The partitions, and the elements in each.
Extent = tuple[int, int]

#: A number, or a tile with one number for each partition.
PerPartition = float | NkiTensor

_ROLE_NAMES = {
    Role.ARITHMETIC: "an arithmetic operator",
    Role.ARITHMETIC | Role.BITVEC: "an arithmetic or bitwise operator",
    Role.REDUCTION: "an operator that can reduce",
    Role.ACTIVATION: "an activation function",
}


def extent(tile: object, name: str, region: MemoryRegion | None = None) -> Extent:
    """The extent of the operand `name`, which must be a tile on the chip, and in `region` if one is given."""
    if not isinstance(tile, NkiTensor):
        raise NkiValidationError(f"{name} must be a tile in SBUF or PSUM, not {type(tile).__name__}")
    found = tile._storage.region
    if found is not SBUF and found is not PSUM:
        wanted = region.name.upper() if region else "SBUF or PSUM"
        raise NkiValidationError(f"{name} must be in {wanted}, but is in HBM; only DMA, such as dma_copy, reaches HBM")
    if region is not None and found is not region:
        raise NkiValidationError(f"{name} must be in {region.name.upper()}, but is in {found.name.upper()}")
    shape = tile.shape
    if shape[0] > PARTITIONS:
        raise NkiValidationError(f"{name} has {shape[0]} partitions, and the most is {PARTITIONS}")
    return shape[0], math.prod(shape[1:])


def require_extent(tile: NkiTensor, name: str, wanted: Extent, region: MemoryRegion | None = None) -> None:
    if extent(tile, name, region) != wanted:
        raise NkiValidationError(
            f"{name} has the shape {tile.shape}, but must have {wanted[0]} partitions of {wanted[1]} elements"
        )


def common_extent(region: MemoryRegion | None = None, /, **tiles: NkiTensor) -> Extent:
    """The extent that all the tiles share. Their free dimensions may be cut differently."""
    (first_name, first), *others = tiles.items()
    common = extent(first, first_name, region)
    for name, tile in others:
        if extent(tile, name, region) != common:
            raise NkiValidationError(
                f"{first_name} has the shape {first.shape} and {name} {tile.shape}, "
                "but they must agree in partitions and in elements per partition"
            )
    return common


def in_psum(*tiles: NkiTensor) -> bool:
    """Whether any of the tiles is."""
    return any(tile._storage.region is PSUM for tile in tiles)


def require_one_in_sbuf(**tiles: NkiTensor) -> None:
    """The Vector Engine can read only one tile at a time from PSUM."""
    if all(in_psum(tile) for tile in tiles.values()):
        raise NkiValidationError(f"{' and '.join(tiles)} cannot both be in PSUM; copy one of them to SBUF")


def require_dtype(tile: NkiTensor, name: str, *allowed: DType) -> None:
    if tile.dtype not in allowed:
        raise NkiValidationError(f"{name} must be {' or '.join(allowed)}, but is {tile.dtype}")


def require_integers(why: str, /, **tiles: NkiTensor) -> None:
    for name, tile in tiles.items():
        if not tile.dtype.is_integer:
            raise NkiValidationError(f"{name} must have an integer type {why}, but is {tile.dtype}")


def require_target(version: int, feature: str = "this instruction") -> None:
    target = current_core().target
    if target < version:
        raise NkiValidationError(
            f"{feature} needs NeuronCore-v{version}, and the target is v{target}; "
            f"set NEURON_PLATFORM_TARGET_OVERRIDE=gen{version}"
        )


def chosen_engine(given: object, *allowed: engine) -> engine:
    chosen = engine.unknown if given is None else option(engine, given)
    if chosen is not engine.unknown and chosen not in allowed:
        names = " or ".join(each.name for each in allowed)
        raise NkiValidationError(f"it runs on the {names} engine, not on the {chosen.name} engine")
    return chosen


def operator_for(role: Role, spec: object, name: str, arity: int | None = None) -> Operator:
    """The operator `spec`, which must be able to play (one of) `role`."""
    op = as_operator(spec, name)
    if not op.role & role:
        raise NkiValidationError(f"{name} must be {_ROLE_NAMES[role]}, which {op} is not")
    if arity is not None and op.arity != arity:
        raise NkiValidationError(f"{name} must take {arity} operands, and {op} takes {op.arity}")
    return op


def operator_among(spec: object, name: str, *allowed: Operator) -> Operator:
    op = as_operator(spec, name)
    if op not in allowed:
        raise NkiValidationError(f"{name} must be {' or '.join(map(str, allowed))}, not {op}")
    return op


def rows(tile: NkiTensor) -> Array:
    """The elements in their own type. They may be the tile's own memory, so they must not be changed."""
    return tile._read().reshape(tile.shape[0], math.prod(tile.shape[1:]))


def floats(tile: NkiTensor) -> Array:
    """The rows as float32. They are contiguous, since NumPy's order of summation depends on the layout."""
    dtype = tile.dtype
    if dtype.is_packed:
        raise NkiValidationError(f"only nc_matmul_mx computes with the packed type {dtype}")
    if dtype.is_float and dtype.itemsize == 1:
        return values_in_a_byte(dtype).take(rows(tile).view(np.uint8))
    return np.ascontiguousarray(rows(tile), np.float32)


def bits(tile: NkiTensor) -> Array:
    """The rows of an integer tile as bit patterns, widened with zeros to 32 bits."""
    return rows(tile).view(f"u{tile.dtype.itemsize}").astype(np.uint32, copy=False)


def write_wrapped(dst: NkiTensor, integers: Array) -> None:
    """Writes the low bits of each integer, where an ordinary write would saturate."""
    dst._write(integers.astype(dst.dtype.numpy, copy=False))


def number(value: Any, name: str) -> float:
    if not isinstance(value, (int, float, np.generic)) or isinstance(value, str):
        raise NkiValidationError(f"{name} must be a number, not {type(value).__name__}")
    return float(value)


def whole_number(value: Any, name: str) -> int:
    if not number(value, name).is_integer():
        raise NkiValidationError(f"{name} must be an integer, not {value}")
    return int(value)


def per_partition(operand: object, name: str, partitions: int) -> Array:
    """A number, or a tile with one for each partition, as float32 that broadcasts along the rows."""
    if not isinstance(operand, NkiTensor):
        return np.array(number(operand, name), np.float32)
    require_extent(operand, name, (partitions, 1))
    return floats(operand)


def per_partition_bits(operand: object, name: str, partitions: int) -> Array:
    """The same for a bitwise operator."""
    if not isinstance(operand, NkiTensor):
        return np.array(whole_number(operand, name) & 0xFFFFFFFF, np.uint32)
    require_extent(operand, name, (partitions, 1))
    require_integers("for a bitwise operator", **{name: operand})
    return bits(operand)


def apply(op: Operator, left: Array, right: Array, reverse: bool = False) -> Array:
    """`left <op> right` in the type of `left`, so that a comparison gives 0 or 1."""
    result = op.function(right, left) if reverse else op.function(left, right)
    return result.astype(left.dtype, copy=False)


def apply_scalar(op: Operator, values: Array, operand: object, name: str, reverse: bool = False) -> Array:
    """`values <op> operand`, for an operand that is a number or has one for each partition."""
    if op.arity == 1:
        return op.function(values).astype(values.dtype, copy=False)
    read = per_partition_bits if op.is_bitvec else per_partition
    return apply(op, values, read(operand, name, len(values)), reverse)
