import ml_dtypes
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from on_chip import assert_refused, evaluate, normal, tile, written

REPEATS = np.float32([[5, 7, 5, 1, 5, 2, 3, 4, 7, 0]])
WANTED = np.float32([[7, 7, 5, 5, 5, 4, 9, 7]])


def test_max8_is_in_descending_order():
    data = normal(5, 4, 25)
    expected = [sorted(row, reverse=True)[:8] for row in data.reshape(5, -1).tolist()]
    assert written(nisa.max8, (5, 8), data).tolist() == expected


@pytest.mark.parametrize(("dtype", "missing"), [(nl.uint32, 0xFFFFFFFF), (nl.uint16, 0xFFFF)])
def test_repeated_values_take_successive_places(dtype, missing):
    result = written(nisa.nc_find_index8, (1, 8), REPEATS, WANTED, dtype=dtype)
    assert result.tolist() == [[1, 8, 0, 2, 4, 7, missing, missing]]


def test_match_replace_gives_out_places_in_reverse():
    def body(data, vals):
        places = tile(1, 8, dtype=nl.uint16)
        nisa.nc_match_replace8(data, data, vals, -1.0, places)
        return data, places

    replaced, places = evaluate(body, REPEATS, WANTED)
    assert replaced.tolist() == [[-1, -1, -1, 1, -1, 2, 3, -1, -1, 0]]
    assert places.tolist() == [[0xFFFF, 8, 4, 2, 0, 7, 0xFFFF, 1]]


def test_rounds_of_max8_and_match_replace_sort():
    def body(data):
        values, places = tile(6, 24), tile(6, 24, dtype=nl.uint32)
        for start in range(0, 24, 8):
            nisa.max8(values[:, nl.ds(start, 8)], data)
            nisa.nc_match_replace8(data, data, values[:, nl.ds(start, 8)], -np.inf, places[:, nl.ds(start, 8)])
        return places

    assert_array_equal(evaluate(body, normal(6, 24)), np.argsort(-normal(6, 24), axis=1))


def test_nonzero_with_count_touches_every_16th_partition():
    def issue(dst, src):
        nisa.memset(dst, 99)
        nisa.nonzero_with_count(dst, src, index_offset=100, padding_val=-5)

    data = np.ones((17, 4), np.int32)
    data[0], data[16] = [0, 3, 0, -1], 0
    result = written(issue, (17, 5), data, dtype=nl.int32)
    assert result.tolist() == [[101, 103, -5, -5, 2], *[[99] * 5] * 15, [-5, -5, -5, -5, 0]]


def test_topk_snakes_through_each_group_of_16_partitions():
    def body(src):
        values, places = nl.zeros((32, 20), nl.bfloat16), nl.zeros((32, 20), nl.uint32)
        nisa.topk(values, places, src, n=42)
        return values, places

    groups = np.stack([np.random.default_rng(seed).permutation(48) + 1 for seed in (0, 1)])
    snakes = np.vstack([group.reshape(3, 16).T for group in groups]).astype(ml_dtypes.bfloat16)
    values, places = evaluate(body, snakes)
    for index, group in enumerate(groups):
        found, found_at = (each[16 * index : 16 * index + 16].T.ravel() for each in (values, places))
        assert found[:20].tolist() == sorted(group[:42])[-20:] == group[found_at[:20]].tolist()
        assert not found[20:].any()


def test_sequence_bounds():
    result = written(nisa.sequence_bounds, (1, 2, 7), np.int32([[4, 4, 0, 2, 2, 2, 4]]), dtype=nl.int32)
    assert result.tolist() == [[[0, 0, 7, 3, 3, 3, 6], [2, 2, -1, 6, 6, 6, 7]]]


def topk_of(partitions, k, n):
    values, src = tile(partitions, k, dtype=nl.bfloat16), tile(partitions, 2, dtype=nl.bfloat16)
    nisa.topk(values, tile(partitions, k, dtype=nl.uint32), src, n)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nisa.max8(tile(4, 8), tile(4, 7)), "8 to 16384 elements"),
        (lambda: nisa.max8(tile(4, 4), tile(4, 16)), "4 partitions of 8"),
        (lambda: nisa.nc_find_index8(tile(4, 8), tile(4, 16), tile(4, 8)), "integer type"),
        (lambda: nisa.nc_find_index8(tile(4, 8, dtype=nl.uint8), tile(4, 16), tile(4, 8)), "16 or 32 bits"),
        (lambda: nisa.nc_match_replace8(tile(4, 16), tile(4, 16), tile(4, 1), 0.0), "vals has the shape"),
        (lambda: nisa.nonzero_with_count(tile(4, 8, dtype=nl.int32), tile(4, 8)), "4 partitions of 9"),
        (lambda: nisa.sequence_bounds(tile(2, 2, 4), tile(2, 4)), "one partition"),
        (lambda: topk_of(8, 4, 16), "multiple of 16"),
        (lambda: topk_of(16, 4, 33), "values of a group"),
        (lambda: topk_of(16, 20, 16), "at most n=16"),
    ],
)
def test_mistakes_are_refused(body, cause):
    assert_refused(body, cause)
