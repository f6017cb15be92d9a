"""Runs and checks the synchronisation of AI accelerators on any GPU.

`check` finds the hangs and races of every interleaving, and `run` launches once. Both take a `.sync` file, an MSCCL
`.xml` schedule, an MSCCL++ `.json` plan or a program from a `ProgramBuilder`. `coresync.nki` does the same for NKI
kernels.
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING

from coresync._builder import Buffer, Counter, Operations, Program, ProgramBuilder, Slice, Thread
from coresync._commands import check, run
from coresync._core import __version__
from coresync._errors import DeviceError, Error, InternalError, InvalidError
from coresync._results import CheckResult, Finding, Label, Result, RunResult, Stats, ThreadStatus

__all__ = [
    "Buffer",
    "CheckResult",
    "Counter",
    "DeviceError",
    "Error",
    "Finding",
    "InternalError",
    "InvalidError",
    "Label",
    "Operations",
    "Program",
    "ProgramBuilder",
    "Result",
    "RunResult",
    "Slice",
    "Stats",
    "Thread",
    "ThreadStatus",
    "__version__",
    "check",
    "run",
]

# With no desktop, Mesa's search for a display prints "error: XDG_RUNTIME_DIR is invalid". An absolute display name
# needs no such folder. `putenv` keeps it out of `os.environ`, where Python code would take it for a desktop.
if sys.platform == "linux" and not os.environ.keys() & {"XDG_RUNTIME_DIR", "WAYLAND_DISPLAY", "DISPLAY"}:
    os.putenv("WAYLAND_DISPLAY", "/nonexistent")

# Hidden from type checkers, which would otherwise accept any attribute.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """`coresync.nki` is imported when it is first used."""
        if name == "nki":
            return importlib.import_module("coresync.nki")
        raise AttributeError(f"module 'coresync' has no attribute {name!r}")
