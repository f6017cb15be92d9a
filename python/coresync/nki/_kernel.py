"""`jit`, and the three ways to launch a kernel: to check it, to simulate it, or to run it on the GPU."""

from __future__ import annotations

import copy
import functools
import inspect
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, overload

from .._errors import DeviceError, Error
from .._results import CheckResult
from ._arguments import Arguments, require_no_lost_results
from ._cores import RUNNING
from ._device import Lowering
from ._errors import NkiValidationError, OutOfBounds, caller
from ._evaluation import Evaluation


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelResult(CheckResult):
    """The faults of every interleaving of the cores, with these inputs."""

    outputs: Any = field(repr=False)
    """What core 0 returned, with NumPy arrays for tensors. `None` if the kernel did not get to its end."""


class KernelError(Error):
    """A kernel races, hangs or goes out of bounds. `findings` has every fault."""


class KernelWarning(UserWarning):
    """A finding that is no error, such as `barrier-scope`."""


class Kernel:
    """A kernel's function. `kernel[2]` is the same on two cores."""

    def __init__(self, func: Callable[..., Any]) -> None:
        if not callable(func):
            raise TypeError(f"a kernel is a function, not {type(func).__name__}")
        if inspect.isgeneratorfunction(func) or inspect.iscoroutinefunction(func):
            raise TypeError("a kernel is a plain function: a call of a generator or a coroutine would run none of it")
        functools.update_wrapper(self, func)
        self.func = func
        self.lnc = 1
        self._launch: Callable[[_Call], Any] = _call_directly

    def __getitem__(self, cores: int) -> Kernel:
        if cores not in (1, 2):
            error = NkiValidationError(f"a kernel runs on 1 or 2 cores, not {cores!r}")
            error.stack = (caller(),)
            raise error
        return self._with(lnc=int(cores))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        core = RUNNING.get()
        if core is None:
            return self._launch(_Call(self, args, kwargs))
        if self.lnc > core.count:
            raise NkiValidationError(
                "`kernel[2]` is called from a function that was launched on one core, so its second core would "
                "never run; give `check` or `simulate` the kernel itself, or launch that function with `[2]`"
            )
        return self.func(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Kernel:
        """A method keeps its `self`."""
        return self if instance is None else self._with(func=functools.partial(self.func, instance))

    def with_schedule(self, edges: object) -> Kernel:
        """The same kernel: a core runs its instructions in order here, whatever the schedule."""
        return self

    def _with(self, **changes: object) -> Kernel:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


@overload
def jit(fn: Callable[..., Any], **options: Any) -> Kernel: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Makes a function a kernel. Calling it runs it on the GPU. The options are for AWS's compiler, and are ignored."""
    if fn is None:
        return jit
    if isinstance(fn, functools.partial) and isinstance(fn.func, Kernel):
        return fn.func._with(func=functools.partial(fn.func.func, *fn.args, **fn.keywords))
    return fn if isinstance(fn, Kernel) else Kernel(fn)


def check(kernel: Callable[..., Any]) -> Callable[..., KernelResult]:
    """`check(kernel[2])(*args)` evaluates a kernel on the host and checks it. It needs no GPU."""
    return jit(kernel)._with(_launch=_check)


def simulate(kernel: Callable[..., Any]) -> Kernel:
    """As `check`, but the call returns the outputs. It raises `KernelError`, and warns with `KernelWarning`."""
    return jit(kernel)._with(_launch=_simulate)


class _Call:
    """One launch of a kernel."""

    def __init__(self, kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.evaluation = Evaluation(kernel.lnc)
        self.arguments = Arguments(self.evaluation.shared, kernel.lnc)
        self.result: Any = None
        self._fault: OutOfBounds | None = None
        # The arguments that a `partial` holds may be arrays too.
        function = kernel.func
        while isinstance(function, functools.partial):
            args, kwargs = function.args + args, function.keywords | kwargs
            function = function.func
        self._function = function
        self._given = [inspect.signature(function).bind(*args, **kwargs) for _ in range(kernel.lnc)]
        for given in self._given:
            given.apply_defaults()
            given.arguments.update(self.arguments.for_a_core(given.arguments))

    def check(self) -> CheckResult:
        given, recording = self._given, self.evaluation.recording
        try:
            results = self.evaluation.run(lambda core: self._function(*given[core.id].args, **given[core.id].kwargs))
        except OutOfBounds as fault:
            self._fault = fault
            return recording.check_until(fault)
        self.arguments.require_no_partial_overlap()
        if results:
            require_no_lost_results(results)
            self.result = results[0]
        return recording.check()

    def check_or_raise(self) -> None:
        checked = self.check()
        if not checked.ok:
            raise KernelError(f"\n{checked}", checked.findings) from self._fault
        for finding in checked.findings:
            # The level is that of the line which called the kernel.
            warnings.warn(f"\n{finding}", KernelWarning, stacklevel=4)

    def outputs(self, *, like_the_inputs: bool) -> Any:
        self.arguments.write_back()
        return self.arguments.export(self.result, like_the_inputs=like_the_inputs)


def _check(call: _Call) -> KernelResult:
    checked = call.check()
    return KernelResult(**vars(checked), outputs=call.outputs(like_the_inputs=False))


def _simulate(call: _Call) -> Any:
    call.check_or_raise()
    return call.outputs(like_the_inputs=True)


def _call_directly(call: _Call) -> Any:
    evaluation = call.evaluation
    if os.environ.get("NKI_SIMULATOR") != "1":
        evaluation.lowering = Lowering(evaluation.target, evaluation.core_count)
    call.check_or_raise()
    if evaluation.lowering and not (ran := evaluation.lowering.run()).ok:
        raise DeviceError(str(ran), ran.findings)
    return call.outputs(like_the_inputs=True)
