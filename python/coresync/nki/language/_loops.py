"""Loops, with counts from the source or from registers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._cores import current_core
from .._errors import NkiValidationError
from .._layout import integer
from .._runtime_index import VirtualRegister, check_while_trips

__all__ = ["affine_range", "dynamic_range", "fori_loop", "no_reorder", "sequential_range", "static_range", "while_loop"]

MOST_TRIPS = 10_000_000

Bound = int | VirtualRegister


def static_range(start: int, stop: int | None = None, step: int = 1) -> range:
    """Python's `range`. For a count in a register, use `fori_loop`."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    return range(*(integer(bound, "a bound of an unrolled loop") for bound in bounds))


affine_range = sequential_range = static_range


def dynamic_range(start: Bound, stop: Bound | None = None, step: int = 1) -> Iterator[VirtualRegister]:
    """A range whose bounds may be registers, read once. Its counter is a register that cannot be written."""
    _require_reordering()
    first, end = (0, _value(start)) if stop is None else (_value(start), _value(stop))
    if integer(step, "the step of a loop") < 1:
        raise NkiValidationError(f"the step of a loop must be positive, not {step}")
    counts = range(first, end, step)
    if len(counts) > MOST_TRIPS:
        raise NkiValidationError(
            f"the loop from {first} to {end} has more than {MOST_TRIPS:,} trips; does its bound hold what you expect?"
        )
    return (VirtualRegister(count, frozen=True) for count in counts)


def fori_loop(lower: Bound, upper: Bound, body_fun: Callable[[VirtualRegister], object], step: int = 1) -> None:
    """Calls `body_fun` with each count from `lower` up to `upper`, in a register."""
    for counter in dynamic_range(lower, upper, step):
        # A copy, since the body may write it, to no effect on the loop.
        body_fun(VirtualRegister(counter._get()))


def while_loop(init: VirtualRegister, body_fun: Callable[[VirtualRegister], VirtualRegister]) -> None:
    """While the condition is not zero, calls `body_fun` with a copy of it, for the next condition."""
    _require_reordering()
    condition, trips = _condition(init, "`init`"), 0
    while condition:
        trips += 1
        check_while_trips(trips)
        condition = _condition(body_fun(VirtualRegister(condition)), "the result of the loop's body")


def _value(bound: Bound) -> int:
    if isinstance(bound, VirtualRegister):
        return bound._get()
    return integer(bound, "a loop's bound that is not in a register")


def _condition(register: object, what: str) -> int:
    if not isinstance(register, VirtualRegister):
        raise NkiValidationError(f"{what} must be a register, not {type(register).__name__}")
    return register._get()


@contextmanager
def no_reorder() -> Iterator[None]:
    """A block whose instructions stay in order, as all do here. It may not hold a loop on registers."""
    state = current_core().state
    outer, state["no_reorder"] = state.get("no_reorder", False), True
    try:
        yield
    finally:
        state["no_reorder"] = outer


def _require_reordering() -> None:
    if current_core().state.get("no_reorder"):
        raise NkiValidationError("a loop on registers cannot be inside no_reorder()")
