"""The instructions that move data, against NumPy."""

import ml_dtypes
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from in_hbm import assert_gives, assert_out_of_bounds, column, counting
from on_chip import assert_refused, hbm, normal, psum, tile, written

SKIP = nisa.oob_mode.skip
TABLE = counting(5, 6)


def test_dma_copy_converts_and_needs_only_as_many_elements():
    x = normal(6, 4)
    result = written(nisa.dma_copy, (3, 2, 4), x, dtype=nl.bfloat16)
    np.testing.assert_array_equal(result, x.astype(ml_dtypes.bfloat16).reshape(3, 2, 4))


def test_a_copy_reads_all_before_it_writes():
    def body(x):
        x = nl.load(x)
        nisa.tensor_copy(x[:, 1:], x[:, :-1])
        return x

    assert_gives(TABLE[:, [0, 0, 1, 2, 3, 4]], body, TABLE)


@pytest.mark.parametrize("shape", [(4, 6), (1, 24), (8, 3), (3, 8)])
def test_a_gather_leaves_skipped_rows_alone(shape):
    def body(table, rows):
        out = nl.full(shape, -1.0, nl.float32)
        nisa.dma_copy(out, table.vector_select(0, nl.load(rows)), oob_mode=SKIP)
        return out

    expected = np.stack([TABLE[4], np.full(6, -1), TABLE[0], np.full(6, -1)], dtype=np.float32)
    assert_gives(expected.reshape(shape), body, TABLE, column(4, 5, 0, -1))


def test_a_scatter_skips_a_negative_index_that_its_offset_would_keep_inside():
    def body(table, rows):
        out = nl.zeros((8, 6), nl.float32, nl.hbm)
        target = out.ap([[6, 5], [1, 6]], offset=12, vector_offset=nl.load(rows))
        nisa.dma_copy(target, nl.load(table), oob_mode=SKIP)
        return out

    expected = np.zeros((8, 6), np.float32)
    expected[[7, 2]] = TABLE[[1, 3]]
    assert_gives(expected, body, TABLE, column(-1, 5, 6, 0, 2**31 - 1))


def test_a_row_is_skipped_if_either_side_skips_it():
    def body(table, sources, targets):
        out = nl.zeros((5, 6), nl.float32, nl.hbm)
        nisa.dma_copy(out.vector_select(0, nl.load(targets)), table.vector_select(0, nl.load(sources)), oob_mode=SKIP)
        return out

    expected = np.zeros_like(TABLE)
    expected[1] = TABLE[4]
    assert_gives(expected, body, TABLE, column(9, 2, 4), column(0, 9, 1))


@pytest.mark.parametrize(("start", "expected"), [(3, TABLE[3:]), (4, np.zeros((2, 6), np.float32))])
def test_a_scalar_index_skips_the_whole_transfer(start, expected):
    def body(table):
        out = nl.zeros((2, 6), nl.float32)
        nisa.dma_copy(out, table.ap([[6, 2], [1, 6]], scalar_offset=nisa.register_alloc(start)), oob_mode=SKIP)
        return out

    assert_gives(expected, body, TABLE)


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [(nl.int32, 2**31 - 1, 2**31 - 1), (nl.uint32, -1, 2**32 - 1), (nl.int8, 3.0, 3), (nl.float16, -np.inf, -np.inf)],
)
def test_memset(dtype, value, expected):
    assert written(nisa.memset, (2, 3), dtype=dtype, value=value).tolist() == [[expected] * 3] * 2


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("number", [None, 7.0])
def test_a_predicated_copy_leaves_the_rest(reverse, number):
    mask = (TABLE % 3).astype(np.uint8)

    def body(table, mask):
        out = nl.full((5, 2, 3), -1.0, nl.float32)
        nisa.tensor_copy_predicated(out, number or nl.load(table), nl.load(mask), reverse_pred=reverse)
        return out

    expected = np.where(mask == 0 if reverse else mask, number or TABLE, -1).astype(np.float32)
    assert_gives(expected.reshape(5, 2, 3), body, TABLE, mask)


@pytest.mark.parametrize("axes", [(1, 0), (2, 1, 0), (3, 1, 2, 0)])
def test_dma_transpose(axes):
    x = counting(*(5, 2, 3, 4)[: len(axes)])
    expected = x.transpose(axes)
    np.testing.assert_array_equal(written(nisa.dma_transpose, expected.shape, x), expected)


def test_dma_transpose_gathers_down_the_columns_of_its_indices_and_skips():
    table = counting(200, 8, dtype=np.uint16)
    rows = np.random.default_rng(0).integers(0, 220, (128, 2), np.uint32)

    def body(table, rows):
        out = nl.zeros((8, 256), nl.uint16)
        nisa.dma_transpose(out, table.ap([[8, 256], [1, 8]], vector_offset=nl.load(rows)), oob_mode=SKIP)
        return out

    assert_gives(np.pad(table, [(0, 20), (0, 0)])[rows.T.ravel()].T, body, table, rows)


def test_dma_compute_adds_in_float32():
    def body(large, one):
        out = hbm(1, 4, dtype=nl.bfloat16)
        nisa.dma_compute(out, [large, one, nl.load(one)], nl.add, scales=[1.0] * 3)
        return out

    large, one, expected = (np.full((1, 4), value, ml_dtypes.bfloat16) for value in (256, 1, 258))
    assert_gives(expected, body, large, one)


def scatter_add(table, rows):
    target = table.vector_select(0, nl.load(rows))
    nisa.dma_compute(target, [target, nl.full((3, 6), 100.0, nl.float32)], nl.add, oob_mode=SKIP)
    return table


