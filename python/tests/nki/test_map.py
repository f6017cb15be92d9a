import copy
import math

import ml_dtypes
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from on_chip import assert_refused, evaluate, hbm, normal, psum, tile, written

LEFT = np.float32([[6, -2, 0, 3]])
RIGHT = np.float32([[3, 4, 0, -3]])


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (nl.add, [9, 2, 0, 0]),
        (nl.subtract, [3, -6, 0, 6]),
        (nl.multiply, [18, -8, 0, -9]),
        (nl.divide, [2, -0.5, np.nan, -1]),
        (nl.maximum, [6, 4, 0, 3]),
        (nl.minimum, [3, -2, 0, -3]),
        (nl.abs_max, [6, 4, 0, -3]),
        (nl.abs_min, [3, -2, 0, -3]),
        (nl.power, [216, 16, 1, 1 / 27]),
        (nl.equal, [0, 0, 1, 0]),
        (nl.not_equal, [1, 1, 0, 1]),
        (nl.less, [0, 1, 0, 0]),
        (nl.less_equal, [0, 1, 1, 0]),
        (nl.greater, [1, 0, 0, 1]),
        (nl.greater_equal, [1, 0, 1, 1]),
        (nl.logical_and, [1, 1, 0, 1]),
        (nl.logical_xor, [0, 0, 0, 0]),
        (np.add, [9, 2, 0, 0]),
        (np.max, [6, 4, 0, 3]),
        (nl.min, [3, -2, 0, -3]),
    ],
)
def test_binary_operators(op, expected):
    assert_allclose(written(nisa.tensor_tensor, (1, 4), LEFT, RIGHT, op=op), [expected], rtol=1e-6)


def test_a_copied_operator_is_the_same_operator():
    assert copy.deepcopy({"op": nl.exp})["op"] is nl.exp


def test_operands_need_agree_only_in_partitions_and_element_count():
    left, right = normal(4, 2, 3), normal(4, 6, seed=1)
    result = written(nisa.tensor_tensor, (4, 3, 2), left, right, op=nl.add)
    assert_array_equal(result.reshape(4, 6), left.reshape(4, 6) + right)


def test_narrow_floats_are_computed_in_float32():
    big, one = np.full((1, 1), 256, ml_dtypes.bfloat16), np.ones((1, 1), ml_dtypes.float8_e5m2)
    assert written(nisa.tensor_tensor, (1, 1), big, one, op=nl.add) == 257


def test_32_bit_integers_are_exact_and_wrap():
    left, right = np.int32([[2**24 + 1, 2**31 - 1]]), np.int32([[2, 1]])
    result = written(nisa.tensor_tensor, (1, 2), left, right, op=nl.add, dtype=nl.int32)
    assert result.tolist() == [[2**24 + 3, -(2**31)]]


@pytest.mark.parametrize("options", [{"engine": nisa.engine.vector}, {"buffer": nl.psum}])
def test_integers_go_through_float32_on_the_vector_engine(options):
    left, zero = np.int32([[2**24 + 1]]), np.int32([[0]])
    assert written(nisa.tensor_tensor, (1, 1), left, zero, op=nl.add, dtype=nl.int32, **options) == 2**24


def test_a_result_is_rounded_to_even_and_saturated_for_an_integer_dst():
    data = np.float32([[1, 3, 5, -3, 1000, -1000]])
    result = written(nisa.tensor_scalar, (1, 6), data, op0=nl.multiply, operand0=0.5, dtype=nl.int8)
    assert result.tolist() == [[0, 2, 2, -2, 127, -128]]


@pytest.mark.parametrize(
    ("op", "operand", "expected"),
    [
        (nl.right_shift, 4, [0x0FFF, 0x0123]),
        (nl.left_shift, 4, [-16, 0x2340]),
        (nl.bitwise_and, 0xFF, [0xFF, 0x34]),
        (nl.bitwise_xor, -1, [0, -0x1235]),
        (nl.invert, None, [0, -0x1235]),
    ],
)
def test_bitwise_operators_see_bit_patterns(op, operand, expected):
    data = np.int16([[-1, 0x1234]])
    assert written(nisa.tensor_scalar, (1, 2), data, op0=op, operand0=operand, dtype=nl.int16).tolist() == [expected]


def test_tensor_scalar_applies_two_reversible_stages():
    def issue(dst, data, column):
        nisa.tensor_scalar(dst, data, nl.subtract, column, True, nl.subtract, 10.0, True)

    data, column = normal(8, 5), normal(8, 1, seed=1)
    assert_array_equal(written(issue, (8, 5), data, column), 10 - (column - data))


def test_a_comparison_feeds_the_second_stage_as_a_number():
    result = written(nisa.tensor_scalar, (1, 4), LEFT, op0=nl.greater, operand0=0, op1=nl.subtract, operand1=1)
    assert result.tolist() == [[0, -1, -1, 0]]


