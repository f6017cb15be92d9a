"""A stand-in for AWS's `nki`, which runs kernels unchanged and checks them for races between the cores."""

from typing import TYPE_CHECKING

from . import collectives, compiler, dtype, isa, language, meta, typing
from ._errors import NkiValidationError
from ._install import install
from ._kernel import Kernel, KernelError, KernelResult, KernelWarning, check, jit, simulate
from ._unsupported import unsupported
from .typing import tensor

__all__ = [
    "Kernel",
    "KernelError",
    "KernelResult",
    "KernelWarning",
    "NkiValidationError",
    "check",
    "collectives",
    "compiler",
    "dtype",
    "install",
    "isa",
    "jit",
    "language",
    "meta",
    "simulate",
    "tensor",
    "typing",
]


def pytest_load_initial_conftests() -> None:
    """The hook by which `pytest -p coresync.nki` installs the stand-in before any test file is imported."""
    install()


# Hidden from type checkers, which would otherwise accept any attribute.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise unsupported("nki", name, __all__)
