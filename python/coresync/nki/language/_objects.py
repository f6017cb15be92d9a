"""`NKIObject`, the base of the classes that kernels may define."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from typing import Any

from .._errors import NkiValidationError


class NKIObject:
    """A record, with or without `@dataclass`. As in NKI's compiler, a field that is left out is None."""

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        cls: type = type(self)
        fields = _fields(cls)
        positional = [name for name, field in fields.items() if field.init and field.kw_only is not True]
        if len(args) > len(positional):
            raise NkiValidationError(f"{cls.__name__} has {len(positional)} fields, but was given {len(args)} values")
        values = dict(zip(positional, args, strict=False))
        for name in kwargs:
            if name in values:
                raise NkiValidationError(f"{cls.__name__} was given `{name}` twice")
            if dataclasses.is_dataclass(cls) and name not in fields and not hasattr(cls, name):
                raise NkiValidationError(f"{cls.__name__} has no field `{name}`")
        defaults = {name: _default(field) for name, field in fields.items() if name not in values}
        for name, value in (values | defaults | kwargs).items():
            object.__setattr__(self, name, value)  # the class may be frozen
        if hasattr(self, "__post_init__"):
            init_only = [name for name, field in fields.items() if "InitVar" in str(field.type)]
            self.__post_init__(*(getattr(self, name) for name in init_only))

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # `@dataclass` leaves an `__init__` alone if the class itself has one; its own would be too strict.
        if cls.__init__ is NKIObject.__init__:
            cls.__init__ = NKIObject.__init__  # type: ignore[method-assign]


@functools.cache
def _fields(cls: type) -> dict[str, dataclasses.Field[Any]]:
    fields: dict[str, dataclasses.Field[Any]] = {}
    for base in reversed(cls.__mro__):
        declared = vars(base).get("__dataclass_fields__", {})
        for name, annotation in inspect.get_annotations(base).items():
            if "ClassVar" in str(annotation) or annotation is dataclasses.KW_ONLY:
                continue
            default = getattr(cls, name, None)
            plain = default if isinstance(default, dataclasses.Field) else dataclasses.field(default=default)
            fields[name] = declared.get(name, plain)
    return fields


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return None if field.default is dataclasses.MISSING else field.default
