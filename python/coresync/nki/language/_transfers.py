"""Loads, stores and changes of layout, each made of a few instructions."""

from __future__ import annotations

from collections.abc import Sequence

from .. import isa
from .._dtypes import as_dtype
from .._errors import NkiValidationError
from .._layout import as_shape
from .._tensor import ON_CHIP, NkiTensor
from ..isa._copy_rules import HBM, require_tensor
from ._creation import empty_like, fill, ndarray, psum, sbuf

__all__ = ["broadcast_to", "expand_dims", "gather_flattened", "load", "load_transpose2d", "store", "transpose"]


def _in_sbuf(tile: NkiTensor, dtype: object = None) -> NkiTensor:
    """The tile itself, or a copy if it is in PSUM or must change type."""
    if tile.buffer is sbuf and (dtype is None or as_dtype(dtype) is tile.dtype):
        return tile
    copy = empty_like(tile, dtype, sbuf)
    isa.tensor_copy(copy, tile)
    return copy


def _transposed_shape(tensor: NkiTensor) -> tuple[int, ...]:
    if tensor.ndim != 2:
        raise NkiValidationError(f"only a tensor of two dimensions can be transposed, not the shape {tensor.shape}")
    return tensor.shape[::-1]


def assign(dst: NkiTensor, value: NkiTensor | float) -> None:
    """`dst[...] = value`, for any two regions or a number."""
    if not isinstance(value, NkiTensor):
        fill(dst, value)
    elif dst._on_chip and value._on_chip:
        isa.tensor_copy(dst, value)
    elif not _has_same_rows(dst, value):
        raise NkiValidationError(f"a value of shape {value.shape} does not fit a destination of shape {dst.shape}")
    elif dst.buffer is psum:
        isa.tensor_copy(dst, load(value.reshape(dst.shape)))
    else:
        isa.dma_copy(dst, _in_sbuf(value) if value._on_chip else value)


def _has_same_rows(a: NkiTensor, b: NkiTensor) -> bool:
    """Stricter than `dma_copy`, which would take a matrix for its transpose."""
    squeezed_a, squeezed_b = ([size for size in tensor.shape if size > 1] for tensor in (a, b))
    return a.size == b.size and (a.shape[0] == b.shape[0] or squeezed_a[:1] == squeezed_b[:1])


def load(src: NkiTensor, dtype: object = None) -> NkiTensor:
    """A new tile in SBUF with the values of a tensor in HBM."""
    tile = empty_like(require_tensor(src, "src", HBM), dtype, sbuf)
    isa.dma_copy(tile, src)
    return tile


def store(dst: NkiTensor, value: NkiTensor) -> None:
    """Writes a tile to a tensor in HBM."""
    assign(require_tensor(dst, "dst", HBM), require_tensor(value, "value", ON_CHIP))


def load_transpose2d(src: NkiTensor, dtype: object = None) -> NkiTensor:
    """A new tile in SBUF with the transpose of a matrix in HBM."""
    tile = ndarray(_transposed_shape(require_tensor(src, "src", HBM)), src.dtype)
    isa.dma_transpose(tile, src)
    return _in_sbuf(tile, dtype)


def transpose(x: NkiTensor, dtype: object = None) -> NkiTensor:
    """The transpose of a tile: in PSUM, or in SBUF if `dtype` converts it."""
    tile = ndarray(_transposed_shape(require_tensor(x, "x", ON_CHIP)), x.dtype, psum)
    isa.nc_transpose(tile, _in_sbuf(x))
    return tile if dtype is None or as_dtype(dtype) is x.dtype else _in_sbuf(tile, dtype)


def broadcast_to(x: NkiTensor, shape: Sequence[int], dtype: object = None) -> NkiTensor:
    """A tile of `shape` that repeats the dimensions of size 1 of `x`, the partition dimension included."""
    old, new = require_tensor(x, "x", ON_CHIP).shape, as_shape(shape)
    if len(old) != len(new) or any(size not in (1, wanted) for size, wanted in zip(old, new, strict=True)):
        raise NkiValidationError(f"cannot broadcast the shape {old} to {new}")
    if old == new and (dtype is None or as_dtype(dtype) is x.dtype):
        return x
    source, tile = _in_sbuf(x), ndarray(new, x.dtype if dtype is None else dtype)
    strides = tuple(stride if size > 1 else 0 for size, stride in zip(old, source.strides, strict=True))
    isa.dma_copy(tile, source._derive(new, strides, source.offset))
    return tile


def expand_dims(x: NkiTensor, axis: int) -> NkiTensor:
    """A view with a new dimension of size 1 at `axis`."""
    return require_tensor(x, "x").expand_dim(axis)


def gather_flattened(data: NkiTensor, indices: NkiTensor, axis: int = 0, dtype: object = None) -> NkiTensor:
    """In each partition, the elements that `indices` names in the flattened free dimensions of `data`."""
    if axis != 0:
        raise NkiValidationError(f"`axis` can only be 0, not {axis}")
    tile = ndarray(require_tensor(indices, "indices").shape, require_tensor(data, "data", ON_CHIP).dtype)
    isa.nc_n_gather(tile, _in_sbuf(data), indices)
    return _in_sbuf(tile, dtype)