def test_a_clamp_may_leave_out_its_first_stage():
    result = written(nisa.tensor_scalar, (1, 4), LEFT, op0=None, operand0=None, op1=nl.maximum, operand1=1.0)
    assert result.tolist() == [[6, 1, 1, 3]]


def test_scalar_tensor_tensor_takes_the_older_dtype():
    def issue(dst, left, right):
        nisa.scalar_tensor_tensor(dst, left, nl.multiply, 2.0, nl.subtract, right, reverse1=True, dtype=nl.float32)

    assert written(issue, (1, 4), LEFT, RIGHT).tolist() == [[-9, 8, 0, -9]]


def test_reciprocal():
    assert written(nisa.reciprocal, (1, 3), np.float32([[4, -0.5, 0]])).tolist() == [[0.25, -2, np.inf]]


def logistic(x):
    return (1 + math.tanh(x / 2)) / 2


def derivative(function):
    return lambda x: (function(x + 1e-6) - function(x - 1e-6)) / 2e-6


ACTIVATIONS = {
    nl.copy: lambda x: x,
    nl.square: lambda x: x**2,
    nl.abs: abs,
    nl.sign: lambda x: (x > 0) - (x < 0),
    nl.relu: lambda x: max(x, 0),
    nl.exp: math.exp,
    nl.tanh: math.tanh,
    nl.sigmoid: logistic,
    nl.softplus: lambda x: math.log(1 + math.exp(x)),
    nl.mish: lambda x: x * math.tanh(math.log(1 + math.exp(x))),
    nl.silu: lambda x: x * logistic(x),
    nl.erf: math.erf,
    nl.gelu: lambda x: x * math.erfc(-x / 2**0.5) / 2,
    nl.gelu_apprx_sigmoid: lambda x: x * logistic(1.702 * x),
    nl.gelu_apprx_tanh: lambda x: x * logistic(1.5957691216 * x + 0.0713548163 * x**3),
}
ACTIVATIONS |= {
    nl.silu_dx: derivative(ACTIVATIONS[nl.silu]),
    nl.erf_dx: derivative(math.erf),
    nl.gelu_dx: derivative(ACTIVATIONS[nl.gelu]),
    nl.gelu_apprx_sigmoid_dx: derivative(ACTIVATIONS[nl.gelu_apprx_sigmoid]),
}


def activated(op, data, **options):
    return written(lambda dst, source: nisa.activation(dst, op, source, **options), data.shape, data)


@pytest.mark.parametrize("op", ACTIVATIONS, ids=str)
def test_activation_functions(op):
    points = np.linspace(-12, 12, 961, dtype=np.float32)
    expected = [ACTIVATIONS[op](x) for x in points.tolist()]
    assert_allclose(activated(op, points[None])[0], expected, rtol=2e-6, atol=1e-6)


def test_erf_keeps_its_digits_near_zero():
    assert_allclose(activated(nl.erf, np.float32([[1e-6]])), math.erf(1e-6), rtol=1e-6)


@pytest.mark.parametrize("op", [nl.gelu, nl.silu, nl.mish, nl.gelu_apprx_tanh, nl.gelu_apprx_sigmoid, nl.softplus])
def test_gates_are_right_at_the_infinities(op):
    assert activated(op, np.float32([[-np.inf, np.inf]])).tolist() == [[0, np.inf]]


def test_the_engines_sine_has_no_range_reduction():
    # The figure for 9 is the one in AWS's description of the hardware.
    assert_allclose(activated(nl.sin, np.float32([[1, 9, -9]])), [[math.sin(1), 27.65, -27.65]], rtol=1e-3)


def test_activation_scales_before_it_adds_the_bias():
    data, bias = normal(8, 5), normal(8, 1, seed=1)
    result = written(lambda dst, x, b: nisa.activation(dst, nl.exp, x, bias=b, scale=0.5), (8, 5), data, bias)
    assert_allclose(result, np.exp(data / 2 + bias), rtol=1e-6)


def test_the_sum_stays_in_the_engine_between_instructions():
    def body(data):
        dst, both, again = tile(1, 4), tile(1, 1), tile(1, 1)
        nisa.activation(dst, nl.copy, data, reduce_op=nl.add, reduce_cmd=nisa.reduce_cmd.reset_reduce)
        nisa.activation(dst, nl.exp, data)
        nisa.tensor_scalar_reduce(dst, data, nl.add, 100.0, nl.add)  # on the other engine
        nisa.activation(dst, nl.square, data, reduce_op=nl.add, reduce_res=both, reduce_cmd=nisa.reduce_cmd.reduce)
        nisa.activation_reduce(dst, nl.abs, data, nl.add, again)
        return both, again

    assert evaluate(body, LEFT) == (7 + 49, 11)


