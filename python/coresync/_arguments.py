"""Checks of plain arguments, so that a refusal names the argument."""

import numbers
import operator
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import SupportsIndex, TypeVar

from coresync._errors import InvalidError

T = TypeVar("T")

_LONGEST_SECONDS = 1e9


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"`{name}` must be a {kind.__name__}, not {type(value).__name__}")
    return value


def whole(name: str, value: SupportsIndex, *, least: int = 0, bits: int = 32) -> int:
    """An unsigned integer."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` must be an integer, not {type(value).__name__}") from None
    if not least <= number < 1 << bits:
        raise InvalidError(f"`{name}` must be from {least} to {(1 << bits) - 1}, not {number}")
    return number


def duration(name: str, seconds: float | None) -> timedelta | None:
    if seconds is None:
        return None
    if not isinstance(seconds, numbers.Real):
        raise TypeError(f"`{name}` must be a number of seconds, not {type(seconds).__name__}")
    if not seconds > 0:
        raise InvalidError(f"`{name}` must be a positive number of seconds, not {seconds}")
    return timedelta(seconds=min(float(seconds), _LONGEST_SECONDS))


def byte_count(name: str, size: int | str) -> int:
    """Bytes, or text such as `4K` or `16 MiB`."""
    if not isinstance(size, str):
        return whole(name, size, bits=64)
    match = re.fullmatch(r"([0-9]{1,20})\s*(?:([KMG])(?:I?B)?|B?)", size.strip().upper())
    if match is None:
        raise InvalidError(f"`{name}` must be a whole number of bytes, with K, M or G for powers of 1024, not {size!r}")
    return whole(name, int(match[1]) << {None: 0, "K": 10, "M": 20, "G": 30}[match[2]], bits=64)


def number_text(name: str, value: object) -> str:
    """A number as a `.sync` file writes it."""
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return repr(float(value))
    raise TypeError(f"the constant `{name}` must be one integer or float, not {type(value).__name__}")


def named(name: str, values: Mapping[str, T] | None) -> list[tuple[str, T]]:
    """The items of an optional dictionary whose keys are names."""
    if values is None:
        return []
    if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
        raise TypeError(f"`{name}` must be a dictionary whose keys are names")
    return list(values.items())
