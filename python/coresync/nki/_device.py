"""Lowers a kernel's instructions to the device's fills, copies and reductions, and launches them.

The host has evaluated each instruction first. That validates it, and gives the addresses that come from data.
"""

from __future__ import annotations

import inspect
import math
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._results import RunResult
from . import _operators
from ._columns import IndexedColumns
from ._cores import current_core
from ._dtypes import Array
from ._errors import NkiValidationError, callers
from ._layout import dense_strides
from ._memory import MemoryRegion, Storage, View
from ._recording import at, pattern, recorder
from ._tensor import NkiTensor
from .isa._constants import engine as Engine
from .isa._copy_rules import constant
from .isa._dma import transfer_views
from .isa._map import has_integer_arithmetic
from .isa._operands import chosen_engine

if TYPE_CHECKING:
    from .._core import At, _Typed

_TYPES = {
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "int32": "i32",
    "uint32": "u32",
    "int8": "i8",
    "uint8": "u8",
}
#: What carries the bits of any other type, by its size.
_CARRIERS = {1: "u8", 2: "f16", 4: "u32"}
_OPERATORS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
_FLOAT32 = np.dtype(np.float32)


def _refuse(what: str) -> NkiValidationError:
    return NkiValidationError(
        f"{what} does not run on the GPU, where a direct call takes only copies, `memset`, elementwise sum, product, "
        "max and min, `sendrecv` and `core_barrier`; use `nki.simulate(kernel)`, or set NKI_SIMULATOR=1"
    )


class _Slot(NamedTuple):
    """A storage's tensor on the device."""

    number: int
    is_written: bool


