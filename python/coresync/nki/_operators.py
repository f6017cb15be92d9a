"""The operators of `nki.language`: each is both an `op=` of instructions and a function of tiles."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _activations
from ._dtypes import Array
from ._errors import NkiValidationError

if TYPE_CHECKING:
    from ._tensor import NkiTensor

__all__ = [
    "abs",
    "abs_max",
    "abs_min",
    "add",
    "arctan",
    "average",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "bypass",
    "ceil",
    "copy",
    "cos",
    "divide",
    "equal",
    "erf",
    "erf_dx",
    "exp",
    "floor",
    "fmod",
    "gelu",
    "gelu_apprx_sigmoid",
    "gelu_apprx_sigmoid_dx",
    "gelu_apprx_tanh",
    "gelu_dx",
    "greater",
    "greater_equal",
    "invert",
    "left_shift",
    "less",
    "less_equal",
    "log",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mish",
    "mod",
    "multiply",
    "negative",
    "not_equal",
    "power",
    "prelu",
    "reciprocal",
    "relu",
    "right_shift",
    "rsqrt",
    "sigmoid",
    "sign",
    "silu",
    "silu_dx",
    "sin",
    "softplus",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
]


class Role(enum.Flag):
    """What instructions may use an operator for."""

    NONE = 0  # only called on tiles
    ARITHMETIC = enum.auto()  # on values, as float32
    BITVEC = enum.auto()  # on the bits of integers
    REDUCTION = enum.auto()
    ACTIVATION = enum.auto()


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """An elementwise function of `arity` arrays. `identity` is where a reduction with it starts."""

    name: str
    function: Callable[..., Array]
    arity: int
    role: Role
    identity: float | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> NkiTensor:
        """`op(x, dtype=None)` or `op(x, y, dtype=None)`: a new tile in SBUF."""
        # Imported late: these call the instructions, which import this module.
        from .language._elementwise import binary, unary

        return unary(self, *args, **kwargs) if self.arity == 1 else binary(self, *args, **kwargs)

    @property
    def __name__(self) -> str:
        return self.name

    @property
    def is_bitvec(self) -> bool:
        return Role.BITVEC in self.role

    def __repr__(self) -> str:
        return f"nl.{self.name}"

    def __reduce__(self) -> str:
        # Copies must be the same object, since operators are compared by identity.
        return self.name


_BY_NAME: dict[str, Operator] = {}


def _define(name: str, function: Callable[..., Any], arity: int, role: Role, identity: float | None = None) -> Operator:
    _BY_NAME[name] = Operator(name, function, arity, role, identity)
    return _BY_NAME[name]


def _activation(name: str, function: Callable[..., Any]) -> Operator:
    return _define(name, function, 1, Role.ACTIVATION)


_REDUCES_VALUES = Role.ARITHMETIC | Role.REDUCTION
_REDUCES_BITS = Role.BITVEC | Role.REDUCTION
_EITHER_ENGINE = Role.ARITHMETIC | Role.ACTIVATION

add = _define("add", np.add, 2, _REDUCES_VALUES, 0.0)
subtract = _define("subtract", np.subtract, 2, _REDUCES_VALUES, 0.0)
multiply = _define("multiply", np.multiply, 2, _REDUCES_VALUES, 1.0)
maximum = _define("maximum", np.maximum, 2, _REDUCES_VALUES, -np.inf)
minimum = _define("minimum", np.minimum, 2, _REDUCES_VALUES, np.inf)
abs_max = _define("abs_max", lambda x, y: np.where(np.abs(x) > np.abs(y), x, y), 2, Role.ARITHMETIC, 0.0)
abs_min = _define("abs_min", lambda x, y: np.where(np.abs(x) < np.abs(y), x, y), 2, Role.ARITHMETIC, np.inf)
divide = _define("divide", np.divide, 2, Role.ARITHMETIC)
power = _define("power", np.power, 2, Role.ARITHMETIC)
mod = _define("mod", np.mod, 2, Role.ARITHMETIC)
fmod = _define("fmod", np.fmod, 2, Role.ARITHMETIC)

equal = _define("equal", np.equal, 2, Role.ARITHMETIC)
not_equal = _define("not_equal", np.not_equal, 2, Role.ARITHMETIC)
less = _define("less", np.less, 2, Role.ARITHMETIC)
less_equal = _define("less_equal", np.less_equal, 2, Role.ARITHMETIC)
greater = _define("greater", np.greater, 2, Role.ARITHMETIC)
greater_equal = _define("greater_equal", np.greater_equal, 2, Role.ARITHMETIC)

logical_and = _define("logical_and", np.logical_and, 2, _REDUCES_VALUES)
logical_or = _define("logical_or", np.logical_or, 2, _REDUCES_VALUES)
logical_xor = _define("logical_xor", np.logical_xor, 2, _REDUCES_VALUES)
logical_not = _define("logical_not", np.logical_not, 1, Role.ARITHMETIC)

bitwise_and = _define("bitwise_and", np.bitwise_and, 2, _REDUCES_BITS)
bitwise_or = _define("bitwise_or", np.bitwise_or, 2, _REDUCES_BITS)
bitwise_xor = _define("bitwise_xor", np.bitwise_xor, 2, _REDUCES_BITS)
left_shift = _define("left_shift", np.left_shift, 2, Role.BITVEC)
right_shift = _define("right_shift", np.right_shift, 2, Role.BITVEC)
invert = _define("invert", np.invert, 1, Role.BITVEC)

abs = _define("abs", np.abs, 1, _EITHER_ENGINE)
square = _define("square", np.square, 1, _EITHER_ENGINE)
relu = _define("relu", lambda x: np.maximum(x, 0), 1, _EITHER_ENGINE)
rsqrt = _define("rsqrt", lambda x: 1 / np.sqrt(x), 1, _EITHER_ENGINE)
reciprocal = _define("reciprocal", np.reciprocal, 1, _EITHER_ENGINE)
bypass = _define("bypass", lambda x: x, 1, _EITHER_ENGINE)

copy = _activation("copy", lambda x: x)
exp = _activation("exp", np.exp)
log = _activation("log", np.log)
sqrt = _activation("sqrt", np.sqrt)
sign = _activation("sign", np.sign)
sin = _activation("sin", _activations.sin_without_range_reduction)
arctan = _activation("arctan", np.arctan)
tanh = _activation("tanh", np.tanh)
sigmoid = _activation("sigmoid", _activations.sigmoid)
softplus = _activation("softplus", _activations.softplus)
mish = _activation("mish", _activations.mish)
prelu = _activation("prelu", _activations.prelu)
silu = _activation("silu", _activations.silu)
silu_dx = _activation("silu_dx", _activations.silu_dx)
erf = _activation("erf", _activations.erf)
erf_dx = _activation("erf_dx", _activations.erf_dx)
gelu = _activation("gelu", _activations.gelu)
gelu_dx = _activation("gelu_dx", _activations.gelu_dx)
gelu_apprx_tanh = _activation("gelu_apprx_tanh", _activations.gelu_apprx_tanh)
gelu_apprx_sigmoid = _activation("gelu_apprx_sigmoid", _activations.gelu_apprx_sigmoid)
gelu_apprx_sigmoid_dx = _activation("gelu_apprx_sigmoid_dx", _activations.gelu_apprx_sigmoid_dx)

cos = _define("cos", np.cos, 1, Role.NONE)
tan = _define("tan", np.tan, 1, Role.NONE)
ceil = _define("ceil", np.ceil, 1, Role.NONE)
floor = _define("floor", np.floor, 1, Role.NONE)
trunc = _define("trunc", np.trunc, 1, Role.NONE)
negative = _define("negative", np.negative, 1, Role.NONE)

# Only names a reduction, that of `tensor_partition_reduce`.
average = _define("average", np.mean, 1, Role.NONE)

# Kernels also name an operator by its reduction (`nl.max`, `np.sum`) or by NumPy's own spelling.
_OTHER_SPELLINGS = {
    "sum": add,
    "prod": multiply,
    "max": maximum,
    "amax": maximum,
    "min": minimum,
    "amin": minimum,
    "mean": average,
    "all": logical_and,
    "absolute": abs,
    "remainder": mod,
    "true_divide": divide,
}


def as_operator(spec: object, parameter: str = "op") -> Operator:
    """The operator that `spec` means: one of ours, or the function of that name in NumPy or `nki.language`."""
    if isinstance(spec, Operator):
        return spec
    package = str(getattr(spec, "__module__", "")).partition(".")[0]
    if isinstance(spec, np.ufunc) or package in ("numpy", "coresync"):
        name = getattr(spec, "__name__", "")
        found = _BY_NAME.get(name) or _OTHER_SPELLINGS.get(name)
        if found is not None:
            return found
    raise NkiValidationError(f"{parameter} must be an operator of nki.language, such as nl.add, not {spec!r}")
