"""Programs written in Python. The rules are the Rust builder's."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from coresync import _core
from coresync._arguments import instance, whole
from coresync._arrays import DTYPES, element_type, pack
from coresync._errors import InvalidError


def _caller() -> tuple[str, int]:
    """The file and line of the nearest call from outside this module."""
    frame = sys._getframe(1)
    while frame.f_globals is globals() and frame.f_back is not None:
        frame = frame.f_back
    # A file's name need not be UTF-8.
    return frame.f_code.co_filename.encode(errors="replace").decode(), frame.f_lineno or 0


@dataclass(frozen=True, eq=False)
class Thread:
    """A thread of one program. `index` counts from 0, in the order of creation."""

    name: str
    index: int
    _handle: _core.Thread = field(repr=False)


@dataclass(frozen=True, eq=False)
class Counter:
    """A counting semaphore of one program. Any of its threads may use it."""

    name: str
    _handle: _core.Counter = field(repr=False)


def _counter(value: Counter) -> _core.Counter:
    return instance("counter", value, Counter)._handle


def _wait(counter: Counter, name: str, amount: int, timeout_ms: int) -> tuple[_core.Counter, int, int]:
    return _counter(counter), whole(name, amount), whole("timeout_ms", timeout_ms)


@dataclass(frozen=True, eq=False)
class Slice:
    """The elements `start` to `stop` of the buffer `name`. Index it as a list, with no step."""

    name: str
    start: int
    stop: int
    _element: str = field(repr=False)
    _handle: _core.Buffer = field(repr=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self._element]

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, key: SupportsIndex | slice) -> Slice:
        if not isinstance(key, slice):
            start = self._position(key)
            stop = start + 1
        elif key.step in (None, 1):
            start = 0 if key.start is None else self._position(key.start)
            stop = len(self) if key.stop is None else self._position(key.stop)
        else:
            raise InvalidError(f"a range of `{self.name}` is contiguous, so it cannot have the step {key.step}")
        # A list would cut the range short, and so hide the mistake.
        if not 0 <= start < stop <= len(self):
            problem = "is empty" if 0 <= stop <= start <= len(self) else "is out of range"
            raise InvalidError(f"the range {start}:{stop} {problem}: `{self}` has {len(self)} elements")
        return Slice(self.name, self.start + start, self.start + stop, self._element, self._handle)

    def __iter__(self) -> Iterator[Slice]:
        return (self[index] for index in range(len(self)))

    def __str__(self) -> str:
        return f"{self.name}[{self.start}:{self.stop}]"

    def _position(self, index: SupportsIndex) -> int:
        position = operator.index(index)
        return position + len(self) if position < 0 else position


class Buffer(Slice):
    """A buffer of one program. It is also the slice of all its elements."""

    def __str__(self) -> str:
        return self.name


def _range(name: str, value: Slice) -> tuple[_core.Buffer, int, int]:
    if not isinstance(value, Slice):
        raise TypeError(f"`{name}` must be a Buffer or a Slice of one, not {type(value).__name__}")
    return value._handle, value.start, value.stop


class Program:
    """Buffers and threads that have passed every rule, for `check` and `run`. `ProgramBuilder.build` makes one."""

    def __init__(self, handle: _core.Program) -> None:
        self._handle = handle

    @staticmethod
    def builder(profile: str = "generic") -> ProgramBuilder:
        """The same as `ProgramBuilder(profile)`."""
        return ProgramBuilder(profile)

    @property
    def thread_count(self) -> int:
        return self._handle.thread_count

    @property
    def operation_count(self) -> int:
        return self._handle.operation_count

    def __repr__(self) -> str:
        return f"Program(thread_count={self.thread_count}, operation_count={self.operation_count})"


class ProgramBuilder:
    """Builds a `Program`. Findings point at the lines that call it, and a call that breaks a rule raises.

    `profile` is the product whose rules apply, as in a `.sync` file: `"atlas-a3"`, `"neuroncore-v3 lnc 2"`.
    """

    def __init__(self, profile: str = "generic") -> None:
        self._handle = _core.Builder(profile)

    def thread(self, name: str, notifies: int = 0, *, engine: str = "aicpu-ts") -> Thread:
        """Adds a thread with notifies numbered from 0. `engine` is `aicpu-ts` or `cpu-ts`."""
        handle = self._handle.thread(_caller(), name, whole("notifies", notifies), engine)
        return Thread(name, handle.index, handle)

    def counter(self, name: str, initial: int = 0) -> Counter:
        """Adds a counting semaphore, which holds a number from 0 to 2**24 - 1. Only the generic profile has them."""
        return Counter(name, self._handle.counter(_caller(), name, whole("initial", initial)))

    def buffer(self, name: str, count: int, dtype: DTypeLike = "f32") -> Buffer:
        """Adds a shared buffer with no initial value. It reads as zero."""
        return self._add_buffer(name, count, element_type(dtype), None)

    def buffer_with(self, name: str, values: ArrayLike, dtype: DTypeLike | None = None) -> Buffer:
        """Adds a shared buffer that starts with `values`. Its type is `dtype`, or else the array's, or else f32."""
        element = element_type(getattr(values, "dtype", "f32") if dtype is None else dtype)
        packed = pack(values, element, name)
        buffer = self._add_buffer(name, len(packed) // DTYPES[element].itemsize, element, None)
        self._handle.initialise(_caller(), buffer._handle, packed)
        return buffer

    def private_buffer(self, owner: Thread, name: str, count: int, dtype: DTypeLike = "f32") -> Buffer:
        """Adds a buffer that only `owner` may touch, with no initial value."""
        return self._add_buffer(name, count, element_type(dtype), instance("owner", owner, Thread)._handle)

    def _add_buffer(self, name: str, count: int, element: str, owner: _core.Thread | None) -> Buffer:
        count = whole("count", count, bits=64)
        return Buffer(name, 0, count, element, self._handle.buffer(_caller(), name, count, element, owner))

    def initialise(self, buffer: Buffer, values: ArrayLike) -> None:
        """Sets a buffer's initial values: one for each element, or one for all."""
        handle = instance("buffer", buffer, Buffer)._handle
        self._handle.initialise(_caller(), handle, pack(values, buffer._element, buffer.name))

    def expect(self, where: Slice, values: ArrayLike) -> None:
        """States what a range holds at the end: one value for each element, or one for all. `run` judges it."""
        self._handle.expect(_caller(), _range("where", where), pack(values, where._element, where.name))

    def on(self, thread: Thread) -> Operations:
        """Appends operations to a thread."""
        return Operations(self._handle, instance("thread", thread, Thread)._handle)

    def build(self) -> Program:
        """Returns the program. The builder takes no more calls."""
        return Program(self._handle.build())


class Operations:
    """Appends operations to one thread. Each returns this object, so calls chain."""

    def __init__(self, builder: _core.Builder, thread: _core.Thread) -> None:
        self._builder = builder
        self._thread = thread

    def fill(self, dst: Slice, value: float | np.generic) -> Operations:
        """Sets every element of `dst` to `value`."""
        where = _range("dst", dst)
        if np.ndim(value) != 0:
            raise InvalidError("`fill` takes one value; for an array, `copy` from a `buffer_with`")
        bits = int.from_bytes(pack(value, dst._element, dst.name), "little")
        self._builder.fill(_caller(), self._thread, where, bits)
        return self

    def copy(self, dst: Slice, src: Slice) -> Operations:
        """Copies `src` to `dst`. The ranges are equally long, and disjoint or identical."""
        self._builder.copy(_caller(), self._thread, _range("dst", dst), _range("src", src))
        return self

    def copy_async(self, dst: Slice, src: Slice, counter: Counter) -> Operations:
        """Starts a `copy` and goes on. It lands later, in no order with other copies, and then adds 1 to `counter`."""
        self._builder.copy_async(_caller(), self._thread, _range("dst", dst), _range("src", src), _counter(counter))
        return self

    def reduce(self, op: str, dst: Slice, src: Slice) -> Operations:
        """Sets `dst` to `op(dst, src)`, element by element. `op` is `sum`, `prod`, `max` or `min`."""
        self._builder.reduce(_caller(), self._thread, instance("op", op, str), _range("dst", dst), _range("src", src))
        return self

    def record(self, dst: Thread, index: int) -> Operations:
        """Sets notify `index` of `dst`, and never blocks. A record onto a notify that is still set is lost."""
        self._builder.record(_caller(), self._thread, instance("dst", dst, Thread)._handle, whole("index", index))
        return self

    def wait(self, index: int, timeout_ms: int = 0) -> Operations:
        """Blocks until this thread's notify `index` is set, then clears it. A timeout of 0 waits forever."""
        self._builder.wait(_caller(), self._thread, whole("index", index), whole("timeout_ms", timeout_ms))
        return self

    def barrier(
        self, data: Buffer, *, cores: Iterable[Thread] | None = None, engine: str = "unknown", name: str | None = None
    ) -> Operations:
        """Blocks until all of `cores`, or all threads, have arrived. It hands over `data`, a shared buffer.

        All members must give the same `name`. `engine` only shows in reports.
        """
        members = None if cores is None else [instance("cores", core, Thread)._handle for core in cores]
        self._builder.barrier(_caller(), self._thread, instance("data", data, Buffer)._handle, members, engine, name)
        return self

    def add(self, counter: Counter, amount: int) -> Operations:
        """Adds to a counter, and never blocks."""
        self._builder.add(_caller(), self._thread, _counter(counter), whole("amount", amount))
        return self

    def set(self, counter: Counter, value: int) -> Operations:
        """Gives a counter a value, and never blocks."""
        self._builder.set(_caller(), self._thread, _counter(counter), whole("value", value))
        return self

    def await_at_least(self, counter: Counter, value: int, timeout_ms: int = 0) -> Operations:
        """Blocks until a counter is at least `value`, and leaves it as it is. A timeout of 0 waits forever."""
        self._builder.await_at_least(_caller(), self._thread, _wait(counter, "value", value, timeout_ms))
        return self

    def await_exactly(self, counter: Counter, value: int, timeout_ms: int = 0) -> Operations:
        """Blocks until a counter is exactly `value`. It may miss a value that does not stay."""
        self._builder.await_exactly(_caller(), self._thread, _wait(counter, "value", value, timeout_ms))
        return self

    def take(self, counter: Counter, amount: int, timeout_ms: int = 0) -> Operations:
        """Blocks until a counter is at least `amount`, and then takes that away, in one step."""
        self._builder.take(_caller(), self._thread, _wait(counter, "amount", amount, timeout_ms))
        return self

    def delay(self, ms: int) -> Operations:
        """Sleeps on the device clock, to model a late peer. It orders nothing."""
        self._builder.delay(_caller(), self._thread, whole("ms", ms))
        return self
