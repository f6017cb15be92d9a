import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from on_chip import assert_refused, evaluate, hbm, normal, tile


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "arctan", "ceil", "floor", "trunc", "negative", "sign", "abs"])
def test_functions_of_one_tile_hold_for_any_argument(name):
    data = 20 * normal(4, 50)
    assert_allclose(evaluate(getattr(nl, name), data), getattr(np, name)(data.astype(float)), rtol=1e-5)


def test_roots_and_logarithms():
    results = evaluate(lambda x: (nl.sqrt(x), nl.rsqrt(x), nl.reciprocal(x), nl.log(x)), np.float32([[4]]))
    assert_allclose(np.ravel(results), [2, 0.5, 0.25, 1.3862944])


def test_functions_of_integers():
    results = evaluate(lambda x: (nl.invert(x), nl.logical_not(x), nl.left_shift(1, x)), np.uint8([[0, 7]]))
    assert np.vstack(results).tolist() == [[255, 248], [1, 0], [1, 128]]


def test_remainders_take_the_sign_of_the_divisor_or_the_dividend():
    assert evaluate(lambda x: (nl.mod(x, 3), nl.fmod(x, 3)), np.float32([[-7]])) == (2, -1)


@pytest.mark.parametrize("shape", [(4, 6), (4, 1), (1, 6), (1, 1)])
def test_either_operand_broadcasts(shape):
    full, part = normal(4, 6), normal(*shape, seed=1)
    forward, backward = evaluate(lambda x, y: (nl.subtract(x, y), nl.subtract(y, x)), full, part)
    assert_array_equal(forward, full - part)
    assert_array_equal(backward, part - full)


def test_a_column_stays_on_the_partitions_of_a_deeper_tile():
    data, column = normal(4, 4, 3), normal(4, 1, seed=1)
    assert_array_equal(evaluate(nl.add, data, column), data + column[:, :, None])


def test_either_operand_may_be_a_number():
    assert evaluate(lambda x: (nl.divide(x, 2), nl.divide(2.0, x)), np.float32([[8]])) == (4, 0.25)


def test_the_type_of_a_result():
    def body(halves, integers):
        return nl.less(halves, 1.0), nl.multiply(integers, halves), nl.add(integers, 1, dtype=nl.uint8)

    results = evaluate(body, np.float16([[0.5]]), np.int32([[3]]))
    assert [(each.dtype, each.item()) for each in results] == [(np.float16, 1), (np.float16, 1.5), (np.uint8, 4)]


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "var"])
@pytest.mark.parametrize("axis", [2, (1, 2)])
def test_reductions(name, axis):
    data = normal(4, 3, 5)
    result = evaluate(lambda x: getattr(nl, name)(x, axis, keepdims=True), data)
    assert_allclose(result, getattr(np, name)(data.astype(float), axis, keepdims=True), rtol=1e-4)


def test_reduced_dimensions_are_dropped_but_a_tile_keeps_two():
    sums, whole = evaluate(
        lambda x: (nl.sum(x, 2), nl.all(x, [1, 2])), np.float32([[[1, 2], [3, 4]], [[0, 1], [1, 1]]])
    )
    assert (sums.tolist(), whole.tolist()) == ([[3, 7], [1, 2]], [[1], [0]])


def test_the_mean_of_narrow_floats_does_not_overflow():
    assert evaluate(lambda x: nl.mean(x, 1), np.full((1, 8), 60000, np.float16)) == 60000


def test_softmax_of_large_values():
    result = evaluate(nl.softmax, np.float32([[1000, 1000, -np.inf, 1000 + np.log(2)]]))
    assert_allclose(result, [[0.25, 0.25, 0, 0.5]], rtol=1e-4)


def test_rms_norm():
    data, weights = normal(4, 32), normal(1, 32, seed=1)
    result = evaluate(lambda x, w: nl.rms_norm(x, w, axis=1, n=32, epsilon=0.5), data, weights)
    assert_allclose(result, data * weights / np.sqrt(np.mean(data**2, axis=1, keepdims=True) + 0.5), rtol=1e-5)


def test_where_takes_tiles_and_numbers():
    def body(condition, x, y):
        return nl.where(condition, x, y), nl.where(condition, x, -1), nl.where(condition, 0.5, y)

    results = evaluate(body, np.float32([[0.25, 0]]), np.float32([[1, np.nan]]), np.float16([[np.inf, 4]]))
    assert np.vstack(results).tolist() == [[1, 4], [1, -1], [0.5, 4]]


def test_matmul():
    def body(x, transposed, y):
        return nl.matmul(x, y), nl.matmul(transposed, y, transpose_x=True)

    x, y = normal(40, 100), normal(100, 7, seed=1)
    for result in evaluate(body, x, x.T.copy(), y):
        assert_allclose(result, x.astype(float) @ y, atol=1e-4)


@pytest.mark.parametrize("dtype", [nl.float32, nl.bfloat16])
@pytest.mark.parametrize("buffer", [nl.sbuf, nl.private_hbm])
def test_rand_stays_below_one(dtype, buffer):
    result = evaluate(lambda: nl.rand((128, 128), dtype, buffer)).astype(float)
    assert result.max() < 1
    assert_allclose(np.quantile(result, [0, 0.25, 0.5, 1]), [0, 0.25, 0.5, 1], atol=0.02)


def test_a_seed_repeats_a_dropout():
    def dropped(data):
        nl.random_seed(nl.full((1, 1), 3, nl.int32))
        return nl.dropout(data, 0.5, dtype=nl.int8)

    first, again = evaluate(lambda data: (dropped(data), dropped(data)), np.ones((8, 64), np.float32))
    assert_array_equal(first, again)
    assert (first.dtype, set(first.ravel())) == (np.int8, {0, 1})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nl.add(1, 2), "needs a tile"),
        (lambda: nl.add(tile(4, 4), tile(4, 3)), "do not broadcast"),
        (lambda: nl.add(tile(4, 4), np.ones((4, 4))), "must be a number"),
        (lambda: nl.exp(hbm(4, 4)), "is in HBM"),
        (lambda: nl.bypass(tile(4, 4)), "cannot be called"),
        (lambda: nl.sum(tile(4, 4), axis=0), "partition dimension"),
        (lambda: nl.matmul(tile(4, 8), tile(4, 4)), "x has 8 columns"),
        (lambda: nl.rand((4, 4), nl.int32), "gives fractions"),
    ],
)
def test_mistakes_are_refused(body, cause):
    assert_refused(body, cause)


def test_a_comparison_is_true_if_it_holds_for_every_element():
    def body(x):
        assert nl.equal(x, x) and nl.less(x, 3) and nl.subtract(x, x)
        assert not nl.equal(x, 1) and not nl.greater(x, 1)
        return x

    assert evaluate(body, np.float32([[1, 2]])).tolist() == [[1, 2]]
