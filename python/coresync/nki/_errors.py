"""A kernel's mistakes, and the line of the kernel that made them."""

import os
import sys
from types import FrameType
from typing import NamedTuple

from .._errors import Error

_PACKAGE = os.path.dirname(__file__) + os.sep


class Site(NamedTuple):
    file: str
    line: int


class NkiValidationError(Error):
    """A kernel breaks a rule of NKI, or uses what the stand-in does not support."""

    site: Site | None = None
    core = 0
    #: Says which core made the mistake, and in which instruction.
    context = ""

    def __str__(self) -> str:
        place = f"{self.site.file}:{self.site.line}: " if self.site else ""
        return place + self.context + super().__str__()


class OutOfBounds(NkiValidationError, IndexError):
    """An access past the end of a tensor. It ends the evaluation, and becomes an `invalid` finding."""


def is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def caller() -> Site:
    """The innermost line on the stack that is not the stand-in's own."""
    frame = sys._getframe(1)
    while is_ours(frame) and frame.f_back:
        frame = frame.f_back
    return Site(frame.f_code.co_filename, frame.f_lineno)
