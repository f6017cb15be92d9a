"""Runs a kernel's cores as coroutines, which change over wherever one waits for the other."""

from __future__ import annotations

import contextvars
import os
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from greenlet import getcurrent, greenlet

from ._cores import RUNNING, Core
from ._errors import NkiValidationError, Site, is_ours
from ._recording import Recording
from ._shared import SharedHbm

if TYPE_CHECKING:
    from ._device import Lowering

_TARGETS = {"trn1": 2, "inf2": 2, "gen2": 2, "trn2": 3, "gen3": 3, "trn3": 4, "gen4": 4}


def target() -> int:
    """The NeuronCore version that kernels are evaluated for."""
    variable = "NEURON_PLATFORM_TARGET_OVERRIDE"
    name = os.environ.get(variable, "").strip().lower() or "trn3"
    if name not in _TARGETS:
        raise NkiValidationError(f"{variable} is {name!r}, which is none of {', '.join(_TARGETS)}")
    return _TARGETS[name]


class Evaluation:
    def __init__(self, core_count: int) -> None:
        self.core_count = core_count
        self.target = target()
        if self.target == 2 and core_count > 1:
            raise NkiValidationError("NeuronCore-v2 runs a kernel on one core; two need v3 or newer")
        self.shared = SharedHbm()
        self.recording = Recording(self.target, core_count)
        #: Set where the kernel is also to run on the GPU.
        self.lowering: Lowering | None = None
        #: Where each core that is blocked waits, and what it brings.
        self._waiting: dict[int, tuple[Hashable, Any]] = {}
        self._scheduler = getcurrent()

    def meet(self, core: Core, place: Hashable, gift: Any = None) -> Any:
        """Blocks until the other core is at the same `place`, and returns its gift."""
        self._waiting[core.id] = place, gift
        theirs = self._scheduler.switch()
        self.shared.log.clear()
        return theirs

    def run(self, body: Callable[[Core], Any]) -> list[Any] | None:
        """What `body` returns on each core, or `None` if they hang. An exception on either core ends both."""
        results: list[Any] = [None] * self.core_count

        def start(core: Core) -> None:
            RUNNING.set(core)
            # Sentinels and masks make NaN and infinity ordinary values here.
            with np.errstate(all="ignore"):
                results[core.id] = body(core)

        coroutines = [greenlet(start) for _ in results]
        arguments: list[Any] = [Core(self, number) for number in range(self.core_count)]
        for coroutine in coroutines:
            coroutine.gr_context = contextvars.copy_context()
        try:
            while True:
                for number, coroutine in enumerate(coroutines):
                    self._resume(number, coroutine, arguments[number])
                if len(self._waiting) < 2 or self._waiting[0][0] != self._waiting[1][0]:
                    return None if self._waiting else results
                arguments = [self._waiting[1][1], self._waiting[0][1]]
                self._waiting.clear()
        finally:
            for coroutine in filter(None, coroutines):
                coroutine.throw()

    def _resume(self, number: int, coroutine: greenlet, argument: Any) -> None:
        try:
            coroutine.switch(argument)
        except Exception as error:
            _blame(error, number, is_one_of_two=self.core_count > 1)
            raise


def _blame(error: Exception, core: int, *, is_one_of_two: bool) -> None:
    """Says which core an exception comes from, and ends the traceback of a mistake at the kernel's line."""
    if not isinstance(error, NkiValidationError):
        if is_one_of_two and hasattr(error, "add_note"):
            error.add_note(f"on core {core} of the kernel")
        return
    entries, entry = [], error.__traceback__
    while entry:
        entries += [] if is_ours(entry.tb_frame) else [entry]
        entry = entry.tb_next
    if entries:
        error.stack = tuple(Site(entry.tb_frame.f_code.co_filename, entry.tb_lineno) for entry in reversed(entries))
        entries[-1].tb_next = None
    error.core = core
    if is_one_of_two:
        error.context = f"core {core}: {error.context}"
