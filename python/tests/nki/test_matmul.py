import ml_dtypes
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from on_chip import assert_refused, evaluate, hbm, normal, psum, tile, written

# Their product is [[3, 3, 3, 3]].
ONES, THREES = np.ones((1, 1), np.float32), np.full((1, 4), 3, np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
def test_the_partitions_are_contracted(dtype):
    stationary, moving = normal(96, 7, dtype=dtype), normal(96, 3, 5, dtype=dtype, seed=1)
    expected = np.einsum("km,kab->mab", stationary.astype(float), moving.astype(float))
    assert_allclose(written(nisa.nc_matmul, (7, 3, 5), stationary, moving, buffer=nl.psum), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [([None], 3), ([None, None, None], 9), ([False, True], 6), ([None, None, False], 3), ([False, None], 6)],
)
def test_accumulate(flags, expected):
    def issue(dst, stationary, moving):
        for flag in flags:
            nisa.nc_matmul(dst, stationary, moving, accumulate=flag)

    assert written(issue, (1, 4), ONES, THREES, buffer=nl.psum).tolist() == [[expected] * 4]


def test_each_element_knows_whether_it_was_written():
    def issue(dst, stationary, moving):
        nisa.nc_matmul(dst[:, 0:4], stationary, moving)
        nisa.nc_matmul(dst.reshape((1, 3, 2))[:, 1:3, :], stationary, moving)

    assert written(issue, (1, 6), ONES, THREES, buffer=nl.psum).tolist() == [[3, 3, 6, 6, 3, 3]]


@pytest.mark.parametrize(("flag", "expected"), [(True, 13), (None, 3)])
def test_only_an_explicit_accumulation_keeps_what_another_instruction_wrote(flag, expected):
    def issue(dst, stationary, moving):
        nisa.memset(dst, 10.0)
        nisa.nc_matmul(dst, stationary, moving, accumulate=flag)

    assert written(issue, (1, 4), ONES, THREES, buffer=nl.psum).tolist() == [[expected] * 4]


def test_indirect_operands_share_indices_in_groups_of_32():
    def issue(dst, stationary, moving, index):
        nisa.memset(dst, 0.0)
        for _ in range(2):
            nisa.nc_matmul(dst.indirect(index, 32), stationary, moving.indirect(index, 32))

    stationary, moving = np.eye(32, dtype=np.float16), normal(32, 64, dtype=np.float16)
    odd_columns = np.arange(63, 0, -2, dtype=np.uint16)[:, None]
    result = written(issue, (32, 64), stationary, moving, odd_columns, buffer=nl.psum)
    assert_array_equal(result, 2 * moving * (np.arange(64) % 2))


@pytest.mark.parametrize("mode", ["double_row", nisa.matmul_perf_mode.double_row])
def test_double_row_also_contracts_the_first_free_dimension(mode):
    stationary = normal(128, 2, 100, dtype=ml_dtypes.float8_e4m3)
    moving = normal(128, 2, 3, dtype=ml_dtypes.float8_e5m2, seed=1)
    result = written(nisa.nc_matmul, (100, 3), stationary, moving, buffer=nl.psum, perf_mode=mode)
    assert_allclose(result, np.einsum("krm,krn->mn", stationary.astype(float), moving.astype(float)), atol=1e-4)


def test_column_tiles_fill_their_own_partitions():
    def issue(dst, stationary, moving):
        for start in (0, 32):
            part = nl.ds(start, 32)
            nisa.nc_matmul(dst[part], stationary[:, part], moving, tile_position=(0, start), tile_size=(128, 32))

    stationary, moving = normal(128, 64), normal(128, 8, seed=1)
    assert_allclose(written(issue, (64, 8), stationary, moving, buffer=nl.psum), stationary.T @ moving, atol=1e-4)


def test_transpose_mode_does_not_spread_infinities():
    data = np.array([[1, np.inf, 3], [np.nan, 5, 6]], np.float16)
    options = {"buffer": nl.psum, "dtype": nl.float16, "is_transpose": True}
    assert_array_equal(written(nisa.nc_matmul, (3, 2), data, np.eye(2, dtype=np.float16), **options), data.T)


def test_transpose_mode_follows_a_permutation():
    data, swap = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[0, 1], [1, 0]])
    result = written(nisa.nc_matmul, (3, 2), data, swap, buffer=nl.psum, is_transpose=True)
    assert result.tolist() == [[4, 1], [5, 2], [6, 3]]


