import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from on_chip import assert_refused, evaluate, hbm, psum, tile, written


def drawn(engine=nisa.engine.vector):
    words = tile(128, 64, dtype=nl.uint32)
    nisa.rng(words, engine)
    return words


@pytest.mark.parametrize("dtype", [nl.uint32, nl.int16, nl.uint8])
def test_every_bit_is_random(dtype):
    result = written(nisa.rng, (128, 256), dtype=dtype)
    assert_allclose(np.unpackbits(result.reshape(-1, 1).view(np.uint8), axis=1).mean(axis=0), 0.5, atol=0.02)
    assert len(np.unique(result, axis=0)) == 128


def test_a_seed_repeats_its_sequence():
    def after_seed(seed):
        nisa.set_rng_seed(nl.full((1, 1), seed, nl.int32))
        return drawn()

    first, following, again, other = evaluate(lambda: (after_seed(7), drawn(), after_seed(7), after_seed(8)))
    assert_array_equal(first, again)
    assert not np.isin(following, first).any()
    assert (first != other).all()


@pytest.mark.parametrize(("engine", "words"), [(nisa.engine.gpsimd, 6), (nisa.engine.vector, 24)])
def test_a_saved_state_resumes_the_sequence(engine, words):
    def body():
        state, earlier = tile(128, words, dtype=nl.uint32), drawn(engine)
        nisa.rand_get_state(state, engine)
        first = drawn(engine)
        nisa.rand_set_state(state, engine)
        return earlier, first, drawn(engine)

    earlier, first, again = evaluate(body)
    assert_array_equal(first, again)
    assert (first != earlier).all()


def test_each_core_has_its_own_generator():
    @nki.jit
    def kernel():
        out = hbm(2, 128, 64, dtype=nl.uint32)
        nisa.dma_copy(dst=out[nl.program_id(0)], src=drawn())
        return out

    assert_array_equal(*nki.simulate(kernel[2])())


def test_rand2_is_uniform_between_each_partitions_bounds():
    result = written(nisa.rand2, (2, 8192), np.float32([[-2], [6]]), max=10.0)
    assert_allclose(np.quantile(result, [0, 0.5, 1], axis=1).T, [[-2, 4, 10], [6, 8, 10]], atol=0.2)


def test_dropout_zeroes_its_share_and_keeps_the_rest():
    result = written(nisa.dropout, (3, 8192), np.full((3, 8192), 5, np.float32), np.float32([[0], [0.25], [1]]))
    assert set(result.ravel()) == {0, 5}
    assert (result == 0).mean(axis=1).tolist() == [0, pytest.approx(0.25, abs=0.02), 1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nisa.rng(tile(4, 4)), "integer type"),
        (lambda: nisa.rng(psum(4, 4, dtype=nl.int32), nisa.engine.gpsimd), "must be in SBUF"),
        (lambda: nisa.rand2(tile(4, 4), 1.0, 1.0), "less than max"),
        (lambda: nisa.dropout(tile(4, 4, dtype=nl.float16), tile(4, 4), 0.5), "dst must be float32"),
        (lambda: nisa.set_rng_seed(tile(1, 1, dtype=nl.int16)), "32 bits"),
        (lambda: nisa.rand_set_state(tile(4, 24, dtype=nl.uint32)), "4 partitions of 6"),
    ],
)
def test_mistakes_are_refused(body, cause):
    assert_refused(body, cause)
