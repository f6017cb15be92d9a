"""The instructions on registers, which steer loops and run-time addresses."""

from __future__ import annotations

import numpy as np

from .._cores import instruction
from .._errors import NkiValidationError
from .._layout import integer
from .._runtime_index import VirtualRegister
from .._tensor import NkiTensor
from ._copy_rules import DMA_REACH, require_tensor

__all__ = ["VirtualRegister", "register_alloc", "register_load", "register_move", "register_store"]


def _register(value: object, role: str) -> VirtualRegister:
    if not isinstance(value, VirtualRegister):
        raise NkiValidationError(f"{role} must be a register from register_alloc, not {type(value).__name__}")
    return value


def _scalar(value: object, role: str) -> NkiTensor:
    tensor = require_tensor(value, role, DMA_REACH)
    if tensor.size != 1:
        raise NkiValidationError(f"{role} must have one element, not the shape {tensor.shape}")
    return tensor


@instruction
def register_alloc(x: int | NkiTensor | VirtualRegister | None = None) -> VirtualRegister:
    """A new register, which holds `x` if that is given."""
    register = VirtualRegister()
    if isinstance(x, NkiTensor):
        register_load(register, x)
    elif x is not None:
        register_move(register, x)
    return register


@instruction
def register_move(dst: VirtualRegister, src: int | VirtualRegister) -> None:
    """Sets a register to a constant, or to another register's value."""
    _register(dst, "dst")._set(src._get() if isinstance(src, VirtualRegister) else integer(src, "the value"))


@instruction
def register_load(dst: VirtualRegister, src: NkiTensor) -> None:
    """Sets a register to the one integer of a tensor in SBUF or HBM."""
    if not _scalar(src, "src").dtype.is_integer:
        raise NkiValidationError(f"src must have an integer type, not {src.dtype}")
    _register(dst, "dst")._set(int(src._read().item()))


@instruction
def register_store(dst: NkiTensor, src: VirtualRegister) -> None:
    """Writes a register to the one element of a tensor in SBUF or HBM."""
    value = np.array(_register(src, "src")._get(), np.int64)
    # A register has bits but no sign, so a store to an integer wraps.
    _scalar(dst, "dst")._write(value.astype(dst.dtype.numpy) if dst.dtype.is_integer else value)
