"""Reads a file by its extension, with the options that its format takes."""

import os
from collections.abc import Mapping
from typing import TypeAlias

from numpy.typing import DTypeLike

from coresync import _core
from coresync._arguments import byte_count, instance, named, number_text, whole
from coresync._arrays import element_type
from coresync._builder import Program, ProgramBuilder
from coresync._errors import InvalidError

Source: TypeAlias = str | os.PathLike[str] | Program


def load(
    source: Source,
    constants: Mapping[str, float] | None,
    size: int | str | None,
    dtype: DTypeLike | None,
    op: str | None,
    placement: str | None,
    runtime: str | None,
    root: int | None,
) -> _core.Program | _core.Schedule:
    if isinstance(source, ProgramBuilder):
        raise TypeError("this is a ProgramBuilder; pass what its `build()` returns")
    if not isinstance(source, str | bytes | os.PathLike | Program):
        raise TypeError(f"expected a file's path or a Program, not {type(source).__name__}")
    path = "" if isinstance(source, Program) else os.fsdecode(source)
    subject = path or "the program"
    extension = os.path.splitext(path)[1].lower()
    if extension == ".wgsl":
        raise InvalidError(
            f"{path}: a kernel runs from a .sync file, with its buffers and a line `kernel PATH cores N`"
        )
    is_schedule = extension in (".xml", ".json")
    if constants and (is_schedule or isinstance(source, Program)):
        raise InvalidError(f"`constants` is for .sync files, and {subject} is none")
    if is_schedule:
        return _core.Schedule.load(
            path,
            None if size is None else byte_count("size", size),
            "f32" if dtype is None else element_type(dtype),
            "sum" if op is None else instance("op", op, str),
            None if placement is None else instance("placement", placement, str).replace("-", " ").replace("_", " "),
            None if runtime is None else instance("runtime", runtime, str),
            None if root is None else whole("root", root),
        )
    call = {"size": size, "dtype": dtype, "op": op, "placement": placement, "runtime": runtime, "root": root}
    for name, value in call.items():
        if value is not None:
            raise InvalidError(f"`{name}` is for .xml schedules and .json plans, and {subject} is none")
    if isinstance(source, Program):
        return source._handle
    return _core.Program.load(path, [(name, number_text(name, value)) for name, value in named("constants", constants)])
