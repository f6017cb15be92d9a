"""`nki.isa.constants`: the enumerations of `nki.isa`, under their older home."""

from ._constants import *  # noqa: F403
from ._constants import __all__ as __all__
