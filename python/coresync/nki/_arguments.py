"""Turns a caller's arrays into tensors in shared HBM, and a kernel's tensors back into arrays."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import sys
from collections.abc import Callable
from enum import Enum
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._core import MOST_BYTES
from ._dtypes import dtype_of
from ._errors import NkiValidationError
from ._memory import Array, MemoryRegion, Storage
from ._shared import SharedHbm
from ._tensor import NkiTensor
from .language._objects import NKIObject

#: Their objects, such as data types, are passed as they are.
_LIBRARIES = {"coresync", "numpy", "ml_dtypes", "torch", "jax"}


def rebuild(value: Any, name: str, convert: Callable[[Any, str], Any], seen: dict[int, Any]) -> Any:
    """A copy of nested containers and objects, with `convert` applied to all else that they hold."""
    if id(value) in seen:
        return seen[id(value)]
    if isinstance(value, list | tuple):
        items = [rebuild(item, f"{name}[{index}]", convert, seen) for index, item in enumerate(value)]
        result = seen[id(value)] = getattr(type(value), "_make", type(value))(items)
    elif isinstance(value, dict):
        result = seen[id(value)] = copy.copy(value)
        result.update({key: rebuild(item, f"{name}[{key!r}]", convert, seen) for key, item in value.items()})
    elif _is_record(value):
        result = seen[id(value)] = copy.copy(value)
        for key in _fields(value):
            # A frozen dataclass refuses a plain `setattr`.
            object.__setattr__(result, key, rebuild(getattr(value, key), f"{name}.{key}", convert, seen))
    else:
        result = convert(value, name)
    return result


def _is_record(value: Any) -> bool:
    """Whether it is an object of the user's that holds values, rather than code, an array or a constant."""
    if isinstance(value, NkiTensor | Enum | type) or hasattr(value, "__array__"):
        return False
    if isinstance(value, NKIObject | SimpleNamespace):
        return True
    package = type(value).__module__.partition(".")[0]
    return not callable(value) and package not in sys.stdlib_module_names and package not in _LIBRARIES


def _fields(record: Any) -> list[str]:
    declared = [field.name for field in dataclasses.fields(record)] if dataclasses.is_dataclass(record) else []
    return [name for name in dict.fromkeys([*declared, *getattr(record, "__dict__", ())]) if hasattr(record, name)]


class Arguments:
    """The arrays of one call."""

    def __init__(self, shared: SharedHbm, core_count: int) -> None:
        self._shared = shared
        # What a kernel finds in `x.buffer`, as under AWS's simulator.
        self._buffer = MemoryRegion.shared_hbm if core_count > 1 else MemoryRegion.private_hbm
        #: By the identity of the caller's array: the NumPy array over its memory, and its tensor.
        self._imported: dict[int, tuple[Array, NkiTensor]] = {}
        self._torch: Any = None

    def for_a_core(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Objects are copied, since a kernel may change them and each core is a program of its own."""
        seen: dict[int, Any] = {}
        return {name: rebuild(value, name, self._import, seen) for name, value in arguments.items()}

    def require_no_partial_overlap(self) -> None:
        """Such arguments are separate tensors here, so a race between them would be missed."""
        for (a, first), (b, second) in itertools.combinations(self._imported.values(), 2):
            is_written = not (first._storage.is_borrowed and second._storage.is_borrowed)
            if is_written and first._storage is not second._storage and np.shares_memory(a, b):
                raise NkiValidationError(
                    f"the arguments `{first.name}` and `{second.name}` share part of their memory, and the kernel "
                    "writes one of them; pass a copy, or pass the whole array and slice it in the kernel"
                )

    def write_back(self) -> None:
        """Gives the caller's arrays what the kernel stored in them."""
        for array, tensor in self._imported.values():
            if not tensor._storage.is_borrowed and array.flags.writeable:
                array[...] = tensor._read().view(array.dtype.newbyteorder("=")).reshape(array.shape)

    def export(self, result: Any, *, like_the_inputs: bool) -> Any:
        """NumPy arrays in place of tensors; or, `like_the_inputs`, PyTorch's if any argument was one."""

        def convert(value: Any, _name: str) -> Any:
            if not isinstance(value, NkiTensor):
                return value
            array = np.array(value._read(), order="C")
            if not (like_the_inputs and self._torch):
                return array.view(value.dtype.host)
            dtype = getattr(self._torch, array.dtype.name, None)
            if dtype is None:
                raise NkiValidationError(f"the kernel returns a tensor of {array.dtype.name}, which PyTorch lacks")
            return self._torch.from_numpy(array.view(f"u{array.itemsize}")).view(dtype)

        return rebuild(result, "", convert, {})

    def _import(self, value: Any, name: str) -> Any:
        if id(value) not in self._imported:
            array = self._as_array(value)
            if array is None:
                return value
            tensor = self._tensor(array, name)
            tensor.buffer = self._buffer
            self._imported[id(value)] = array, tensor
        return self._imported[id(value)][1]

    def _as_array(self, value: Any) -> Array | None:
        if isinstance(value, np.ndarray):
            return value
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            self._torch = torch
            # PyTorch hands NumPy no bfloat16 or float8, but it does hand over their bits.
            bits: Array = value.detach().cpu().view(getattr(torch, f"uint{8 * value.element_size()}")).numpy()
            name = str(value.dtype).removeprefix("torch.")
            return bits.view(np.dtype(name))
        is_array = hasattr(value, "__array__") and not isinstance(value, np.generic | type | NkiTensor)
        return np.asarray(value) if is_array else None

    def _tensor(self, array: Array, name: str) -> NkiTensor:
        if array.nbytes > MOST_BYTES:
            raise NkiValidationError(f"the argument `{name}` passes the limit of 4 GiB")
        for other, tensor in self._imported.values():
            if _is_same_memory(array, other):
                return NkiTensor._over(tensor._storage, array.shape, dtype_of(array))
        data = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        try:
            dtype = dtype_of(data)
        except NkiValidationError as error:
            raise NkiValidationError(f"the argument `{name}`: {error}") from None
        data = np.ascontiguousarray(data).view(dtype.numpy)
        storage = self._shared.watch(Storage(data, MemoryRegion.shared_hbm, name))
        storage.initial, storage.is_borrowed = storage.bytes, True
        return NkiTensor._over(storage, data.shape, dtype)


def _is_same_memory(a: Array, b: Array) -> bool:
    contiguous = a.flags.c_contiguous and b.flags.c_contiguous and a.dtype.isnative and b.dtype.isnative
    return contiguous and a.ctypes.data == b.ctypes.data and a.nbytes == b.nbytes
