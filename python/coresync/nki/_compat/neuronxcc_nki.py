"""`neuronxcc.nki`, the older NKI. Current kernels still take their annotations from it."""

from typing import NoReturn

from .. import typing

__all__ = ["typing"]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"`neuronxcc.nki.{name}` is of the older NKI, which coresync does not support; import `nki`")
