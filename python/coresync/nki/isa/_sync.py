"""The instructions at which the two cores meet."""

import operator
from collections.abc import Iterable
from typing import Any

from .._cores import Core, current_core, instruction
from .._errors import NkiValidationError
from .._tensor import NkiTensor
from . import _constants
from ._copy_rules import ONLY_SBUF, require_tensor
from ._operands import require_target

__all__ = ["core_barrier", "sendrecv"]


@instruction
def core_barrier(
    data: NkiTensor,
    cores: Iterable[int] | int,
    engine: _constants.engine = _constants.engine.gpsimd,
    name: str | None = None,
) -> None:
    """Blocks until both cores have arrived. Only accesses to `data` are sure to be ordered by it."""
    core = current_core()
    require_tensor(data, "data")
    engine = _constants.option(_constants.engine, engine)
    members = {_rank(core, member, "cores") for member in (cores if isinstance(cores, Iterable) else [cores])}
    if not members:
        raise NkiValidationError("`cores` is empty; it is usually (0, 1)")
    # AWS's library has barriers of one core, which order nothing.
    if len(members) == 2:
        evaluation = core.evaluation
        evaluation.recording.core_barrier(core.id, data._storage, engine.name, name)
        if evaluation.lowering:
            evaluation.lowering.core_barrier(data._storage, engine.name, name)
        evaluation.meet(core, "barrier")


@instruction
def sendrecv(
    src: NkiTensor,
    dst: NkiTensor,
    send_to_rank: int,
    recv_from_rank: int,
    pipe_id: int,
    dma_engine: _constants.dma_engine = _constants.dma_engine.dma,
    name: str | None = None,
    use_gpsimd_dma: bool = False,
) -> None:
    """Sends `src` to a core and receives `dst` from it. It blocks until that core does the same on this pipe."""
    core = current_core()
    require_tensor(src, "src", ONLY_SBUF)
    require_tensor(dst, "dst", ONLY_SBUF)
    if _layout(src) != _layout(dst):
        raise NkiValidationError(f"`src` has {_layout(src)}, but `dst` has {_layout(dst)}")
    require_target(3)
    ranks = _rank(core, send_to_rank, "send_to_rank"), _rank(core, recv_from_rank, "recv_from_rank")
    pipe = operator.index(pipe_id)
    if not 0 <= pipe < 2**32:
        raise NkiValidationError(f"`pipe_id` is {pipe}, not a number from 0 to {2**32 - 1}")

    if core.evaluation.lowering:
        core.evaluation.lowering.sendrecv(dst, src, _layout(src), ranks, pipe)
    values = src._read().copy()
    if ranks != (core.id, core.id):
        core.evaluation.recording.sendrecv(core.id, _layout(src), ranks, pipe)
        # A core that sends to one core and receives from another can meet nobody.
        place = pipe if ranks[0] == ranks[1] else object()
        layout, theirs = core.evaluation.meet(core, place, (_layout(src), values))
        # Tiles that differ are a finding of the checker, and nothing arrives.
        values = theirs if layout == _layout(dst) else dst._read()
    dst._write(values)


def _layout(tile: NkiTensor) -> str:
    return f"{tile.shape[0]} x {tile.size // max(tile.shape[0], 1)} {tile.dtype.name}"


def _rank(core: Core, value: Any, parameter: str) -> int:
    rank = operator.index(value)
    if not 0 <= rank < core.count:
        launch = "two cores, 0 and 1" if core.count == 2 else "one core; launch it as `kernel[2]` for two"
        raise NkiValidationError(f"`{parameter}` names core {rank}, but the kernel runs on {launch}")
    return rank
