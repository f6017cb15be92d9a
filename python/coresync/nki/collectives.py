"""`nki.collectives`. Kernels can import it, but every collective is refused: only one rank is evaluated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from ._errors import NkiValidationError
from ._unsupported import unsupported
from .language._objects import NKIObject


@dataclass
class ReplicaGroup(NKIObject):
    """Lists of the ranks that take part in a collective together."""

    value: Sequence[Sequence[int]]


def _refused(name: str) -> Callable[..., NoReturn]:
    def collective(*args: object, **kwargs: object) -> NoReturn:
        raise NkiValidationError(
            f"`nki.collectives.{name}` is not supported: it spans several ranks, and coresync evaluates one. "
            "Between the two cores of a rank, use nisa.sendrecv or nisa.core_barrier"
        )

    collective.__name__ = collective.__qualname__ = name
    return collective


all_gather = _refused("all_gather")
all_gather_v = _refused("all_gather_v")
all_reduce = _refused("all_reduce")
all_to_all = _refused("all_to_all")
all_to_all_v = _refused("all_to_all_v")
collective_permute = _refused("collective_permute")
collective_permute_implicit = _refused("collective_permute_implicit")
collective_permute_implicit_current_processing_rank_id = _refused(
    "collective_permute_implicit_current_processing_rank_id"
)
collective_permute_implicit_reduce = _refused("collective_permute_implicit_reduce")
rank_id = _refused("rank_id")
reduce_scatter = _refused("reduce_scatter")


def __getattr__(name: str) -> NoReturn:
    raise unsupported("nki.collectives", name, globals())
