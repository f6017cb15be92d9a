"""The enumerations that instructions take as options."""

from __future__ import annotations

from enum import Enum, IntEnum
from typing import TypeVar

from .._errors import NkiValidationError

__all__ = [
    "dge_mode",
    "dma_engine",
    "engine",
    "gpsimd_engine",
    "matmul_perf_mode",
    "nc_version",
    "oob_mode",
    "reduce_cmd",
    "scalar_engine",
    "tensor_engine",
    "unknown_engine",
    "vector_engine",
]

Option = TypeVar("Option", bound=Enum)


class engine(Enum):
    """The engines of a core; `unknown` leaves the choice to the compiler."""

    unknown = 0
    tensor = 1
    scalar = 2
    gpsimd = 3
    dma = 4
    vector = 5
    sync = 6


class reduce_cmd(Enum):
    """What an instruction does with its engine's accumulators."""

    idle = 0
    reset = 1
    reduce = 2
    reset_reduce = 3
    load_reduce = 4


class dge_mode(Enum):
    """Who generates the descriptors of a DMA transfer. It has no effect on the result."""

    unknown = 0
    swdge = 1
    hwdge = 2
    none = 3


class oob_mode(Enum):
    """What a transfer does when a run-time index is out of bounds."""

    error = 0
    skip = 1


class matmul_perf_mode(Enum):
    """Whether a matmul contracts two rows of FP8 in each partition."""

    none = "none"
    double_row = "double_row"


class nc_version(IntEnum):
    """The generations of NeuronCore, in order."""

    gen2 = 2
    gen3 = 3
    gen4 = 4


class dma_engine(Enum):
    """The engine that carries a `sendrecv`."""

    dma = 1
    gpsimd_dma = 2


tensor_engine = engine.tensor
vector_engine = engine.vector
scalar_engine = engine.scalar
gpsimd_engine = engine.gpsimd
unknown_engine = engine.unknown


def option(kind: type[Option], given: object) -> Option:
    """The member of `kind` that was given as itself, by name or by value; kernels use all three."""
    if isinstance(given, kind):
        return given
    if isinstance(given, (int, str)):
        for member in kind:
            if given in (member.name, member.value):
                return member
    names = ", ".join(member.name for member in kind)
    raise NkiValidationError(f"{given!r} is not a member of nisa.{kind.__name__}, which has {names}")
