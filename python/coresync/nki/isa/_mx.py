"""Microscaling (MX): groups of 32 small floats, 8 partitions by 4 packed values, that share a power of two."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from .._cores import instruction
from .._dtypes import (
    Array,
    bfloat16,
    float4_e2m1fn_x4,
    float8_e4m3fn_x4,
    float8_e5m2_x4,
    float8_e8m0fnu,
    float16,
    float32,
    pack,
    uint8,
    unpack,
)
from .._errors import NkiValidationError
from .._tensor import NkiTensor
from ._matmul import on_tensor_engine, product_extent, require_fit, write_product
from ._operands import SBUF, extent, floats, require_dtype, require_extent, require_target, rows

__all__ = ["nc_matmul_mx", "quantize_mx"]

_QUADRANT = 32
_GROUP_PARTITIONS = 8
_PACKED = 4

# The largest finite value of each type, and its exponent.
_LARGEST = {float8_e4m3fn_x4: (448.0, 8), float8_e5m2_x4: (57344.0, 15)}

# What each byte of a scale stands for: 2^(byte - 127), and NaN for 255.
_SCALES = np.arange(256, dtype=np.uint8).view(float8_e8m0fnu.numpy).astype(np.float32)


def _scale_partitions(scale: NkiTensor, name: str, partitions: int, width: int) -> Array:
    """Where the groups' scales are: in the first 4 partitions of the quadrant that their data is in."""
    if partitions % _QUADRANT:
        raise NkiValidationError(f"MX data must have a multiple of {_QUADRANT} partitions, not {partitions}")
    quadrants, groups = np.divmod(np.arange(partitions // _GROUP_PARTITIONS), _QUADRANT // _GROUP_PARTITIONS)
    places: Array = quadrants * _QUADRANT + groups
    scale_partitions, scale_width = extent(scale, name, SBUF)
    require_dtype(scale, name, uint8, float8_e8m0fnu)
    if scale_partitions <= places[-1] or scale_width != width:
        raise NkiValidationError(
            f"{name} has the shape {scale.shape}, but must have at least {places[-1] + 1} partitions "
            f"of {width} elements: scales lie in the first 4 partitions of each {_QUADRANT}"
        )
    return places


@instruction
def quantize_mx(dst: NkiTensor, src: NkiTensor, dst_scale: NkiTensor, name: str | None = None) -> None:
    """Scales each group by OCP's rule, so that its largest value has the type's largest exponent, and packs it.

    The references of AWS's kernels expect that rule. `CORESYNC_MX_HEADROOM=1` doubles the scales, as NKI 0.6 does.
    """
    require_target(4)
    partitions, src_width = extent(src, "src", SBUF)
    require_dtype(src, "src", bfloat16, float16)
    if src_width % _PACKED:
        raise NkiValidationError(f"src must have a multiple of {_PACKED} elements per partition, not {src_width}")
    width = src_width // _PACKED
    require_extent(dst, "dst", (partitions, width), SBUF)
    require_dtype(dst, "dst", *_LARGEST)
    places = _scale_partitions(dst_scale, "dst_scale", partitions, width)

    largest, exponent = _LARGEST[dst.dtype]
    if os.environ.get("CORESYNC_MX_HEADROOM") == "1":
        exponent -= 1
    groups = floats(src).reshape(-1, _GROUP_PARTITIONS, width, _PACKED)
    biased_exponents = np.abs(groups).max(axis=1).max(axis=2).view(np.int32) >> 23 & 0xFF
    scales = np.maximum(biased_exponents - exponent, 0)
    scaled = groups / _SCALES[scales][:, None, :, None]
    dst._write(pack(scaled.clip(-largest, largest), dst.dtype))

    # The other partitions may hold the scales of other tiles.
    scale_bytes = rows(dst_scale).copy()
    scale_bytes.view(np.uint8)[places] = scales
    dst_scale._write(scale_bytes)


def _dequantize(data: NkiTensor, scale: NkiTensor, name: str) -> Array:
    """The values as float32, with a row for each of the four packed values of each partition."""
    data, scale = on_tensor_engine(data), on_tensor_engine(scale)
    partitions, width = extent(data, name)
    require_dtype(data, name, float8_e4m3fn_x4, float8_e5m2_x4, float4_e2m1fn_x4)
    places = _scale_partitions(scale, f"{name}_scale", partitions, width)
    scales = _SCALES[rows(scale).view(np.uint8)[places]]
    values = unpack(rows(data), data.dtype).transpose(0, 2, 1).reshape(len(scales), -1, width)
    return np.asarray(values * scales[:, None, :]).reshape(-1, width)


def _contract(left: Array, right: Array) -> Array:
    """`left.T @ right`, to which a row that is all zeros on one side adds nothing, whatever the other side holds.

    The instruction takes whole quadrants, so AWS's kernels pad their weights with zeros and leave the matching rows
    of the other operand unwritten. Those hold NaN here, which would spread to every result.
    """
    product: Array = left.T @ right
    if np.isnan(product).any():
        used = left.any(axis=1) & right.any(axis=1)
        product = left[used].T @ right[used]
    return product


@instruction
def nc_matmul_mx(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    stationary_scale: NkiTensor,
    moving_scale: NkiTensor,
    tile_position: Sequence[int] | None = None,
    tile_size: Sequence[int] | None = None,
    accumulate: bool | None = None,
    name: str | None = None,
) -> None:
    """`nc_matmul` on scaled values. It contracts the partitions and the four values of each element."""
    require_target(4)
    partitions, height, _ = product_extent(dst, stationary, moving)
    require_fit(partitions, height, tile_position, tile_size)
    require_dtype(dst, "dst", float32, bfloat16)
    if height % 2:
        raise NkiValidationError(f"stationary must have an even number of elements per partition, not {height}")
    product = _contract(
        _dequantize(stationary, stationary_scale, "stationary"), _dequantize(moving, moving_scale, "moving")
    )
    write_product(on_tensor_engine(dst), product, accumulate)
