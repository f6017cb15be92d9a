"""Runs and checks the synchronisation of AI accelerators on any GPU.

`check` finds the hangs and races of every interleaving, and `run` launches once. Both take a `.sync` file, an MSCCL
`.xml` schedule or a program from a `ProgramBuilder`. `coresync.nki` does the same for NKI kernels.
"""

from coresync._builder import Buffer, Operations, Program, ProgramBuilder, Slice, Thread
from coresync._commands import check, run
from coresync._core import __version__
from coresync._errors import DeviceError, Error, InternalError, InvalidError
from coresync._results import CheckResult, Finding, Label, Result, RunResult, Stats, ThreadStatus

__all__ = [
    "Buffer",
    "CheckResult",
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
