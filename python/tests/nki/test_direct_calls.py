"""A direct call runs on the GPU, and gives what the host gives."""

import itertools
import random

import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest

from coresync.nki import _memory

TYPES = [nl.float32, nl.float16, nl.bfloat16, nl.int32, nl.uint32, nl.int8, nl.uint8]
OPERATORS = [nl.add, nl.multiply, nl.maximum, nl.minimum]


def assert_agree(kernel, *arguments):
    on_the_host, on_the_gpu = nki.simulate(kernel)(*arguments), kernel(*arguments)
    assert len(on_the_gpu) == len(on_the_host) > 0
    for found, expected in zip(on_the_gpu, on_the_host, strict=True):
        assert found.dtype == expected.dtype
        np.testing.assert_array_equal(found.astype(np.float64), expected.astype(np.float64))


def test_the_results_are_the_devices_and_not_the_hosts(monkeypatch):
    @nki.jit
    def kernel(x):
        out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        nl.store(out, nl.add(nl.load(x), 1))
        return out

    store = _memory.View.store
    monkeypatch.setattr(_memory.View, "store", lambda view, values: store(view, np.zeros_like(values)))
    x = np.full((2, 2), 5, np.float32)
    assert (nki.simulate(kernel)(x) == 0).all()
    assert (kernel(x) == 6).all()


def test_every_conversion():
    edges = [0, 0.5, 1.5, 2.5, 1e-5, 127.5, 255.5, 257, 65504, 65520, 2**24 + 2, 2**31 - 128, 2**31, 2**32, 1e30]
    values = np.array([[*edges, np.inf, np.nan]], np.float32) * np.array([[1], [-1]], np.float32)

    @nki.jit
    def kernel(x):
        outputs = []
        for first, second in itertools.product(TYPES, repeat=2):
            outputs.append(nl.ndarray(x.shape, second, nl.shared_hbm))
            nisa.dma_copy(outputs[-1], nl.load(x, dtype=first))
        return outputs

    assert_agree(kernel, values)


@pytest.mark.parametrize("seed", range(12))
def test_random_strided_arithmetic_on_two_cores(seed):
    @nki.jit
    def kernel(x):
        rng, core = random.Random(seed), nl.program_id(0)
        tiles = [nl.load(x[core], dtype=rng.choice(TYPES)) for _ in range(3)]
        for _ in range(25):
            rows, columns = rng.randint(1, 5), rng.randint(1, 9)

            def view(columns=columns, rows=rows, tile=None):
                step = rng.randint(1, 3)
                first = rng.randrange(37 - (columns - 1) * step)
                return (tile or rng.choice(tiles))[:rows, first : first + (columns - 1) * step + 1 : step]

            dst, op = view(), rng.choice(OPERATORS)
            match rng.randrange(6):
                case 0:
                    nisa.memset(dst, rng.randint(0, 9))
                case 1:
                    nisa.tensor_copy(dst, view())
                case 2:
                    same_type = next(tile for tile in tiles if tile.dtype == dst.dtype)
                    nisa.tensor_tensor(dst, view(tile=same_type), view(), op, engine=nisa.engine.vector)
                case 3:
                    nisa.tensor_scalar(dst, view(), op, 0.5, op1=rng.choice(OPERATORS), operand1=view(1))
                case 4:
                    nisa.scalar_tensor_tensor(dst, view(), nl.multiply, 0.25, op, view())
                case 5:
                    same_type = next(tile for tile in tiles if tile.dtype == dst.dtype)
                    peer = rng.choice([core, 1 - core, 1 - core])
                    nisa.sendrecv(view(tile=same_type), dst, peer, peer, rng.randrange(2))
        outputs = [nl.ndarray((37, 5, 2), tile.dtype, nl.shared_hbm) for tile in tiles]
        for output, tile in zip(outputs, tiles, strict=True):
            nisa.dma_copy(output.ap([[2, 5], [-10, 37]], offset=360 + core), tile)
        return outputs

    assert_agree(kernel[2], np.random.default_rng(seed).uniform(-9, 9, (2, 5, 37)).astype(np.float32))


@pytest.mark.parametrize("dtype", [nl.int32, nl.uint32])
def test_32_bit_integers_are_exact_and_wrap(dtype):
    @nki.jit
    def kernel(x):
        outputs = [nl.ndarray(x[0].shape, dtype, nl.shared_hbm) for _ in OPERATORS]
        for output, op in zip(outputs, OPERATORS, strict=True):
            nl.store(output, op(nl.load(x[0]), nl.load(x[1])))
        return outputs

    assert_agree(kernel, np.random.default_rng(0).integers(0, 2**32, (2, 3, 9), np.uint32).view(dtype))


@pytest.mark.parametrize("dtype", [nl.float8_e5m2, nl.int16])
def test_other_types_are_copied_bit_for_bit_but_not_converted(dtype):
    @nki.jit
    def kernel(x, to):
        out = nl.ndarray((4, 3), to, nl.shared_hbm)
        nl.store(out, nl.load(x[:, 1::2]))
        return [out]

    x = np.arange(24).reshape(4, 6).astype(dtype)
    assert_agree(kernel, x, dtype)
    with pytest.raises(nki.NkiValidationError, match=f"conversion in {dtype} does not run on the GPU"):
        kernel(x, nl.float32)


def test_gathers_and_scatters_skip_rows_out_of_bounds():
    @nki.jit
    def kernel(table, indices):
        out = nl.ndarray((6, 4), nl.bfloat16, nl.shared_hbm)
        nl.store(out, nl.zeros((6, 4), nl.bfloat16))
        rows, index = nl.full((4, 4), -1, nl.float32), nl.load(indices)
        pattern, skip = [[4, 4], [1, 4]], nisa.oob_mode.skip
        nisa.dma_copy(rows, table.ap(pattern, vector_offset=index[:, 0:1]), oob_mode=skip)
        nisa.dma_copy(out.ap(pattern, vector_offset=index[:, 1:2]), rows, oob_mode=skip)
        return [out]

    indices = np.array([[4, 5], [9, 0], [0, 6], [2, 3]], np.uint32)
    assert_agree(kernel, np.arange(20, dtype=np.float32).reshape(5, 4), indices)


def test_tiles_that_a_loop_drops_do_not_add_up_on_the_device():
    @nki.jit
    def kernel(x):
        total = nl.zeros(x.shape, nl.float32)
        # Together these tiles would pass the 128 MiB that any adapter is sure to bind.
        for _ in range(140):
            nisa.tensor_tensor(total, total, nl.load(x), nl.add)
        nl.store(x, total)

    x = np.ones((128, 2048), np.float32)
    kernel(x)
    assert (x == 140).all()


def chase(index, table):
    nisa.tensor_copy(index, table[:, nl.ds(index, 1)])


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (lambda x, tile: nisa.reciprocal(tile, tile), "`reciprocal`"),
        (lambda x, tile: nisa.tensor_tensor(tile, tile, tile, nl.subtract), "the operator `subtract`"),
        (lambda x, tile: nisa.dma_copy(x.ap([[1, 2], [1, 2]]), tile), "overlaps itself"),
        (lambda x, tile: chase(nl.zeros((1, 1), nl.int32), nl.ones((1, 4), nl.int32)), "its own indices"),
    ],
)
def test_anything_else_is_refused_by_name(body, says):
    with pytest.raises(nki.NkiValidationError, match=f"{says}.*nki.simulate") as raised:
        nki.jit(lambda x: body(x, nl.load(x)))(np.ones((2, 2), np.float32))
    assert raised.value.site.file == __file__
