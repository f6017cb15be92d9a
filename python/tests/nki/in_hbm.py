"""Runs a function as a kernel on tensors in HBM, for the tests of views and transfers."""

import math

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest


def counting(*shape, dtype=np.float32):
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


def column(*values, dtype=np.int32):
    return np.array(values, dtype).reshape(-1, 1)


def run(body, *arrays):
    """A copy of the tensor that `body` returns, made by one transfer."""

    @nki.jit
    def kernel(inputs):
        result = body(*inputs)
        out = nl.ndarray(result.shape, result.dtype, nl.shared_hbm)
        nisa.dma_copy(out, result)
        return out

    return nki.simulate(kernel)(list(arrays))


def assert_gives(expected, body, *arrays):
    np.testing.assert_array_equal(run(body, *arrays), expected, strict=True)


def assert_out_of_bounds(cause, body, *arrays):
    """The body sees the error itself, before the launcher makes a finding of it."""

    @nki.jit
    def kernel(inputs):
        with pytest.raises(IndexError, match=cause):
            result = body(*inputs)
            nisa.dma_copy(nl.ndarray(result.shape, result.dtype, nl.hbm), result)

    nki.simulate(kernel)(list(arrays))
