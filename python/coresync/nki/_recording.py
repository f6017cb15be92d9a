"""Hands an evaluation's accesses and meetings to the Rust core, which checks them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .._core import At, Recorder
from .._results import CheckResult
from ._errors import OutOfBounds, callers
from ._memory import Access, MemoryRegion, Storage, View

if TYPE_CHECKING:
    from .._core import _Pattern


def recorder(target: int, core_count: int) -> Recorder:
    return Recorder(f"neuroncore-v{target} lnc {core_count}")


@functools.lru_cache(maxsize=1 << 14)
def at(core: int, stack: tuple[tuple[str, int], ...]) -> At:
    return At(core, [(file.encode(errors="backslashreplace").decode(), line) for file, line in stack])


def pattern(tensor: int, view: View) -> _Pattern:
    if view.starts is None:
        return tensor, [view.offset], view.strides, view.shape, view.dtype.itemsize
    return tensor, (view.starts + view.offset).tolist(), view.strides[1:], view.shape[1:], view.dtype.itemsize


class Recording:
    def __init__(self, target: int, core_count: int) -> None:
        self._recorder = recorder(target, core_count)
        self._can_race = core_count > 1
        self._tensors: dict[Storage | MemoryRegion, int] = {}
        self._written: set[Storage] = set()
        #: For each instruction that writes: the views, with what they held before.
        self._undo_log: list[list[tuple[View, bytes]]] = []

    def instruction(self, core: int, name: str, accesses: list[Access]) -> None:
        reads, writes, undo = [], [], []
        for view, replaced in accesses:
            storage = view.storage
            footprint = pattern(self._tensor(storage), view)
            if replaced is None:
                reads.append(footprint)
                continue
            writes.append(footprint)
            undo.append((view, replaced))
            # Only a tensor that is written can have a race, whose grade may depend on what it held before.
            if self._can_race and storage.initial is not None and storage not in self._written:
                self._written.add(storage)
                self._recorder.initialise(self._tensor(storage), storage.initial.tobytes())
        self._recorder.evaluated(at(core, callers()), name, reads, writes)
        if undo and self._can_race:
            self._undo_log.append(undo)

    def core_barrier(self, core: int, data: Storage, engine: str, name: str | None) -> None:
        # Each core has private tensors of its own, so all of one region count as the same other tensor.
        tensor = self._tensor(data if data.region is MemoryRegion.shared_hbm else data.region)
        self._recorder.core_barrier(at(core, callers()), tensor, engine, name)

    def sendrecv(self, core: int, layout: str, ranks: tuple[int, int], pipe: int) -> None:
        self._recorder.sendrecv(at(core, callers()), ranks, pipe, layout, None)

    def check(self) -> CheckResult:
        return self._recorder.check(None, self._bits())

    def check_until(self, fault: OutOfBounds) -> CheckResult:
        return self._recorder.check((at(fault.core, fault.stack), fault.context + fault.args[0]), self._bits())

    def _bits(self) -> Iterator[tuple[int, list[bytes]]]:
        """What each write stored, found by undoing the writes on copies of their tensors, the last first."""
        copy_of = functools.cache(lambda storage: Storage(storage.bytes.copy(), storage.region, storage.name))
        while self._undo_log:
            stored = []
            for original, replaced in reversed(self._undo_log.pop()):
                view = original._replace(storage=copy_of(original.storage))
                stored.append(view.load().tobytes())
                values = np.frombuffer(replaced, view.dtype)
                view.store(values.reshape(view.shape if values.size > 1 else ()))
            yield len(self._undo_log), stored[::-1]

    def _tensor(self, key: Storage | MemoryRegion) -> int:
        if key not in self._tensors:
            if isinstance(key, Storage):
                number = self._recorder.tensor(key.name, key.shape, key.itemsize, key.initial is not None)
            else:
                number = self._recorder.tensor(key.name, (1,), 1, False)
            self._tensors[key] = number
        return self._tensors[key]
