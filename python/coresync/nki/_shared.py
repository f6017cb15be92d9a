"""Shared HBM: the tensors that both cores see."""

import linecache
import re
from collections import Counter
from collections.abc import Callable

from ._errors import NkiValidationError, Site, caller
from ._memory import Access, Storage

_ASSIGNMENT = re.compile(r"\s*(?:self\.)?([\w.]+)\s*(?::[^=]+)?=[^=;][^;]*$")


class SharedHbm:
    def __init__(self) -> None:
        #: The accesses of the instruction that is running.
        self.log: list[Access] = []
        self._allocations: dict[tuple[str, int], tuple[Storage, Site]] = {}
        self._names: Counter[str] = Counter()

    def watch(self, storage: Storage) -> Storage:
        storage.log = self.log
        return storage

    def allocate(
        self, key: tuple[str, int], shape: tuple[int, ...], itemsize: int, make: Callable[[], Storage]
    ) -> Storage:
        """The cores' tensors are matched by `key`: a name, which may be empty, and how often a core has used it."""
        if key not in self._allocations:
            storage, site = self.watch(make()), caller()
            name = storage.name or _variable_at(site)
            self._names[name] += 1
            storage.name = name if self._names[name] == 1 else f"{name}#{self._names[name]}"
            self._allocations[key] = storage, site
        storage, site = self._allocations[key]
        if (storage.shape, storage.itemsize) != (shape, itemsize):
            matched = f"is named `{key[0]}` too" if key[0] else f"is its unnamed shared tensor number {key[1]} too"
            raise NkiValidationError(
                f"this shared tensor has the shape {shape} and {itemsize}-byte elements, but the other core's at "
                f"{site.file}:{site.line}, which {matched}, has {storage.shape} and {storage.itemsize}-byte elements; "
                "both cores must allocate the same shared tensors, in the same order or with `name=`"
            )
        return storage


def _variable_at(site: Site) -> str:
    """What the user calls a tensor that has no name: the variable that its line assigns."""
    assignment = _ASSIGNMENT.match(linecache.getline(site.file, site.line))
    return assignment[1] if assignment else f"tensor of line {site.line}"
