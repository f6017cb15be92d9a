"""`nki.meta`: the annotation that was once `nki.tensor`."""

from .typing import tensor

__all__ = ["tensor"]
