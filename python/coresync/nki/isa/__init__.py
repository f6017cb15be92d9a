"""`nki.isa`: the instructions of a NeuronCore."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from .._cores import NkiInstruction as NkiInstruction
from .._errors import NkiValidationError as NkiValidationError
from .._unsupported import unsupported as _unsupported
from . import constants as constants
from ._constants import *
from ._copy import *
from ._dma import *
from ._gather import *
from ._map import *
from ._matmul import *
from ._mx import *
from ._random import *
from ._reduce import *
from ._registers import *
from ._search import *
from ._select import *
from ._sync import *
from ._version import *

if not TYPE_CHECKING:  # a type checker would take every name to exist

    def __getattr__(name: str) -> None:
        raise _unsupported("nki.isa", name, globals())
