"""A kernel's mistakes, and the line of the kernel that made them."""

import os
import sys
from types import FrameType
from typing import NamedTuple

from .._errors import Error

_PACKAGE = os.path.dirname(__file__) + os.sep
_MOST_CALLERS = 6


class Site(NamedTuple):
    file: str
    line: int


class NkiValidationError(Error):
    """A kernel breaks a rule of NKI, or uses what the stand-in does not support."""

    #: The kernel's lines that led to it, the innermost first.
    stack: tuple[Site, ...] = ()
    core = 0
    #: Says which core made the mistake, and in which instruction.
    context = ""

    @property
    def site(self) -> Site | None:
        return self.stack[0] if self.stack else None

    def __str__(self) -> str:
        place = f"{self.site.file}:{self.site.line}: " if self.site else ""
        return place + self.context + super().__str__()


class OutOfBounds(NkiValidationError, IndexError):
    """An access past the end of a tensor. It ends the evaluation, and becomes an `invalid` finding."""


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def callers() -> tuple[tuple[str, int], ...]:
    """The kernel's lines on the stack, the innermost first. A core's stack begins at its coroutine."""
    lines: list[tuple[str, int]] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and len(lines) < _MOST_CALLERS:
        if not is_ours(frame):
            lines.append((frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(lines)


def caller() -> Site:
    """The innermost line on the stack that is not the stand-in's own."""
    frame = sys._getframe(1)
    while is_ours(frame) and frame.f_back:
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno)
