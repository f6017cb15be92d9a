import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from on_chip import assert_refused, evaluate, normal, psum, tile, written

ROW = np.float32([[4, -1, 2, 3]])


def reduced(op, data, shape, axis, **options):
    dtype = options.pop("dtype", nl.float32)
    return written(lambda dst, x: nisa.tensor_reduce(dst, op, x, axis, **options), shape, data, dtype=dtype)


@pytest.mark.parametrize(
    ("op", "expected"),
    [(nl.add, 8), (nl.subtract, 0), (nl.multiply, -24), (nl.maximum, 4), (nl.minimum, -1), (nl.logical_and, 1)],
)
def test_reducing_operators(op, expected):
    assert reduced(op, ROW, (1, 1), 1) == expected
    assert reduced(op, ROW, (1, 1), 1, negate=True) == -expected


@pytest.mark.parametrize(("axis", "kept"), [(3, 6), (-1, 6), ([2, 3], 2), ((1, 2, 3), 1)])
def test_the_last_dimensions_are_reduced(axis, kept):
    data = normal(5, 2, 3, 4)
    expected = data.max(axis=tuple(np.atleast_1d(axis))).reshape(5, kept)
    assert_array_equal(reduced(nl.maximum, data, (5, kept), axis), expected)


def test_a_bitwise_reduction_keeps_all_32_bits():
    data = np.uint32([[0x80000000, 1, 0x100]])
    assert reduced(nl.bitwise_or, data, (1, 1), 1, dtype=nl.uint32) == 0x80000101


def test_a_sum_does_not_depend_on_the_layout():
    def body(dense, interleaved):
        return nl.sum(dense, axis=2), nl.sum(interleaved.permute((0, 2, 1)), axis=2)

    data = normal(8, 3, 500)
    assert_array_equal(*evaluate(body, data, data.transpose(0, 2, 1).copy()))


@pytest.mark.parametrize(("op", "expected"), [(nl.add, [8, 0]), (nl.maximum, [7, 2]), (nl.average, [4, 0])])
def test_partition_reduce(op, expected):
    data = np.float32([[1, 2], [7, -2]])
    assert written(lambda dst, x: nisa.tensor_partition_reduce(dst, op, x), (1, 2), data).tolist() == [expected]


def test_tensor_scalar_reduce_continues_and_negates_only_its_result():
    def body(data):
        dst, negated, last = tile(1, 4), tile(1, 1), tile(1, 1)
        nisa.tensor_scalar_reduce(dst, data, nl.multiply, 3.0, nl.max, negated, reduce_res_negate=True)
        nisa.tensor_scalar_reduce(dst, data, nl.abs, 0.0, nl.max, last, reduce_cmd=nisa.reduce_cmd.reduce)
        return dst, negated, last

    dst, negated, last = evaluate(body, ROW)
    assert (dst.tolist(), negated, last) == ([[4, 1, 2, 3]], -12, 12)


def test_a_scan_with_ones_is_a_cumulative_sum():
    ones, terms = np.ones((1, 4), np.float32), ROW
    result = written(nisa.tensor_tensor_scan, (1, 4), ones, terms, initial=10.0, op0=nl.multiply, op1=nl.add)
    assert result.tolist() == [[14, 13, 15, 18]]


def test_a_scan_follows_its_recurrence():
    decay, terms, initial = normal(3, 9), normal(3, 9, seed=1), normal(3, 1, seed=2)
    result = written(nisa.tensor_tensor_scan, (3, 9), decay, terms, initial, op0=nl.multiply, op1=nl.add)
    assert_array_equal(result, decay * np.hstack([initial, result[:, :-1]]) + terms)


def test_a_scan_reverses_its_operands():
    options = {"initial": 0.0, "op0": nl.subtract, "op1": nl.subtract, "reverse0": True, "reverse1": True}
    result = written(nisa.tensor_tensor_scan, (1, 2), np.float32([[1, 2]]), np.float32([[10, 20]]), **options)
    assert result.tolist() == [[10 - (0 - 1), 20 - (11 - 2)]]


def test_a_cumulative_reduction_carries_on_from_the_last():
    def body(data):
        first, second, loaded = tile(1, 4), tile(1, 4), tile(1, 4)
        nisa.tensor_scalar_cumulative(first, data, nl.multiply, nl.add, 2.0)
        nisa.tensor_scalar_cumulative(second, data, nl.add, nl.add, 0.0, reduce_cmd=nisa.reduce_cmd.reduce)
        nisa.tensor_scalar_cumulative(loaded, data, nl.add, nl.subtract, 0.0, 1.0, nisa.reduce_cmd.load_reduce)
        return first, second, loaded

    assert np.vstack(evaluate(body, ROW)).tolist() == [[8, 6, 10, 16], [20, 19, 21, 24], [3, -4, 6, -3]]


def test_bn_stats_separates_even_and_odd_elements():
    assert written(nisa.bn_stats, (1, 6), np.float32([[1, 10, 2, 20, 3]])).tolist() == [[3, 2, 2, 2, 15, 50]]


def test_bn_aggr_merges_parts_of_any_size():
    def body(data):
        parts, result = tile(4, 18), tile(4, 2)
        for index, (start, stop) in enumerate([(0, 512), (512, 599), (599, 600)]):
            nisa.bn_stats(parts[:, nl.ds(6 * index, 6)], data[:, start:stop])
        nisa.bn_aggr(result, parts)
        return result

    data = normal(4, 600) + np.arange(600, dtype=np.float32) / 100
    assert_allclose(evaluate(body, data), np.stack([data.mean(axis=1), data.var(axis=1)], axis=1), rtol=1e-5)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nisa.tensor_reduce(tile(1, 4), nl.add, tile(4, 4), 0), "partition dimension"),
        (lambda: nisa.tensor_reduce(tile(4, 3), nl.add, tile(4, 2, 3), 1), "the last dimensions"),
        (lambda: nisa.tensor_reduce(tile(4, 1), nl.add, tile(4, 4), 2), "distinct dimensions"),
        (lambda: nisa.tensor_reduce(tile(4, 4), nl.add, tile(4, 4), 1), "dst has the shape"),
        (lambda: nisa.tensor_reduce(tile(4, 1), nl.less, tile(4, 4), 1), "can reduce"),
        (lambda: nisa.tensor_partition_reduce(tile(1, 4), nl.add, psum(4, 4)), "data must be in SBUF"),
        (lambda: nisa.tensor_partition_reduce(tile(1, 4), nl.multiply, tile(4, 4)), "not nl.multiply"),
        (lambda: nisa.tensor_scalar_reduce(tile(4, 4), tile(4, 4), nl.add, 1, nl.add, tile(4, 2)), "reduce_res has"),
        (lambda: nisa.tensor_scalar_reduce(tile(4, 4), tile(4, 4), nl.add, 1, nl.add, reduce_init=1), "only for"),
        (lambda: nisa.tensor_scalar_cumulative(tile(4, 4, dtype=nl.int32), tile(4, 4), nl.add, nl.add, 0), "32-bit"),
        (lambda: nisa.bn_stats(tile(4, 6), tile(4, 513)), "the most is 512"),
        (lambda: nisa.bn_aggr(tile(4, 2), tile(4, 7)), "triples"),
    ],
)
def test_mistakes_are_refused(body, cause):
    assert_refused(body, cause)
