"""Transfers by the DMA engines, which alone reach HBM and can skip rows whose index is out of bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .. import _operators
from .._cores import instruction
from .._dtypes import Array, cast, float32
from .._errors import NkiValidationError
from .._layout import Shape, integer, integers
from .._memory import View
from .._tensor import NkiTensor
from ._constants import dge_mode as DgeMode
from ._constants import engine as Engine
from ._constants import oob_mode as OobMode
from ._constants import option
from ._copy_rules import (
    DMA_REACH,
    ONLY_SBUF,
    convert,
    require_same_dtype,
    require_same_size,
    require_tensor,
)
from ._operands import require_target

__all__ = ["dma_compute", "dma_copy", "dma_transpose"]

MOST_SOURCES = 16
#: By the number of dimensions. Each is its own inverse.
_TRANSPOSITIONS = {2: (1, 0), 3: (2, 1, 0), 4: (3, 1, 2, 0)}


def transfer_views(tensors: Sequence[NkiTensor], oob_mode: object) -> list[View]:
    """The memory of tensors with as many elements, less the rows that any of them skips."""
    skip = option(OobMode, oob_mode) is OobMode.skip
    resolved = [tensor._resolve(skip) for tensor in tensors]
    masks = [mask for _, mask in resolved if mask is not None]
    if not masks:
        return [view for view, _ in resolved]
    parts = math.lcm(*map(len, masks))
    kept = np.logical_and.reduce([np.repeat(mask, parts // len(mask)) for mask in masks])
    return [_keep(view, kept) for view, _ in resolved]


def _keep(view: View, kept: Array) -> View:
    """Cuts a view's elements into as many equal parts as `kept` has flags, and keeps those that it marks."""
    shape, strides = view.shape[1:], view.strides[1:]
    starts = np.arange(view.shape[0], dtype=np.int64) * view.strides[0] if view.starts is None else view.starts
    while len(starts) % len(kept):
        # A part is not whole rows of this view, so its next dimension must be listed too.
        starts = (starts[:, None] + np.arange(shape[0]) * strides[0]).ravel()
        shape, strides = shape[1:], strides[1:]
    starts = starts[np.repeat(kept, len(starts) // len(kept))]
    return view._replace(shape=(len(starts), *shape), strides=(0, *strides), starts=starts)


def _has_row_indices(tensor: NkiTensor) -> bool:
    return tensor._index is not None and tensor._index.per_row


def _check_options(priority: int | None, dge_mode: object, dst: NkiTensor, src: NkiTensor) -> None:
    if priority is not None:
        require_target(4, "priority")
        if not 0 <= integer(priority, "priority") <= 3:
            raise NkiValidationError(f"priority must be from 0 to 3, not {priority}")
    if option(DgeMode, dge_mode) is DgeMode.hwdge:
        require_target(3, "dge_mode.hwdge")
        require_same_dtype(dst, src, "src", " with dge_mode.hwdge")
        if _has_row_indices(dst) or _has_row_indices(src):
            raise NkiValidationError("a vector of indices needs dge_mode.swdge, not hwdge")


@instruction
def dma_copy(
    dst: NkiTensor,
    src: NkiTensor,
    priority: int | None = None,
    oob_mode: OobMode = OobMode.error,
    dge_mode: DgeMode = DgeMode.unknown,
    engine: Engine = Engine.unknown,
    name: str | None = None,
) -> None:
    """Copies between tensors in HBM or SBUF that have as many elements, and converts if their types differ."""
    require_same_size(require_tensor(dst, "dst", DMA_REACH), require_tensor(src, "src", DMA_REACH), "src")
    _check_options(priority, dge_mode, dst, src)
    if option(Engine, engine) not in (Engine.unknown, Engine.sync, Engine.scalar):
        raise NkiValidationError(f"engine must be the sync or the scalar engine, not {engine}")
    source, target = transfer_views((src, dst), oob_mode)
    target.store(convert(source.load(), src.dtype, dst.dtype).reshape(target.shape))


@instruction
def dma_transpose(
    dst: NkiTensor,
    src: NkiTensor,
    axes: Sequence[int] | None = None,
    priority: int | None = None,
    dge_mode: DgeMode = DgeMode.unknown,
    oob_mode: OobMode = OobMode.error,
    name: str | None = None,
) -> None:
    """Copies to SBUF with the first and the last dimension exchanged."""
    require_same_dtype(require_tensor(dst, "dst", ONLY_SBUF), require_tensor(src, "src", DMA_REACH), "src")
    _check_options(priority, dge_mode, dst, src)
    order = _TRANSPOSITIONS.get(src.ndim)
    if order is None:
        raise NkiValidationError(f"src must have 2, 3 or 4 dimensions, not the shape {src.shape}")
    if axes is not None and integers(axes, "axes") != order:
        raise NkiValidationError(f"axes must be {order} for {src.ndim} dimensions, not {axes}")
    if _has_row_indices(src):
        require_target(3, "a transpose with a vector of indices")
    if option(DgeMode, dge_mode) is DgeMode.hwdge and src.dtype.itemsize != 2:
        raise NkiValidationError(f"dge_mode.hwdge transposes only types of 2 bytes, not {src.dtype}")
    shape = tuple(src.shape[dim] for dim in order)
    # Older kernels leave out dimensions of size 1.
    if dst.shape != shape and (dst.shape[0] != shape[0] or _squeezed(dst.shape) != _squeezed(shape)):
        raise NkiValidationError(f"src of shape {src.shape} transposes to {shape}, but dst has {dst.shape}")
    tile = dst if dst.shape == shape else dst.reshape(shape)
    # Seen in the order of `src`, the rows that `src` skips are rows of the tile too.
    source, target = transfer_views(
        (src, tile._derive(src.shape, tuple(tile.strides[d] for d in order), tile.offset)), oob_mode
    )
    target.store(source.load().reshape(target.shape))


def _squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size > 1]


@instruction
def dma_compute(
    dst: NkiTensor,
    srcs: Sequence[NkiTensor],
    reduce_op: object,
    scales: Sequence[float] | None = None,
    unique_indices: bool = True,
    oob_mode: OobMode = OobMode.error,
    name: str | None = None,
) -> None:
    """Adds up to 16 tensors in HBM or SBUF, in float32. With a vector of indices it gathers or scatters the sum."""
    require_tensor(dst, "dst", DMA_REACH)
    if not isinstance(srcs, (list, tuple)) or not 1 <= len(srcs) <= MOST_SOURCES:
        raise NkiValidationError(f"srcs must be a list of 1 to {MOST_SOURCES} tensors")
    for number, src in enumerate(srcs):
        require_same_size(dst, require_tensor(src, f"srcs[{number}]", DMA_REACH), f"srcs[{number}]")
    if _operators.as_operator(reduce_op, "reduce_op") is not _operators.add:
        raise NkiValidationError(f"reduce_op can only be nl.add, not {reduce_op}")
    if scales is not None and list(scales) != [1] * len(srcs):
        raise NkiValidationError(f"scales must be 1.0 for each of the {len(srcs)} sources, not {scales}")
    if any(map(_has_row_indices, (dst, *srcs))) and (len(srcs) != 2 or not unique_indices):
        raise NkiValidationError("with a vector of indices it takes exactly two sources, and unique_indices=True")
    target, *sources = transfer_views((dst, *srcs), oob_mode)
    if target.starts is not None and len(np.unique(target.starts)) < len(target.starts):
        raise NkiValidationError("the indices of dst repeat, so that some of the sums would be lost")
    terms = [convert(view.load(), src.dtype, float32).ravel() for view, src in zip(sources, srcs, strict=True)]
    target.store(cast(sum(terms[1:], terms[0]), dst.dtype).reshape(target.shape))
