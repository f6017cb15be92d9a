"""An NKI kernel on two cores: each squares half of a tensor, and after a barrier both use all of it.

Run it with `python -m coresync.nki examples/python/nki_halves.py`.
"""

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

import coresync.nki


@nki.jit
def square_and_swap(x: nl.NkiTensor, with_barrier: bool = True) -> nl.NkiTensor:
    core, half = nl.program_id(0), x.shape[0] // 2
    mine, theirs = nl.ds(core * half, half), nl.ds((1 - core) * half, half)
    squares = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)

    tile = nl.ndarray((half, x.shape[1]), x.dtype, buffer=nl.sbuf)
    nisa.dma_copy(dst=tile, src=x[mine])
    nisa.tensor_tensor(dst=tile, data1=tile, data2=tile, op=nl.multiply)
    nisa.dma_copy(dst=squares[mine], src=tile)
    if with_barrier:
        nisa.core_barrier(data=squares, cores=(0, 1))
    nisa.dma_copy(dst=out[mine], src=squares[theirs])
    return out


x = np.arange(128 * 64, dtype=np.float32).reshape(128, 64)

# A direct call runs on the GPU, with the barrier on a semaphore of the device.
np.testing.assert_array_equal(square_and_swap[2](x), np.roll(x * x, 64, axis=0))
print("Each core read the other's half. Without the barrier:")
print(coresync.nki.check(square_and_swap[2])(x, with_barrier=False))
