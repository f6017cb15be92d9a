"""What it costs to evaluate and to check NKI kernels: `python python/benchmarks/nki_rates.py [KERNEL...]`.

Every sample is a process of its own, and the least counts. Evaluating alone is the same call with nothing
handed to the checker.
"""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

import coresync.nki as nki
import coresync.nki.isa as nisa
import coresync.nki.language as nl
from coresync.nki._recording import Recording

SIDE = 128
STEPS = (200, 2_000)
ROUNDS = 3
IN_A_ROW = 3


def matmuls(x: nl.NkiTensor, steps: int) -> None:
    """A layer as kernels write it: most instructions stay on the chip."""
    core = nl.program_id(0)
    out = nl.ndarray((SIDE, 2 * steps * SIDE), nl.float32, nl.shared_hbm)
    for step in range(steps):
        tile, product = nl.ndarray((SIDE, SIDE), nl.float32), nl.ndarray((SIDE, SIDE), nl.float32, nl.psum)
        nisa.dma_copy(tile, x)
        nisa.nc_matmul(product, tile, tile)
        nisa.activation(tile, nl.tanh, product)
        nisa.tensor_scalar(tile, tile, nl.multiply, 0.5)
        nisa.dma_copy(out[:, nl.ds((2 * step + core) * SIDE, SIDE)], tile)


def handovers(x: nl.NkiTensor, steps: int) -> None:
    """Nothing but transfers of column tiles and barriers."""
    core, tile = nl.program_id(0), nl.load(x)
    out = nl.ndarray((SIDE, 2 * steps * SIDE), nl.float32, nl.shared_hbm)
    for step in range(steps):
        nisa.dma_copy(out[:, nl.ds((2 * step + core) * SIDE, SIDE)], tile)
        nisa.core_barrier(out, (0, 1))
        nisa.dma_copy(tile, out[:, nl.ds((2 * step + 1 - core) * SIDE, SIDE)])


def interleaved(x: nl.NkiTensor, steps: int) -> None:
    """The cores take alternate columns, so each access is 16,384 runs."""
    core, tile = nl.program_id(0), nl.load(x)
    out = nl.ndarray((steps, SIDE, 2 * SIDE), nl.float32, nl.shared_hbm)
    for step in range(steps):
        nisa.dma_copy(out[step, :, core::2], tile)
        nisa.dma_copy(tile, out[step, :, core::2])


def same_values(x: nl.NkiTensor, steps: int) -> None:
    """Both cores store every tile, so all bits are compared."""
    tile = nl.ndarray((SIDE, SIDE), nl.float32)
    out = nl.ndarray((SIDE, steps * SIDE), nl.float32, nl.shared_hbm)
    for step in range(steps):
        nisa.dma_copy(tile, x)
        nisa.dma_copy(out[:, nl.ds(step * SIDE, SIDE)], tile)


#: Each kernel's instructions in a step of one core, and the kinds that it must give.
KERNELS: dict[Callable[..., None], tuple[int, list[str]]] = {
    matmuls: (5, []),
    handovers: (3, []),
    interleaved: (2, []),
    same_values: (2, ["same-value-race"]),
}


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def sample(kernel: Callable[..., None], steps: int, is_checked: bool) -> tuple[float, int]:
    """The seconds of one call, and what it adds to the peak memory."""
    if not is_checked:
        for method in ("instruction", "core_barrier"):
            setattr(Recording, method, lambda *_: None)
    x = np.random.default_rng(0).normal(0, 0.1, (SIDE, SIDE)).astype(np.float32)
    launch = nki.check(nki.jit(kernel)[2])
    launch(x, 1)
    before, started = peak_bytes(), time.perf_counter()
    result = launch(x, steps)
    seconds = time.perf_counter() - started
    assert [finding.kind for finding in result.findings] == (KERNELS[kernel][1] if is_checked else []), result
    return seconds, peak_bytes() - before


def least(kernel: Callable[..., None], runs: list[tuple[int, bool]]) -> list[tuple[float, float]]:
    def in_a_process(steps: int, is_checked: bool) -> list[float]:
        command = [sys.executable, __file__, "--sample", json.dumps([kernel.__name__, steps, is_checked])]
        figures: list[float] = json.loads(subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"}))
        return figures

    # The runs take turns, so that a slow moment of the machine falls on all of them. Each repeats at once, since a
    # virtual machine can take several times as long for pages that no process has used lately.
    by_run: list[list[list[float]]] = [[] for _ in runs]
    for _ in range(ROUNDS):
        for run, samples in zip(runs, by_run, strict=True):
            samples.extend(in_a_process(*run) for _ in range(IN_A_ROW))
    return [(min(seconds for seconds, _ in samples), min(size for _, size in samples)) for samples in by_run]


def main() -> None:
    by_name = {kernel.__name__: kernel for kernel in KERNELS}
    if sys.argv[1:2] == ["--sample"]:
        name, steps, is_checked = json.loads(sys.argv[2])
        print(json.dumps(sample(by_name[name], steps, is_checked)))
        return
    print("| Kernel | Instructions | A second, checked | Checking / evaluating | 10x: time | 10x: memory |")
    print("| --- | --: | --: | --: | --: | --: |")
    for name in sys.argv[1:] or by_name:
        few, many = STEPS
        small, large, unchecked = least(by_name[name], [(few, True), (many, True), (many, False)])
        count = 2 * many * KERNELS[by_name[name]][0]
        cost, growth = large[0] / unchecked[0] - 1, [large[index] / small[index] for index in (0, 1)]
        print(f"| `{name}` | {count:,} | {count / large[0]:,.0f} | {cost:.2f} | {growth[0]:.1f}x | {growth[1]:.1f}x |")


if __name__ == "__main__":
    main()
