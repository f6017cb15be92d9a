"""The names that `install()` gives to the stand-in's modules."""

import importlib.util
import sys

_SUBMODULES = ("collectives", "compiler", "dtype", "isa", "isa.constants", "language", "meta", "typing")

#: From the name that kernels import to the module that serves it.
ALIASES: dict[str, str] = {"nki": "coresync.nki"} | {f"nki.{name}": f"coresync.nki.{name}" for name in _SUBMODULES}


def _is_missing(package: str) -> bool:
    return package not in sys.modules and importlib.util.find_spec(package) is None


# Ours cover only what kernels use, so they must not hide the real packages from a framework that needs more.
if _is_missing("neuron_dtypes"):
    ALIASES["neuron_dtypes"] = "coresync.nki._compat.neuron_dtypes"
if _is_missing("neuronxcc"):
    ALIASES["neuronxcc"] = "coresync.nki._compat.neuronxcc"
    ALIASES["neuronxcc.nki"] = "coresync.nki._compat.neuronxcc_nki"
    ALIASES["neuronxcc.nki.typing"] = "coresync.nki.typing"
    ALIASES["neuronxcc.starfish.support.dtype"] = "coresync.nki._compat.neuron_dtypes"
