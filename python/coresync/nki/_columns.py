"""Tensor indirection: the view that `NkiTensor.indirect` gives."""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from ._cores import current_core
from ._dtypes import Array, cast
from ._errors import NkiValidationError, OutOfBounds
from ._layout import as_shape
from ._tensor import NkiTensor

#: The partitions that share a list of indices: on the tensor engine, and on the others.
TENSOR_ENGINE_GROUP, GROUP = 32, 16


def group_indices(index: NkiTensor, count: int, group: int = GROUP) -> Array:
    """For each partition, the first `count` indices of its group, which holds them down the columns."""
    tile = index._read().reshape(index.shape[0], -1)
    partitions, turns = np.arange(len(tile))[:, None], np.arange(count)
    rows, columns = partitions // group * group + turns % group, turns // group
    if rows.max() >= len(tile) or columns[-1] >= tile.shape[1]:
        raise NkiValidationError(f"a tile of shape {index.shape} lacks {count} indices in each {group} partitions")
    return np.asarray(tile[rows, columns], np.int64)


def check_columns(columns: Array, width: int) -> None:
    """Refuses an index outside the `width` elements of a partition."""
    outside = (columns < 0) | (columns >= width)
    if outside.any():
        first = np.argwhere(outside)[0]
        raise OutOfBounds(
            f"index {columns[tuple(first)]} in partition {first[0]} is out of bounds for its {width} elements"
        )


class IndexedColumns(NkiTensor):
    """Columns of a tile that are chosen at run time. Compute instructions read and write it like any tile."""

    __slots__ = ("_columns", "_tile", "group")

    def __init__(self, tile: NkiTensor, index: NkiTensor, count: int | None) -> None:
        if current_core().target < 4:
            raise NkiValidationError("indirect() needs NeuronCore-v4 or newer")
        if not tile._on_chip or tile.is_indirect():
            raise NkiValidationError("indirect() needs a tile in sbuf or psum that has no run-time index yet")
        if index.shape[0] != tile.shape[0]:
            raise NkiValidationError(f"the index has {index.shape[0]} partitions, but the tile has {tile.shape[0]}")
        shape = as_shape((tile.shape[0], index.size if count is None else count))
        self._bind(tile._storage, shape, tile.dtype, tile.buffer, tile.name)
        self._tile, self._columns, self.group = tile, index, GROUP

    def is_indirect(self) -> bool:
        return True

    def _derive(self, *layout: object) -> NoReturn:
        raise NkiValidationError("the result of indirect() cannot be viewed further")

    def _resolve(self, skip: bool) -> NoReturn:
        raise NkiValidationError("this operand cannot be the result of indirect()")

    def _rows_and_columns(self) -> tuple[Array, Array]:
        rows = self._tile._read().reshape(self.shape[0], -1)
        columns = group_indices(self._columns, self.shape[1], self.group)
        check_columns(columns, rows.shape[1])
        return rows, columns

    def _read(self) -> Array:
        return np.take_along_axis(*self._rows_and_columns(), axis=1)

    def _write(self, values: Array) -> None:
        rows, columns = self._rows_and_columns()
        rows = rows.copy()
        np.put_along_axis(rows, columns, cast(values, self.dtype).reshape(self.shape), axis=1)
        self._tile._write(rows)
