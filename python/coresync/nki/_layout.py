"""The arithmetic of strided layouts. Strides and offsets count elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import NkiValidationError, OutOfBounds

Shape = tuple[int, ...]
Pattern = Sequence[str | Sequence[str]]  # as in einops: names, with groups of names in tuples


def integer(value: Any, what: str) -> int:
    """`value` as an int, which `what` must be when the kernel is compiled."""
    try:
        return operator.index(value)
    except TypeError:
        raise NkiValidationError(f"{what} must be an integer known at compile time, not {value!r}") from None


def integers(values: Any, what: str) -> Shape:
    """A tuple of ints from a sequence of them, or from a single one."""
    try:
        return tuple(map(operator.index, values))
    except TypeError:
        if hasattr(values, "__index__"):
            return (integer(values, what),)
        raise NkiValidationError(f"{what} must be integers known at compile time, not {values!r}") from None


def as_shape(sizes: Any, count: int | None = None) -> Shape:
    """Checks a shape. If it must hold `count` elements, one size may be -1 and is then inferred."""
    given = shape = integers(sizes, "a shape")
    if count is not None and shape.count(-1) == 1 and 0 not in shape:
        shape = tuple(count // -math.prod(given) if size == -1 else size for size in given)
    if not shape or min(shape) < 1:
        raise NkiValidationError(f"a shape needs one or more sizes, all positive, not {given}")
    if count is not None and math.prod(shape) != count:
        raise NkiValidationError(f"the shape {given} does not hold {count} elements")
    return shape


def dense_strides(shape: Shape, innermost: int = 1) -> Shape:
    """The strides of a row-major layout."""
    strides = [innermost]
    for size in shape[:0:-1]:
        strides.append(strides[-1] * size)
    return tuple(strides[::-1])


def reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """The lowest and the highest element of a layout, relative to its first."""
    low = high = 0
    for size, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return low, high


def reshaped_strides(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """The strides that give the same elements in `new_shape`, or None if that would take a copy."""
    # Merge the dimensions into evenly spaced runs, then cut the new ones from those, innermost first.
    runs: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size > 1:
            merges = bool(runs) and runs[-1][1] == size * stride
            runs.append((runs.pop()[0] * size if merges else size, stride))
    new_strides = []
    left, stride = 1, 1
    for size in reversed(new_shape):
        if left == 1 and size > 1:
            left, stride = runs.pop()
        if left % size:
            return None
        new_strides.append(stride)
        left, stride = left // size, stride * size
    return tuple(reversed(new_strides))


def position(index: Any, size: int, dim: int) -> int:
    """A single index into a dimension of `size`; a negative one counts from the end."""
    at = integer(index, "an index")
    if not -size <= at < size:
        raise OutOfBounds(f"index {at} is out of bounds for dimension {dim}, of size {size}")
    return at % size


def span(start: int, stop: int, step: int, size: int, dim: int) -> tuple[int, NkiValidationError | None]:
    """The length of a slice, and the error for using it if it is empty or passes the end."""
    if step < 1:
        raise NkiValidationError(f"the step of a slice must be positive, not {step}")
    length = (stop - start + step - 1) // step
    if start < 0 or start >= size or start + (length - 1) * step >= size:
        return max(length, 0), OutOfBounds(
            f"the slice {start}:{stop} is out of bounds for dimension {dim}, of size {size}"
        )
    if length < 1:
        return 0, NkiValidationError(f"the slice {start}:{stop} of dimension {dim} is empty")
    return length, None


def slice_bounds(key: slice, size: int) -> tuple[int, int, int]:
    """The start, stop and step of a Python slice, with defaults and negative bounds resolved."""
    start = 0 if key.start is None else integer(key.start, "the start of a slice")
    stop = size if key.stop is None else integer(key.stop, "the end of a slice")
    step = 1 if key.step is None else integer(key.step, "the step of a slice")
    return start + size if start < 0 else start, stop + size if stop < 0 else stop, step


def rearrangement(shape: Shape, source: Pattern, target: Pattern, sizes: Mapping[str, int]) -> tuple[Shape, ...]:
    """An einops pattern in three steps: the shape to split into, the permutation, and the shape to merge into."""
    before, after = ([[part] if isinstance(part, str) else list(part) for part in side] for side in (source, target))
    old_names, new_names = ([name for group in side for name in group] for side in (before, after))
    if len(before) != len(shape):
        raise NkiValidationError(f"the pattern {source} does not have the {len(shape)} dimensions of {shape}")
    if sorted(old_names) != sorted(set(new_names)) or len(old_names) != len(new_names):
        raise NkiValidationError(f"the patterns {source} and {target} must have the same names, once each")
    known: dict[str, int] = {}
    for group, size in zip(before, shape, strict=True):
        if sum(name not in sizes for name in group) > 1:
            raise NkiValidationError(f"fixed_sizes must give the sizes of all but one of {tuple(group)}")
        known.update(zip(group, as_shape([sizes.get(name, -1) for name in group], size), strict=True))
    return (
        tuple(known[name] for name in old_names),
        tuple(old_names.index(name) for name in new_names),
        tuple(math.prod(known[name] for name in group) for group in after),
    )