def test_a_fused_sum_is_taken_before_the_cast():
    def body(data):
        total = tile(1, 1)
        nisa.activation_reduce(tile(1, 4, dtype=nl.int32), nl.copy, data, nl.add, total, scale=0.25)
        return total

    assert evaluate(body, LEFT) == 1.75


def test_activate2():
    def body(data):
        dst, extreme = tile(1, 4), tile(1, 1)
        stages = {"imm0": 2.0, "imm1": 1.0, "op0": nl.multiply, "op1": nl.subtract, "reverse1": True}
        reduction = {"reduce_op": nl.abs_max, "reduce_res": extreme, "reduce_cmd": nisa.reduce_cmd.reset_reduce}
        nisa.activate2(dst, nl.prelu, data, relu_param=0.5, **stages, **reduction)
        return dst, extreme

    dst, extreme = evaluate(body, LEFT)
    assert dst.tolist() == [[-5.5, 5, 1, -2.5]]
    assert extreme == -5.5


def test_exponential_can_load_its_sum():
    def body(data):
        dst, total = tile(1, 4), tile(1, 1)
        nisa.exponential(dst, data, 6.0, total, nisa.reduce_cmd.load_reduce, reduce_init=10.0)
        return dst, total

    dst, total = evaluate(body, LEFT)
    assert_allclose(dst, np.exp(LEFT - 6), rtol=1e-6)
    assert_allclose(total, 10 + dst.sum(), rtol=1e-6)


def test_a_newer_instruction_is_refused_on_an_older_target(monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")
    assert_refused(lambda: nisa.exponential(tile(4, 4), tile(4, 4)), "needs NeuronCore-v4")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: nisa.tensor_tensor(tile(4, 4), hbm(4, 4), tile(4, 4), nl.add), "data1 must be in SBUF or PSUM"),
        (lambda: nisa.tensor_tensor(tile(4, 4), tile(4, 4), 1.0, nl.add), "data2 must be a tile"),
        (lambda: nisa.tensor_tensor(tile(4, 4), tile(4, 4), tile(4, 1), nl.add), r"data2 \(4, 1\)"),
        (lambda: nisa.tensor_tensor(tile(4, 2), tile(2, 4), tile(2, 4), nl.add), "agree in partitions"),
        (lambda: nisa.tensor_tensor(tile(4, 4), psum(4, 4), psum(4, 4), nl.add), "cannot both be in PSUM"),
        (lambda: nisa.tensor_tensor(psum(4, 4), tile(4, 4), tile(4, 4), nl.power), "cannot reach PSUM"),
        (lambda: nisa.tensor_tensor(tile(4, 4), tile(4, 4), tile(4, 4), "add"), "op must be an operator"),
        (lambda: nisa.tensor_tensor(tile(4, 4), tile(4, 4), tile(4, 4), None), "op must be an operator"),
        (lambda: nisa.tensor_tensor(tile(4, 4), tile(4, 4), tile(4, 4), nl.abs), "must take 2 operands"),
        (lambda: nisa.tensor_tensor(tile(4, 4), tile(4, 4), tile(4, 4), nl.bitwise_or), "integer type"),
        (lambda: nisa.tensor_tensor(tile(4, 4), tile(4, 4), tile(4, 4), nl.add, nisa.engine.tensor), "not on the"),
        (lambda: nisa.tensor_scalar(tile(4, 4), tile(4, 4), nl.add, tile(4, 4)), "operand0 has the shape"),
        (lambda: nisa.tensor_scalar(tile(4, 4), tile(4, 4), nl.add, None), "operand0 must be a number"),
        (lambda: nisa.tensor_scalar(tile(4, 4), tile(4, 4), nl.add, 1, operand1=2), "op1 is None"),
        (lambda: nisa.tensor_scalar(tile(4, 4), tile(4, 4), nl.add, 1, False, nl.left_shift, 1), "both bitwise"),
        (lambda: nisa.reciprocal(tile(4, 4), tile(4, 4, dtype=nl.float8_e5m2_x4)), "packed type"),
        (lambda: nisa.activation(tile(4, 4), nl.add, tile(4, 4)), "an activation function"),
        (lambda: nisa.activation(tile(4, 4), nl.cos, tile(4, 4)), "an activation function"),
        (lambda: nisa.activation(tile(4, 4), nl.exp, tile(4, 4), reduce_res=tile(4, 1)), "nothing has set"),
        (lambda: nisa.activation_reduce(tile(4, 4), nl.exp, tile(4, 4), nl.maximum, tile(4, 1)), "must be nl.add"),
        (lambda: nisa.activate2(tile(4, 4), nl.exp, tile(4, 4), 1, 1, nl.add, nl.multiply), r"\(op0, op1\) must"),
    ],
)
def test_mistakes_are_refused(body, cause):
    assert_refused(body, cause)
