"""`nki.compiler`. Kernels can import it, but nothing is compiled here, so it has no names."""

from typing import NoReturn

from ._unsupported import unsupported


def __getattr__(name: str) -> NoReturn:
    raise unsupported("nki.compiler", name, ())
