"""`nki.typing`: names for the annotations of a kernel's parameters. They have no effect."""

from __future__ import annotations


class tensor:
    """A tensor; `tensor[128, 512]` notes its shape."""

    def __class_getitem__(cls, shape: object) -> type[tensor]:
        return cls


class mutable_tensor(tensor):
    """An argument that the kernel writes."""
