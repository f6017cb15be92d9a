"""Makes `import nki` resolve to the stand-in."""

import importlib
import sys

from ._aliases import ALIASES


def install() -> None:
    """Makes `import nki`, `nki.language`, `nki.isa` and their siblings resolve to the stand-in, in this process."""
    modules = {alias: importlib.import_module(name) for alias, name in ALIASES.items()}
    if sys.modules.get("nki", modules["nki"]) is not modules["nki"]:
        raise ImportError("another `nki` is already imported: call `coresync.nki.install()` before importing kernels")
    sys.modules.update(modules)
