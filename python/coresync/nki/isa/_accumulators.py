"""The registers, one for each partition, in which an engine carries a reduction from one instruction to the next."""

from __future__ import annotations

import numpy as np

from .. import _operators as operators
from .._cores import current_core
from .._dtypes import Array
from .._errors import NkiValidationError
from .._operators import Operator
from .._tensor import NkiTensor
from ._constants import engine, option, reduce_cmd
from ._operands import apply, per_partition, require_extent


def reduce_rows(op: Operator, values: Array) -> Array:
    """Reduces the last axis, from left to right where the order matters, and keeps it with a length of 1."""
    if op is operators.abs_max or op is operators.abs_min:
        pick = np.argmax if op is operators.abs_max else np.argmin
        return np.take_along_axis(values, pick(np.abs(values), axis=-1, keepdims=True), axis=-1)
    assert isinstance(op.function, np.ufunc)
    return np.asarray(op.function.reduce(values, axis=-1, keepdims=True), values.dtype)


class Accumulators:
    """The current core's registers in one engine, for an instruction on that many partitions."""

    def __init__(self, owner: engine, partitions: int) -> None:
        self._state = current_core().state
        self._key = f"{owner.name} engine's accumulators"
        self._partitions = partitions

    def read(self) -> Array:
        held: Array | None = self._state.get(self._key)
        if held is None or len(held) < self._partitions:
            raise NkiValidationError(
                f"nothing has set the {self._key} for {self._partitions} partitions; "
                "begin with reduce_cmd=nisa.reduce_cmd.reset_reduce"
            )
        return held[: self._partitions]

    def write(self, values: Array | float) -> None:
        held = self._state.get(self._key)
        if held is None or len(held) < self._partitions:
            held = self._state[self._key] = np.empty((self._partitions, 1), np.float32)
        held[: self._partitions] = values

    def begin(self, command: reduce_cmd, op: Operator, initial: object, initial_name: str) -> None:
        """Resets or loads the registers, if the command says so."""
        if command is reduce_cmd.load_reduce:
            if initial is None:
                raise NkiValidationError(f"reduce_cmd.load_reduce needs {initial_name}")
            self.write(per_partition(initial, initial_name, self._partitions))
        elif command is reduce_cmd.reset or command is reduce_cmd.reset_reduce:
            assert op.identity is not None
            self.write(op.identity)


def write_and_reduce(
    dst: NkiTensor,
    values: Array,
    owner: engine,
    op: Operator,
    command: object,
    reduce_res: NkiTensor | None,
    reduce_init: object = None,
    negate: bool = False,
) -> None:
    """Ends an instruction with a fused reduction, which sees the float32 values before they are cast for `dst`."""
    command = option(reduce_cmd, command)
    if command is reduce_cmd.idle and reduce_res is None:
        dst._write(values)
        return
    registers = Accumulators(owner, len(values))
    registers.begin(command, op, reduce_init, "reduce_init")
    if command is not reduce_cmd.idle and command is not reduce_cmd.reset:
        registers.write(apply(op, registers.read(), reduce_rows(op, values)))
    dst._write(values)
    if reduce_res is not None:
        require_extent(reduce_res, "reduce_res", (len(values), 1))
        reduce_res._write(-registers.read() if negate else registers.read())
