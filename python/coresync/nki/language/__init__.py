"""`nki.language`: types, tensors, loops, and functions on whole tiles."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from .._dtypes import DType as DType
from .._dtypes import bool_ as _bool
from .._operators import *
from .._tensor import NkiTensor as NkiTensor
from .._unsupported import unsupported as _unsupported
from ..dtype import *
from ._creation import *
from ._loops import *
from ._loops import static_range as _range
from ._math import *
from ._objects import NKIObject as NKIObject
from ._program import *
from ._transfers import *

# Not in AWS's reference, but its library uses them.
bool = _bool
range = _range
dtype = DType
tensor = NkiTensor

if not TYPE_CHECKING:  # a type checker would take every name to exist

    def __getattr__(name: str) -> None:
        raise _unsupported("nki.language", name, globals())
