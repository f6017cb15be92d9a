"""The activation functions that NumPy lacks, from float32 arrays to float32 arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ._dtypes import Array

# Beyond this magnitude every gate below is exactly 0 or 1 in float32. Clamping there avoids infinity times zero.
_SATURATED = 200.0

_GELU_SIGMOID_SLOPE = 1.702

# erfc(x) = t exp(P(t) - x^2) with t = 1 / (1 + x / 2), to a relative error of 1.2e-7. Lowest power first.
_ERFC_FIT = (
    -1.26551223,
    1.00002368,
    0.37409196,
    0.09678418,
    -0.18628806,
    0.27886807,
    -1.13520398,
    1.48851587,
    -0.82215223,
    0.17087277,
)

# The Taylor series of erf(x) / x, in powers of x^2.
_ERF_SERIES = tuple(2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(6))


def _polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    total = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total *= x
        total += coefficient
    return total


def _erfc_of_magnitude(x: Array) -> Array:
    t = 1 / (1 + np.abs(x) / 2)
    return np.asarray(t * np.exp(_polynomial(t, _ERFC_FIT) - x * x))


def _normal_cdf(x: Array) -> Array:
    tail = _erfc_of_magnitude(x * math.sqrt(0.5)) / 2
    return np.where(x < 0, tail, 1 - tail)


def _gated(x: Array, gate: Array) -> Array:
    return np.asarray(np.maximum(x, -_SATURATED) * gate)


def erf(x: Array) -> Array:
    # Near zero, 1 - erfc would cancel most of its digits.
    return np.where(np.abs(x) < 0.5, x * _polynomial(x * x, _ERF_SERIES), np.copysign(1 - _erfc_of_magnitude(x), x))


def erf_dx(x: Array) -> Array:
    return np.asarray(2 / math.sqrt(math.pi) * np.exp(-x * x))


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def mish(x: Array) -> Array:
    return _gated(x, np.tanh(softplus(x)))


def silu(x: Array) -> Array:
    return _gated(x, sigmoid(x))


def silu_dx(x: Array) -> Array:
    x = np.clip(x, -_SATURATED, _SATURATED)
    gate = sigmoid(x)
    return np.asarray(gate * (1 + x * (1 - gate)))


def gelu(x: Array) -> Array:
    return _gated(x, _normal_cdf(x))


def gelu_dx(x: Array) -> Array:
    x = np.clip(x, -_SATURATED, _SATURATED)
    return np.asarray(_normal_cdf(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def gelu_apprx_tanh(x: Array) -> Array:
    return _gated(x, (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2)


def gelu_apprx_sigmoid(x: Array) -> Array:
    return _gated(x, sigmoid(_GELU_SIGMOID_SLOPE * x))


def gelu_apprx_sigmoid_dx(x: Array) -> Array:
    return silu_dx(_GELU_SIGMOID_SLOPE * x)


def prelu(x: Array, slope: Array | float = 0.0) -> Array:
    return np.where(x < 0, x * slope, x)


def sin_without_range_reduction(x: Array) -> Array:
    """The Scalar Engine's sine: right on [-pi, pi], and outside it the cubic of the nearer end."""
    beyond = x - np.clip(x, -math.pi, math.pi)
    return np.where(beyond == 0, np.sin(x), beyond * beyond * beyond / 6 - beyond)
