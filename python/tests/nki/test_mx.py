import ml_dtypes
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from on_chip import assert_refused, evaluate, normal, psum, tile

E4M3, E5M2 = nl.float8_e4m3fn_x4, nl.float8_e5m2_x4


def quantized(data, dtype=E4M3, scale_dtype=nl.uint8):
    """The bytes of the values, and of a scale tile that held zeros."""

    def body(src):
        partitions, width = src.shape
        dst, scale = tile(partitions, width // 4, dtype=dtype), nl.zeros((partitions, width // 4), nl.uint8)
        nisa.quantize_mx(dst, src, scale.view(scale_dtype))
        return dst.view(nl.uint8), scale

    return evaluate(body, data.astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("scale_dtype", [nl.uint8, nl.float8_e8m0fnu])
@pytest.mark.parametrize(
    ("dtype", "lane", "top"), [(E4M3, ml_dtypes.float8_e4m3fn, 8), (E5M2, ml_dtypes.float8_e5m2, 15)]
)
def test_scales_lie_in_the_first_four_partitions_of_each_quadrant(dtype, lane, top, scale_dtype):
    exponents = np.arange(16).reshape(8, 2) - 5
    fractions = np.tile([1, -0.5, 0.25, 1.5], (64, 2))
    values, scales = quantized(fractions * np.kron(2.0**exponents, np.ones((8, 4))), dtype, scale_dtype)
    assert_array_equal(values.view(lane).astype(float), fractions * 2**top)
    expected = np.zeros((64, 2))
    expected[0:4], expected[32:36] = np.split(exponents + 127 - top, 2)
    assert_array_equal(scales, expected)


def test_a_new_tile_of_scales_is_zero_between_its_rows():
    def body():
        scale = tile(32, 1, dtype=nl.uint8)
        nisa.quantize_mx(tile(32, 1, dtype=E4M3), nl.ones((32, 4), nl.bfloat16), scale)
        return scale

    assert evaluate(body).ravel().tolist() == [119] * 4 + [0] * 28


def test_a_group_of_zeros_has_the_least_scale():
    values, scales = quantized(np.zeros((32, 4)))
    assert not values.any()
    assert not scales.any()


@pytest.mark.parametrize(("headroom", "value", "scale"), [("0", 448, 119), ("1", 256, 120)])
def test_the_largest_value_saturates_unless_there_is_headroom(monkeypatch, headroom, value, scale):
    monkeypatch.setenv("CORESYNC_MX_HEADROOM", headroom)
    values, scales = quantized(np.full((32, 4), 1.99))
    assert (values.view(ml_dtypes.float8_e4m3fn)[0, 0], scales[0, 0]) == (value, scale)


def test_two_operands_can_share_a_tile_of_scales():
    def body(left, right):
        scales, stationary, moving = tile(128, 8, dtype=nl.uint8), tile(128, 6, dtype=E4M3), tile(128, 8, dtype=E5M2)
        nisa.quantize_mx(stationary, left, scales[:, :6])
        nisa.quantize_mx(moving, right, scales[4:])
        dst = psum(6, 8)
        for _ in range(2):
            nisa.nc_matmul_mx(dst, stationary, moving, scales[:, :6], scales[4:])
        return dst

    # Small integers times a power of two for each group, which both types hold exactly.
    left, right = (
        np.rint(2 * normal(128, width, 4, seed=width)).clip(-7, 7)
        * np.repeat(2.0 ** np.rint(2 * normal(16, width, 1)), 8, axis=0)
        for width in (6, 8)
    )
    result = evaluate(body, left.astype(np.float16), right.astype(np.float16))
    assert_allclose(result, 2 * np.einsum("kmq,knq->mn", left, right), rtol=1e-5)


def test_float4_is_packed_from_the_lowest_bits():
    def body(nibbles, octets, scale):
        dst = psum(2, 4, dtype=nl.bfloat16)
        nisa.nc_matmul_mx(dst, nibbles.view(nl.float4_e2m1fn_x4), octets.view(E5M2), scale[:, :2], scale)
        return dst

    nibbles = np.zeros((32, 2), np.uint16)
    nibbles[0, 0] = 0xF521  # 0.5, 1, 3, -6
    pickers = np.tile(np.eye(4).ravel(), (32, 1)).astype(ml_dtypes.float8_e5m2)
    result = evaluate(body, nibbles, pickers.view(np.uint32), np.full((4, 4), 128, np.uint8))
    assert result.tolist() == [[2, 4, 12, -24], [0, 0, 0, 0]]


@pytest.mark.parametrize("weights_move", [False, True])
@pytest.mark.parametrize(("weight_partitions", "expected"), [(16, 64), (24, np.nan)])
def test_unwritten_partitions_count_only_against_weights_that_are_not_zero(weight_partitions, expected, weights_move):
    def packed(src):
        data, scale = tile(32, 2, dtype=E4M3), tile(32, 2, dtype=nl.uint8)
        nisa.quantize_mx(data, src, scale)
        return data, scale

    def body():
        values, weights = tile(32, 8, dtype=nl.bfloat16), nl.zeros((32, 8), nl.bfloat16)
        nisa.memset(values[:16], 1.0)
        nisa.memset(weights[:weight_partitions], 1.0)
        left, right = map(packed, (values, weights) if weights_move else (weights, values))
        dst = psum(2, 2)
        nisa.nc_matmul_mx(dst, left[0], right[0], left[1], right[1])
        return dst

    assert_array_equal(evaluate(body), np.full((2, 2), expected))


def quantize(partitions=64, width=8, src=nl.bfloat16, dst=E4M3, scale=(64, 2)):
    nisa.quantize_mx(tile(partitions, 2, dtype=dst), tile(partitions, width, dtype=src), tile(*scale, dtype=nl.uint8))


def multiply(height=2, data=E4M3, scale=nl.uint8):
    operand, scales = tile(32, height, dtype=data), tile(4, height, dtype=scale)
    nisa.nc_matmul_mx(psum(height, height), operand, operand, scales, scales)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: quantize(partitions=40), "multiple of 32 partitions"),
        (lambda: quantize(width=6), "multiple of 4 elements"),
        (lambda: quantize(width=16), "64 partitions of 4"),
        (lambda: quantize(src=nl.float32), "src must be bfloat16 or float16"),
        (lambda: quantize(dst=nl.float4_e2m1fn_x4), "dst must be float8"),
        (lambda: quantize(scale=(8, 2)), "at least 36 partitions"),
        (lambda: multiply(height=3), "even number"),
        (lambda: multiply(data=nl.float32), "stationary must be float8"),
        (lambda: multiply(scale=nl.float32), "stationary_scale must be uint8"),
    ],
)
def test_mistakes_are_refused(body, cause):
    assert_refused(body, cause)


def test_mx_needs_v4(monkeypatch):
    monkeypatch.setenv("NEURON_PLATFORM_TARGET_OVERRIDE", "trn2")
    assert_refused(quantize, "needs NeuronCore-v4")
