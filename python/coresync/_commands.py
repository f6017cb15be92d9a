"""`check` and `run`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from numpy.typing import ArrayLike, DTypeLike

from coresync import _core
from coresync._arguments import duration, named, whole
from coresync._arrays import DTYPES, pack
from coresync._errors import InvalidError
from coresync._results import CheckResult, RunResult
from coresync._sources import Source, load


def check(
    source: Source,
    /,
    *,
    constants: Mapping[str, float] | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    deadline: float | None = 120,
    size: int | str | None = None,
    dtype: DTypeLike | None = None,
    op: str | None = None,
    placement: str | None = None,
    runtime: str | None = None,
    root: int | None = None,
) -> CheckResult:
    """Finds every hang, lost record and race that any interleaving has. Expectations are not judged.

    `source` is a `.sync` file, a schedule (XML or JSON) or a `Program`. Only a WGSL kernel needs an adapter: it runs
    once on `inputs`, for at most `deadline` seconds. With no adapter it gets a `not-explored` warning.

    `constants` override a file's `const` lines. `size`, `dtype`, `op`, `placement`, `runtime` (`msccl` or `rccl`) and
    `root` are a schedule's call.
    """
    limit = duration("deadline", deadline)
    loaded = load(source, constants, size, dtype, op, placement, runtime, root)
    if named("inputs", inputs) and not (isinstance(loaded, _core.Program) and loaded.is_kernel):
        raise InvalidError("`inputs` is for a kernel: no other verdict depends on the buffers' values")
    if isinstance(loaded, _core.Schedule):
        return replace(loaded.check(), root=loaded.root())
    return loaded.check(_packed(loaded, inputs), limit)


def run(
    source: Source,
    /,
    *,
    constants: Mapping[str, float] | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    outputs: Iterable[str] | None = None,
    seed: int | None = None,
    deadline: float | None = None,
    handoff: str = "auto",
    workgroups: int | None = None,
    size: int | str | None = None,
    dtype: DTypeLike | None = None,
    op: str | None = None,
    placement: str | None = None,
    runtime: str | None = None,
    root: int | None = None,
) -> RunResult:
    """Launches a `.sync` file, a schedule (`.xml`, `.json`) or a `Program` on the GPU, and judges its expectations.

    `inputs` replace buffers' initial values, and `outputs` names the buffers to read back, if not all. `seed` shuffles
    the order in which threads start, and `deadline` stops the launch after so many seconds. `handoff` is `auto`,
    `same-dispatch` or `next-dispatch`, and `workgroups` the most to use. The rest are as for `check`.
    """
    limit = duration("deadline", deadline)
    seed = None if seed is None else whole("seed", seed, bits=64)
    workgroups = None if workgroups is None else whole("workgroups", workgroups, least=1)
    program = load(source, constants, size, dtype, op, placement, runtime, root)
    schedule = None
    if isinstance(program, _core.Schedule):
        if named("inputs", inputs):
            raise InvalidError("a schedule takes no `inputs`: it is judged on inputs whose result is exact")
        schedule, program = program, program.lower()
    packed, wanted = _packed(program, inputs), _wanted(program, outputs)
    result = program.run(packed, wanted, seed, limit, handoff, workgroups, schedule)
    return result if schedule is None else replace(result, root=schedule.root())


def _packed(program: _core.Program, inputs: Mapping[str, ArrayLike] | None) -> list[tuple[str, bytes]]:
    """Refuses a wrong input before any device is opened."""
    counts = dict(program.buffers())
    packed = []
    for name, values in named("inputs", inputs):
        element = program.element_type(name)
        data = pack(values, element, name)
        given = len(data) // DTYPES[element].itemsize
        if given != counts[name]:
            raise InvalidError(f"`{name}` has {counts[name]} elements, but the input has {given}")
        packed.append((name, data))
    return packed


def _wanted(program: _core.Program, outputs: Iterable[str] | None) -> list[str]:
    if outputs is None:
        return [name for name, _ in program.buffers()]
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    for name in names:
        # Refuses an unknown name before the launch.
        program.element_type(name)
    return names
