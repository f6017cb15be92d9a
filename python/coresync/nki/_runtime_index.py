"""Values that are known only when a kernel runs: registers, and the indices of indirect accesses."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ._cores import current_core
from ._dtypes import Array
from ._errors import NkiValidationError, caller

if TYPE_CHECKING:
    from ._tensor import NkiTensor

MOST_WHILE_TRIPS = 100_000


class VirtualRegister:
    """A 32-bit register of an engine. `frozen` marks a loop's counter, which only the loop may change."""

    __slots__ = ("_frozen", "_state")

    def __init__(self, state: int | None = None, frozen: bool = False) -> None:
        self._state = state
        self._frozen = frozen

    def _get(self) -> int:
        if self._state is None:
            raise NkiValidationError("this register has no value yet; give it one with register_load or register_move")
        return self._state

    def _set(self, value: int) -> None:
        if self._frozen:
            raise NkiValidationError("a loop's counter cannot be written; copy it with register_move first")
        if not -(2**31) <= value < 2**32:
            raise NkiValidationError(f"{value} does not fit a 32-bit register")
        self._state = value

    def __bool__(self) -> bool:
        return _condition(self._get() != 0)

    def __eq__(self, other: object) -> bool:
        return _condition(self._get() == other) if isinstance(other, numbers.Real) else self is other

    def __ne__(self, other: object) -> bool:
        return _condition(self._get() != other) if isinstance(other, numbers.Real) else self is not other

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"VirtualRegister({self._state})"


def _condition(holds: bool) -> bool:
    """This is all that we see of `while register:`. Its trips are counted by line: each may use a new register."""
    trips, line = current_core().state.setdefault("while_trips", {}), caller()
    trips[line] = trips.get(line, 0) + 1 if holds else 0
    check_while_trips(trips[line])
    return holds


def check_while_trips(trips: int) -> None:
    """Ends a loop that seems endless."""
    if trips > MOST_WHILE_TRIPS:
        raise NkiValidationError(
            f"the loop's condition is still not zero after {MOST_WHILE_TRIPS:,} trips. If it polls a flag that the "
            "other core sets, use core_barrier or sendrecv: nothing else lets the other core's writes through"
        )


@dataclass(frozen=True, slots=True)
class DynamicSlice:
    """`size` elements from `start`, which may be a register or a tensor of one element."""

    start: int | VirtualRegister | NkiTensor
    size: int


@dataclass(frozen=True, slots=True)
class RuntimeIndex:
    """What moves an indirect view: one index for all of it, or one for each row."""

    source: VirtualRegister | NkiTensor
    step: int  # bytes for each unit of the index
    per_row: bool
    limit: int | None  # the first index out of bounds; None if only the end of the storage bounds it

    def values(self, rows: int) -> Array:
        """The indices as they are now: one, or `rows` of them taken down the columns of their tile."""
        if isinstance(self.source, VirtualRegister):
            return np.array([self.source._get()], np.int64)
        tile = self.source._read()
        return tile.reshape(len(tile), -1).T.ravel()[: rows if self.per_row else 1].astype(np.int64)