@pytest.mark.parametrize("buffer", [nl.psum, nl.sbuf])
def test_nc_transpose_flattens_the_free_dimensions_and_keeps_the_bits(buffer):
    data = np.arange(30, dtype=np.int32).reshape(5, 2, 3) + 2**30
    assert_array_equal(written(nisa.nc_transpose, (6, 5), data, dtype=nl.int32, buffer=buffer), data.reshape(5, 6).T)


def test_nc_transpose_in_place():
    def body(data):
        nisa.nc_transpose(data, data, engine=nisa.vector_engine)
        return data

    assert_array_equal(evaluate(body, normal(32, 32)), normal(32, 32).T)


def test_the_moving_tile_is_at_most_a_bank_before_v4(monkeypatch):
    stationary, moving = normal(4, 4), normal(4, 513)
    assert_allclose(written(nisa.nc_matmul, (4, 513), stationary, moving, buffer=nl.psum), stationary.T @ moving)
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")
    assert_refused(lambda: nisa.nc_matmul(psum(4, 513), tile(4, 4), tile(4, 513)), "NeuronCore-v3 is 512")


def square(**options):
    return nisa.nc_matmul(psum(64, 64), nl.ones((64, 64), nl.float32), nl.ones((64, 64), nl.float32), **options)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nisa.nc_matmul(tile(4, 4), tile(4, 4), tile(4, 4)), "dst must be in PSUM"),
        (lambda: nisa.nc_matmul(psum(4, 4), psum(4, 4), tile(4, 4)), "stationary must be in SBUF"),
        (lambda: nisa.nc_matmul(psum(4, 4), tile(4, 4), hbm(4, 4)), "moving must be in SBUF"),
        (lambda: nisa.nc_matmul(psum(4, 4), tile(8, 4), tile(4, 4)), "contracted and must agree"),
        (lambda: nisa.nc_matmul(psum(8, 2), tile(4, 2), tile(4, 8)), "2 partitions of 8"),
        (lambda: nisa.nc_matmul(psum(128, 4), tile(4, 129), tile(4, 4)), "the most is 128"),
        (lambda: nisa.nc_matmul(psum(4, 4), tile(4, 4), tile(4, 4, dtype=nl.bfloat16)), "cannot be mixed"),
        (lambda: nisa.nc_matmul(psum(4, 4), tile(4, 4, dtype=nl.int32), tile(4, 4)), "but is int32"),
        (lambda: nisa.nc_matmul(psum(4, 4, dtype=nl.int32), tile(4, 4), tile(4, 4)), "dst must be float32"),
        (lambda: square(accumulate=True), "nothing has written dst"),
        (lambda: square(perf_mode="double_row"), r"\(K, 2, ...\)"),
        (lambda: square(perf_mode="triple_row"), "not a member"),
        (lambda: square(tile_position=(0, 0), tile_size=(32, 128)), "does not fit"),
        (lambda: square(tile_position=(32, 0), tile_size=(64, 128)), "must be a multiple"),
        (lambda: square(tile_position=(64, 0)), "needs a tile_size"),
        (lambda: nisa.nc_transpose(tile(64, 64), tile(64, 64)), "at most 32 x 32"),
        (lambda: nisa.nc_transpose(psum(4, 8), tile(4, 8)), "8 partitions of 4"),
        (lambda: nisa.nc_transpose(psum(4, 4, dtype=nl.float16), tile(4, 4)), "the type of data"),
    ],
)
def test_mistakes_are_refused(body, cause):
    assert_refused(body, cause)
