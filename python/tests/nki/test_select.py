import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from on_chip import assert_refused, evaluate, normal, psum, tile, written

LEAST = float(np.finfo(np.float32).min)


def test_iota_runs_through_its_pattern_in_row_major_order():
    result = written(nisa.iota, (2, 6), pattern=[[10, 2], [-1, 3]], offset=5, channel_multiplier=100)
    assert result.tolist() == [[5, 4, 3, 15, 14, 13], [105, 104, 103, 115, 114, 113]]


def test_iota_is_exact_in_32_bits():
    result = written(nisa.iota, (1, 2), pattern=[[1, 2]], offset=2**30, dtype=nl.uint32)
    assert result.tolist() == [[2**30, 2**30 + 1]]


@pytest.mark.parametrize("dtype", [nl.int32, nl.float32])
def test_affine_select_makes_a_causal_mask(dtype):
    def issue(dst, data):
        nisa.affine_select(dst, [[-1, 6]], 1, data, 0.0, cmp_op=nl.greater_equal, offset=1)

    data = np.arange(24, dtype=np.int32).reshape(4, 6) + 2**30
    assert_array_equal(written(issue, (4, 6), data, dtype=dtype), np.tril(data, 1).astype(dtype))


def test_range_select_masks_and_finds_the_maximum():
    def body(data, low, high):
        dst, largest = tile(2, 4, dtype=nl.float16), tile(2, 1)
        nisa.range_select(dst, data, nl.greater_equal, nl.less, low, high, reduce_res=largest, range_start=10)
        return dst, largest

    data = np.float32([[9, 2, 3, 9], [1, 1, 1, 1]])
    dst, largest = evaluate(body, data, np.float32([[11], [0]]), np.float32([[13], [10]]))
    assert dst.tolist() == [[-np.inf, 2, 3, -np.inf], [-np.inf] * 4]
    assert largest.tolist() == [[3], [LEAST]]


def test_select_reduce_continues_the_maximum_of_another_instruction():
    def body(predicate, data, otherwise):
        dst, largest = tile(8, 5), tile(8, 1)
        nisa.tensor_scalar_reduce(dst, data, nl.multiply, 0.0, nl.maximum)
        nisa.select_reduce(dst, predicate, data, otherwise, largest, nisa.reduce_cmd.reduce, reverse_pred=True)
        return dst, largest

    predicate, data, otherwise = normal(8, 5, seed=1) > 0, normal(8, 5) - 1, normal(8, 1, seed=2)
    dst, largest = evaluate(body, predicate.astype(np.uint8), data, otherwise)
    assert_array_equal(dst, predicate * otherwise + ~predicate * data)
    assert_array_equal(largest, dst.max(axis=1, keepdims=True, initial=0))


def range_select(op=nl.less, **options):
    nisa.range_select(tile(4, 4), tile(4, 4), op, op, tile(4, 1), tile(4, 1), **options)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nisa.iota(tile(4, 4), [[1, 5]]), "dst has 4 elements"),
        (lambda: nisa.iota(tile(4, 4), [1, 4]), r"pairs of \[step, count\]"),
        (lambda: nisa.iota(tile(4, 4), [[0.5, 4]]), "must be an integer"),
        (lambda: nisa.iota(psum(4, 4), [[1, 4]]), "must be in SBUF"),
        (lambda: nisa.affine_select(tile(4, 4), [[1, 4]], 1, psum(4, 4), 0.0), "on_true_tile must be in SBUF"),
        (lambda: nisa.affine_select(tile(4, 4), [[1, 4]], 1, tile(4, 4), 0.0, nl.add), "not nl.add"),
        (lambda: range_select(nl.not_equal), "not nl.not_equal"),
        (lambda: range_select(on_false_value=0.0), "the least float32"),
        (lambda: nisa.select_reduce(tile(4, 4), tile(4, 4), tile(4, 4), 0.0), "predicate must have an integer type"),
    ],
)
def test_mistakes_are_refused(body, cause):
    assert_refused(body, cause)
