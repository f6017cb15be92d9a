"""What `check` and `run` return. The extension module makes these, by keyword."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from coresync import _core


@dataclass(frozen=True, kw_only=True)
class Label:
    """A source line that a finding points at. Lines and columns count from 1; for Python the column is always 1."""

    file: str
    line: int
    column: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A fault or a warning. `str()` shows it with its source lines, as the command line does."""

    kind: str
    severity: Literal["error", "warning"]
    message: str
    labels: list[Label] = field(hash=False)
    notes: list[str] = field(hash=False)
    help: str | None
    _shown: object = field(repr=False, compare=False)

    @property
    def lines(self) -> list[int]:
        """The distinct lines of the labels, in ascending order."""
        return sorted({label.line for label in self.labels})

    def __str__(self) -> str:
        return str(self._shown)


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """A verdict. It is true if `ok` is, and `str()` shows its findings."""

    ok: bool
    """Whether no finding is an error. There may be warnings."""
    findings: list[Finding]
    """Errors first."""
    explored: bool
    """False where something was not looked at. A finding then says what."""
    root: int | None = None
    """For a schedule of `reduce` or `broadcast`, the root that it was judged for."""
    _shown: object = field(repr=False)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return str(self._shown) or "ok"


@dataclass(frozen=True, kw_only=True, eq=False)
class CheckResult(Result):
    """The faults of every interleaving."""

    _pictures: _core.Pictures | None = field(repr=False)

    def timeline(self) -> str:
        """A close-up of the findings, with the threads and signals around them, as SVG."""
        return self._drawing().timeline()

    def trace(self) -> str:
        """The whole program as JSON in Chrome's trace event format, for ui.perfetto.dev."""
        return self._drawing().trace()

    def _drawing(self) -> _core.Pictures:
        if self._pictures is None:
            raise ValueError("a result loses its pictures when it is pickled; draw them first")
        return self._pictures


@dataclass(frozen=True, kw_only=True)
class Stats:
    """The counters of a launch. `run_ms` is real time, from the first submit to the final status."""

    adapter: str
    software: bool
    handoff: str
    workgroups: int
    dispatches: int
    operations: int
    device_clock_ms: int
    run_ms: float


@dataclass(frozen=True, kw_only=True)
class ThreadStatus:
    """A thread, or a kernel's core, at the end of a launch. `position` counts the operations that it completed."""

    name: str
    state: Literal["finished", "running", "waiting", "at-barrier", "asleep"]
    position: int
    line: int | None


@dataclass(frozen=True, kw_only=True, eq=False)
class RunResult(Result):
    """One launch on the GPU."""

    buffers: dict[str, NDArray[Any]] = field(repr=False)
    """One-dimensional arrays by name, after a hang too. There are none after a deadline."""
    stats: Stats
    threads: list[ThreadStatus] = field(repr=False)
