"""Turns a caller's arrays into tensors in shared HBM, and a kernel's tensors back into arrays."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from enum import Enum
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from ._cores import MOST_BYTES
from ._dtypes import Array, dtype_of
from ._errors import NkiValidationError
from ._layout import reach
from ._memory import MemoryRegion, Storage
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
    members = (member for kind in type(record).__mro__ for member in vars(kind).items())
    slots = [name for name, member in members if isinstance(member, MemberDescriptorType) and hasattr(record, name)]
    return [*slots, *getattr(record, "__dict__", ())]


def _tensors_in(result: Any) -> list[NkiTensor]:
    leaves: list[Any] = []
    rebuild(result, "", lambda value, _: leaves.append(value), {})
    return [leaf for leaf in leaves if isinstance(leaf, NkiTensor)]


def require_no_lost_results(results: list[Any]) -> None:
    """The caller gets core 0's tensors. If core 1 has filled in others in their place, its work would vanish."""
    for kept, lost in zip(_tensors_in(results[0]), _tensors_in(results[-1]), strict=False):
        if kept._storage is lost._storage or kept._on_chip or (kept.shape, kept.dtype) != (lost.shape, lost.dtype):
            continue
        own, theirs = (tensor._read().view(f"u{tensor.dtype.itemsize}") for tensor in (kept, lost))
        blank = kept._storage.blank
        if blank is not None and ((own == blank) & (theirs != blank)).any():
            raise NkiValidationError(
                f"core 0 returns {kept._storage.describe()} and core 1 another, {lost._storage.describe()}, whose "
                "results are lost; allocate an output in `nl.shared_hbm`, in the same order or with the same name "
                "on both cores"
            )


class Arguments:
    """The arrays of one call."""

    def __init__(self, shared: SharedHbm, core_count: int) -> None:
        self._shared = shared
        # What a kernel finds in `x.buffer`, as under AWS's simulator.
        self._buffer = MemoryRegion.shared_hbm if core_count > 1 else MemoryRegion.private_hbm
        #: By the identity of the caller's array: the NumPy array over its memory, and its tensor.
        self._imported: dict[int, tuple[Array, NkiTensor]] = {}
        #: Those of contiguous arrays, by their address and size.
        self._storages: dict[tuple[int, int], Storage] = {}
        self._torch: Any = None

    def for_a_core(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Objects are copied, since a kernel may change them and each core is a program of its own."""
        seen: dict[int, Any] = {}
        return {name: rebuild(value, name, self._import, seen) for name, value in arguments.items()}

    def require_no_partial_overlap(self) -> None:
        """Such arguments are separate tensors here, so a race between them would be missed."""
        still_open: list[tuple[Array, NkiTensor]] = []
        for b, second in sorted(self._imported.values(), key=lambda imported: _bounds(imported[0])):
            still_open = [other for other in still_open if _bounds(other[0])[1] > _bounds(b)[0]]
            for a, first in still_open:
                is_written = not (first._storage.is_borrowed and second._storage.is_borrowed)
                if is_written and first._storage is not second._storage and np.shares_memory(a, b):
                    raise NkiValidationError(
                        f"the arguments `{first.name}` and `{second.name}` share part of their memory, and the kernel "
                        "writes one of them; pass a copy, or pass the whole array and slice it in the kernel"
                    )
            still_open.append((b, second))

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
        data = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
        try:
            dtype = dtype_of(data)
        except NkiValidationError as error:
            raise NkiValidationError(f"the argument `{name}`: {error}") from None
        data = np.ascontiguousarray(data).view(dtype.numpy)
        # A copy that `data` may be lives as long as its storage, so no address is used twice.
        place = data.ctypes.data, data.nbytes
        if place not in self._storages:
            storage = self._storages[place] = self._shared.watch(Storage(data, MemoryRegion.shared_hbm, name))
            storage.initial, storage.is_borrowed = storage.bytes, True
        return NkiTensor._over(self._storages[place], data.shape, dtype)


def _bounds(array: Array) -> tuple[int, int]:
    """The addresses of its first byte, and of the one after its last."""
    low, high = reach(array.shape, array.strides)
    return array.ctypes.data + low, array.ctypes.data + high + array.itemsize