def test_dma_compute_scatters_a_sum():
    assert_gives(TABLE + column(0, 100, 0, 100, 0, dtype=np.float32), scatter_add, TABLE.copy(), column(3, 7, 1))


def test_nc_n_gather():
    data, indices = normal(5, 2, 3), np.random.default_rng(0).integers(0, 6, (5, 9), np.uint32)
    expected = [[data[p].flat[i] for i in indices[p]] for p in range(5)]
    np.testing.assert_array_equal(written(nisa.nc_n_gather, (5, 9), data, indices), expected)


def test_local_gather():
    data, index = normal(32, 50), np.random.default_rng(0).integers(0, 49, (32, 2), np.uint16)
    lists = [index[:16].ravel("F")[:20], index[16:].ravel("F")[:20]]
    expected = [[data[p, i : i + 2] for i in lists[p // 16]] for p in range(32)]
    result = written(nisa.local_gather, (32, 20, 2), data, index, num_elem_per_idx=2, num_valid_indices=20)
    np.testing.assert_array_equal(result, expected)


def test_a_gather_on_chip_checks_its_indices():
    def body():
        nisa.nc_n_gather(tile(2, 3), tile(2, 6), nl.full((2, 3), 6, nl.uint32))

    assert_out_of_bounds("index 6 in partition 0", body)


def test_a_shuffle_works_in_place_in_each_quadrant():
    x, mask = counting(64, 3), [255, *range(31)]

    def body(x):
        x = nl.load(x)
        nisa.nc_stream_shuffle(x, x, mask)
        return x

    assert_gives(x[[0, *range(31), 32, *range(32, 63)]], body, x)


def test_a_shuffle_reads_past_its_source_and_finds_sentinels_past_the_tensor():
    def body(x):
        out = tile(3, 6)
        nisa.nc_stream_shuffle(out, nl.load(x)[:1], [0, 4, 5] + [0] * 29)
        return out

    assert_gives(np.stack([TABLE[0], TABLE[4], np.full(6, np.nan, np.float32)]), body, TABLE)


def integers(*shape, dtype=nl.uint16):
    return nl.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nisa.dma_copy(tile(2, 3), hbm(2, 4)), "as many elements"),
        (lambda: nisa.dma_copy(hbm(2, 3), psum(2, 3)), "not in psum"),
        (lambda: nisa.dma_copy(tile(2, 3), np.zeros((2, 3))), "must be a tensor, not ndarray"),
        (lambda: nisa.dma_copy(tile(2, 3), hbm(2, 3), priority=4), "from 0 to 3"),
        (lambda: nisa.dma_copy(tile(2, 3), hbm(2, 3), oob_mode="wrap"), "nisa.oob_mode"),
        (lambda: nisa.dma_copy(tile(2, 3), hbm(2, 3), engine=nisa.engine.vector), "sync or the scalar"),
        (lambda: nisa.dma_copy(integers(2, 3), hbm(2, 3), dge_mode=nisa.dge_mode.hwdge), "one type with"),
        (lambda: nisa.tensor_copy(tile(2, 3), tile(3, 2)), "partitions"),
        (lambda: nisa.tensor_copy(tile(2, 3), hbm(2, 3)), "HBM"),
        (lambda: nisa.tensor_copy(tile(2, 3), tile(2, 3), dtype=nl.float16), "dtype is float16"),
        (lambda: nisa.tensor_copy(tile(2, 3), psum(2, 3), engine=nisa.gpsimd_engine), "cannot reach psum"),
        (lambda: nisa.memset(hbm(2, 3), 0), "sbuf or psum"),
        (lambda: nisa.memset(tile(2, 3), tile(1, 1)), "must be a number"),
        (lambda: nisa.memset(integers(2, 3), 0.5), "cannot hold"),
        (lambda: nisa.memset(integers(2, 3), 2**16), "cannot hold"),
        (lambda: nisa.memset(tile(2, 3, dtype=nl.float8_e5m2_x4), 1), "only be 0"),
        (lambda: nisa.tensor_copy_predicated(tile(2, 3), 1.0, tile(2, 3)), "integer type"),
        (lambda: nisa.dma_transpose(tile(2, 3), hbm(2, 3)), r"transposes to \(3, 2\)"),
        (lambda: nisa.dma_transpose(tile(3, 2, 4), hbm(2, 3, 4), axes=(1, 0, 2)), "axes must be"),
        (lambda: nisa.dma_transpose(integers(3, 2), hbm(2, 3)), "one type"),
        (lambda: nisa.dma_compute(tile(2, 3), [hbm(2, 3)] * 2, nl.multiply), "only be nl.add"),
        (lambda: nisa.dma_compute(tile(2, 3), [hbm(2, 3)] * 2, nl.add, [1, 2]), "must be 1.0"),
        (lambda: nisa.dma_compute(tile(2, 3), [hbm(2, 3)] * 17, nl.add), "1 to 16"),
        (lambda: scatter_add(hbm(5, 6), nl.zeros((3, 1), nl.int32, nl.hbm)), "repeat"),
        (lambda: nisa.nc_n_gather(tile(2, 3), tile(2, 3), integers(2, 3)), "must be uint32"),
        (lambda: nisa.local_gather(tile(8, 16), tile(8, 4), integers(8, 1)), "multiple of 16"),
        (lambda: nisa.local_gather(tile(16, 8), tile(16, 4), integers(16, 1)), "16 partitions of 16 elements"),
        (lambda: nisa.nc_stream_shuffle(tile(2, 3), tile(2, 3), [0] * 31), "32 entries"),
        (lambda: nisa.nc_stream_shuffle(tile(2, 3), tile(4, 3)[1:], [0] * 32), "starts at partition 1"),
    ],
)
def test_refusals(body, cause):
    assert_refused(body, cause)
