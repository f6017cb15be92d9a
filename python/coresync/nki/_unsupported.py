"""The error for a name that the stand-in lacks."""

import difflib
from collections.abc import Iterable

_REPLACED = {
    "arange": "index with slices, or use nisa.iota",
    "mgrid": "index with slices, or use nisa.iota",
    "par_dim": "the partition dimension is always the first",
    "tensor_copy_dynamic_dst": "use tensor_copy with ap(scalar_offset=...)",
    "tensor_copy_dynamic_src": "use tensor_copy with ap(scalar_offset=...)",
}


def unsupported(module: str, name: str, known: Iterable[str]) -> AttributeError:
    """Says that `module.name` is not supported, and what may have been meant."""
    message = f"`{module}.{name}` is not supported by coresync's stand-in for NKI"
    if name in _REPLACED:
        return AttributeError(f"{message}; it belongs to an older NKI: {_REPLACED[name]}")
    nearest = difflib.get_close_matches(name, [other for other in known if not other.startswith("_")], n=1)
    return AttributeError(f"{message}; did you mean `{nearest[0]}`?" if nearest else message)