class Lowering:
    def __init__(self, target: int, core_count: int) -> None:
        self._recorder = recorder(target, core_count)
        self._slots: weakref.WeakKeyDictionary[Storage, _Slot] = weakref.WeakKeyDictionary()
        #: Tensors of tiles that the kernel has dropped, by core and size. A loop of tiles then needs few.
        self._free: defaultdict[tuple[int, int], list[int]] = defaultdict(list)

    def add(self, function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        name = function.__name__
        if name in ("core_barrier", "sendrecv"):
            return  # They have lowered themselves, before they blocked.
        lower = getattr(self, f"_lower_{name}", None)
        if lower is None:
            raise _refuse("it")
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        for operand in filter(lambda value: isinstance(value, NkiTensor), bound.arguments.values()):
            if isinstance(operand, IndexedColumns):
                raise _refuse("the result of `indirect()`")
            # The host has already run it, so the indices that it used would be gone.
            if operand._index and getattr(operand._index.source, "_storage", None) is bound.arguments["dst"]._storage:
                raise _refuse("an instruction that overwrites its own indices")
        lower(**bound.arguments)

    def core_barrier(self, data: Storage, engine: str, name: str | None) -> None:
        self._recorder.core_barrier(_here(), self._slot(data).number, engine, name)

    def sendrecv(self, dst: NkiTensor, src: NkiTensor, layout: str, ranks: tuple[int, int], pipe: int) -> None:
        if ranks == (current_core().id,) * 2:
            self._copy(dst._view(), src._view())
        else:
            tiles = self._bits(dst._view(), writes=True), self._bits(src._view())
            self._recorder.sendrecv(_here(), ranks, pipe, layout, tiles)

    def run(self) -> RunResult:
        """Launches the kernel. Every tensor that is still alive then holds the device's results, not the host's."""
        written = {slot.number: storage for storage, slot in self._slots.items() if slot.is_written}
        result = self._recorder.run(list(written))
        for number, data in result.buffers.items():
            written[int(number)].bytes = np.frombuffer(data, np.uint8)
        return result

    def _lower_dma_copy(self, dst: NkiTensor, src: NkiTensor, oob_mode: object, **_: object) -> None:
        self._copy(*transfer_views((dst, src), oob_mode))

    def _lower_tensor_copy(self, dst: NkiTensor, src: NkiTensor, **_: object) -> None:
        self._copy(dst._view(), src._view())

    def _lower_memset(self, dst: NkiTensor, value: float, **_: object) -> None:
        self._fill(dst._view(), constant(value, dst.dtype, "value"))

    def _lower_tensor_tensor(
        self, dst: NkiTensor, data1: NkiTensor, data2: NkiTensor, op: object, engine: object, **_: object
    ) -> None:
        operator = _operators.as_operator(op, "op")
        is_exact = has_integer_arithmetic(operator, chosen_engine(engine, *Engine), (dst, data1, data2))
        if is_exact and not dst.dtype is data1.dtype is data2.dtype:
            raise _refuse("arithmetic that mixes int32 and uint32")
        self._compute(dst, data1, [(op, data2)], dst.dtype.numpy if is_exact else _FLOAT32)

    def _lower_tensor_scalar(
        self, dst: NkiTensor, data: NkiTensor, op0: object, operand0: Any, op1: object, operand1: Any, **_: object
    ) -> None:
        # The four operators commute, so `reverse0` and `reverse1` change nothing.
        self._compute(dst, data, [(op0, operand0), (op1, operand1)], _FLOAT32)

    def _lower_scalar_tensor_tensor(
        self, dst: NkiTensor, data: NkiTensor, op0: object, operand0: Any, op1: object, operand1: Any, **_: object
    ) -> None:
        self._compute(dst, data, [(op0, operand0), (op1, operand1)], _FLOAT32)

    def _compute(self, dst: NkiTensor, data: NkiTensor, stages: list[tuple[object, Any]], dtype: np.dtype[Any]) -> None:
        """Combines `data` with each stage's operand in `dtype`, and rounds to the type of `dst` only at the end."""
        shape = dst.shape[0], dst.size // dst.shape[0]
        total = self._converted(data._view(), dtype)
        for op, operand in stages:
            if op is None:
                continue
            name = _operators.as_operator(op, "op").name
            if name not in _OPERATORS:
                raise _refuse(f"the operator `{name}`")
            if isinstance(operand, NkiTensor):
                term = operand._view()
                if term.dtype != dtype or term.starts is not None:
                    term = self._converted(term, dtype)
                if operand.size != dst.size:
                    term = term._replace(shape=shape, strides=(term.strides[0], 0))
            else:
                term = _scratch((1,), dtype)
                self._fill(term, np.array(operand, dtype))
                term = term._replace(shape=shape, strides=(0, 0))
            self._recorder.transfer(_here(), _OPERATORS[name], self._values(total, writes=True), self._values(term))
        self._copy(dst._view(), total)

    def _converted(self, src: View, dtype: np.dtype[Any]) -> View:
        copy = _scratch(src.shape, dtype)
        self._copy(copy, src)
        return copy

    def _fill(self, dst: View, value: Array) -> None:
        self._recorder.fill(_here(), self._bits(dst, writes=True), int.from_bytes(value.tobytes(), "little"))

    def _copy(self, dst: View, src: View) -> None:
        if 0 in dst.shape:
            return
        # The device has one start for a view, and moves elements in no order.
        if src.starts is not None:
            gathered = _scratch(src.shape, src.dtype)
            for to, row in zip(_rows(gathered), _rows(src), strict=True):
                self._copy(to, row)
            src = gathered
        elif src.storage is dst.storage:
            src = self._converted(src, src.dtype)
        if dst.starts is not None:
            staged = _scratch(dst.shape, src.dtype)
            self._copy(staged, src)
            for to, row in zip(_rows(dst), _rows(staged), strict=True):
                self._copy(to, row)
        else:
            operand = self._bits if dst.dtype == src.dtype else self._values
            self._recorder.transfer(_here(), None, operand(dst, writes=True), operand(src))

    def _bits(self, view: View, writes: bool = False) -> _Typed:
        return self._operand(view, _CARRIERS[view.dtype.itemsize], writes)

    def _values(self, view: View, writes: bool = False) -> _Typed:
        if view.dtype.name not in _TYPES:
            raise _refuse(f"arithmetic or conversion in {view.dtype.name}")
        return self._operand(view, _TYPES[view.dtype.name], writes)

    def _operand(self, view: View, element_type: str, writes: bool) -> _Typed:
        slot = self._slot(view.storage)
        if writes:
            if _repeats_an_address(view):
                raise _refuse("a destination whose pattern overlaps itself")
            self._slots[view.storage] = slot._replace(is_written=True)
        return pattern(slot.number, view), element_type

    def _slot(self, storage: Storage) -> _Slot:
        if storage not in self._slots:
            is_reusable = storage.region is not MemoryRegion.shared_hbm and storage.initial is None
            free = self._free[current_core().id, storage.bytes.size]
            if is_reusable and free:
                number = free.pop()
            else:
                number = self._recorder.tensor(storage.name, storage.shape, storage.itemsize, False)
            if is_reusable:
                weakref.finalize(storage, free.append, number)
            elif storage.initial is not None:
                self._recorder.initialise(number, storage.initial.tobytes())
            self._slots[storage] = _Slot(number, False)
        return self._slots[storage]


def _here() -> At:
    return at(current_core().id, callers())


def _scratch(shape: tuple[int, ...], dtype: np.dtype[Any]) -> View:
    storage = Storage(np.empty(shape, dtype), MemoryRegion.sbuf, "")
    return View(storage, dtype, 0, shape, tuple(stride * dtype.itemsize for stride in dense_strides(shape)))


def _rows(view: View) -> list[View]:
    starts = [row * view.strides[0] for row in range(view.shape[0])] if view.starts is None else view.starts.tolist()
    return [View(view.storage, view.dtype, view.offset + start, view.shape[1:], view.strides[1:]) for start in starts]


def _repeats_an_address(view: View) -> bool:
    axes = sorted((abs(stride), count) for stride, count in zip(view.strides, view.shape, strict=True) if count > 1)
    reach = 0
    for stride, count in axes:
        if stride <= reach:
            # Axes that interleave may still miss one another.
            addresses = sum(np.ix_(*(np.arange(count) * stride for stride, count in axes)))
            return len(np.unique(addresses)) < math.prod(view.shape)
        reach += stride * (count - 1)
    return False
