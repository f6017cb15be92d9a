"""One NeuronCore while a kernel is evaluated on it, and what all instructions do alike."""

from __future__ import annotations

import functools
import math
import sys
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np

from ._dtypes import Array
from ._errors import NkiValidationError
from ._memory import MemoryRegion, Storage

if TYPE_CHECKING:
    from ._evaluation import Evaluation

_P = ParamSpec("_P")

#: The checker addresses a tensor's bytes with 32 bits.
MOST_BYTES = 2**32 - 1

RUNNING: ContextVar[Core | None] = ContextVar("core", default=None)


class Core:
    def __init__(self, evaluation: Evaluation, number: int) -> None:
        self.evaluation = evaluation
        self.id = number
        self.count = evaluation.core_count
        #: The NeuronCore version: 2, 3 or 4.
        self.target = evaluation.target
        #: What the engines keep between instructions, under keys that the instructions choose.
        self.state: dict[str, Any] = {}
        self.is_in_instruction = False
        self._shared_allocations: Counter[str] = Counter()

    def allocate(
        self, shape: tuple[int, ...], fill: Array, region: MemoryRegion, name: str = "", *, is_constant: bool = False
    ) -> Storage:
        """A new tensor that holds `fill`, which has its dtype and broadcasts to `shape`.

        In shared HBM the second core gets the storage of the first. `fill` is only a sentinel unless `is_constant`.
        """
        if math.prod(shape) * fill.itemsize > MOST_BYTES:
            raise NkiValidationError(f"a tensor of the shape {shape} passes the limit of 4 GiB")

        def make() -> Storage:
            data = np.empty(shape, fill.dtype)
            data[...] = fill
            storage = Storage(data, region, name)
            if is_constant:
                storage.initial, storage.is_borrowed = storage.bytes, True
            elif region in (MemoryRegion.shared_hbm, MemoryRegion.private_hbm):
                storage.blank = int.from_bytes(fill.tobytes(), sys.byteorder)
            return storage

        if region is not MemoryRegion.shared_hbm:
            return make()
        self._shared_allocations[name] += 1
        return self.evaluation.shared.allocate((name, self._shared_allocations[name]), shape, fill.itemsize, make)


def current_core() -> Core:
    core = RUNNING.get()
    if core is None:
        raise NkiValidationError("this works only inside a kernel: call one that has `@nki.jit`, or use `nki.simulate`")
    return core


class NkiInstruction:
    """What an instruction returns. A core runs its instructions in order here, so every dependency holds."""

    def depends_on(self, *producers: NkiInstruction) -> NkiInstruction:
        return self


_ISSUED = NkiInstruction()


def instruction(function: Callable[_P, object]) -> Callable[_P, Any]:
    """Makes a function one instruction: its accesses are recorded together, and its mistakes carry its name."""
    name = function.__name__

    @functools.wraps(function)
    def issue(*args: _P.args, **kwargs: _P.kwargs) -> Any:
        core = current_core()
        if core.is_in_instruction:
            return function(*args, **kwargs)
        evaluation = core.evaluation
        accesses = evaluation.shared.log
        accesses.clear()
        core.is_in_instruction = True
        try:
            result = function(*args, **kwargs)
            if accesses:
                evaluation.recording.instruction(core.id, name, accesses)
            if evaluation.lowering:
                evaluation.lowering.add(function, args, kwargs)
        except NkiValidationError as error:
            error.context = error.context or f"`{name}`: "
            raise
        except (TypeError, ValueError, AttributeError, IndexError, OverflowError) as error:
            # An operand of the wrong kind, which NumPy or Python has noticed first.
            mistake = NkiValidationError(str(error))
            mistake.context = f"`{name}`: "
            raise mistake from error
        finally:
            core.is_in_instruction = False
        return _ISSUED if result is None else result

    return issue
