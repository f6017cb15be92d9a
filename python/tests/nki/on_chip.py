"""Runs a few instructions as a kernel, so that the tests of arithmetic need no loads and stores of their own."""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest


def tile(*shape, dtype=nl.float32, buffer=nl.sbuf):
    return nl.ndarray(shape, dtype=dtype, buffer=buffer)


def psum(*shape, dtype=nl.float32):
    return tile(*shape, dtype=dtype, buffer=nl.psum)


def hbm(*shape, dtype=nl.float32):
    return tile(*shape, dtype=dtype, buffer=nl.shared_hbm)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def _stored(result):
    if result.buffer is nl.psum:
        result = nl.copy(result)
    out = hbm(*result.shape, dtype=result.dtype)
    nisa.dma_copy(dst=out, src=result)
    return out


def evaluate(body, *arrays):
    """Calls `body` on a tile in SBUF for each array, and gives the tile or tiles that it returns as arrays."""

    @nki.jit
    def kernel(inputs):
        results = body(*[nl.load(each) for each in inputs])
        return tuple(map(_stored, results)) if isinstance(results, tuple) else _stored(results)

    return nki.simulate(kernel)(list(arrays))


def written(instruction, shape, *arrays, dtype=nl.float32, buffer=nl.sbuf, **options):
    """What `instruction(dst, *tiles, **options)` leaves in a new `dst`."""

    def body(*tiles):
        dst = tile(*shape, dtype=dtype, buffer=buffer)
        instruction(dst, *tiles, **options)
        return dst

    return evaluate(body, *arrays)


def assert_refused(body, cause):
    with pytest.raises(nisa.NkiValidationError, match=cause):
        evaluate(body)
