"""NKI's types beside NumPy's, and the conversions between them."""

import copy
import pickle

import ml_dtypes
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np
import pytest
from on_chip import assert_refused, evaluate, tile, written

from coresync.nki._compat import neuron_dtypes

PACKED = [nl.float8_e4m3fn_x4, nl.float8_e5m2_x4, nl.float4_e2m1fn_x4]
PLAIN = {
    nl.bool_: np.bool_,
    nl.int8: np.int8,
    nl.int16: np.int16,
    nl.int32: np.int32,
    nl.uint8: np.uint8,
    nl.uint16: np.uint16,
    nl.uint32: np.uint32,
    nl.float16: np.float16,
    nl.float32: np.float32,
    nl.bfloat16: ml_dtypes.bfloat16,
    nl.float8_e4m3: ml_dtypes.float8_e4m3,
    nl.float8_e4m3fn: ml_dtypes.float8_e4m3fn,
    nl.float8_e5m2: ml_dtypes.float8_e5m2,
    nl.float8_e8m0fnu: ml_dtypes.float8_e8m0fnu,
}


@pytest.mark.parametrize(("ours", "theirs"), PLAIN.items())
def test_a_type_is_its_name_and_its_numpy_type(ours, theirs):
    name = np.dtype(theirs).name
    assert str(ours) == f"{ours}" == name
    assert ours == name and ours == theirs and ours == np.dtype(theirs) and np.dtype(theirs) == ours
    assert {name: 1}[ours] == 1
    assert np.ones(2).astype(ours).dtype == theirs
    assert ours != nl.tfloat32 and ours != np.float64 and ours != None  # noqa: E711
    assert copy.deepcopy(ours) is ours and pickle.loads(pickle.dumps(ours)) is ours


@pytest.mark.parametrize("dtype", [*PLAIN, *PACKED])
def test_every_type_passes_through_a_kernel_bit_for_bit(dtype):
    size = np.dtype(dtype).itemsize
    bits = np.random.default_rng(0).integers(0, 2 if dtype is nl.bool_ else 256, (8, 32 * size), np.uint8)

    def body(x):
        assert x.dtype is dtype and x.shape == (8, 32)
        out = tile(8, 32, dtype=dtype)
        nisa.tensor_copy(out, x)
        return out

    assert evaluate(body, bits.view(dtype)).tobytes() == bits.tobytes()


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (nl.int8, [0, 2, 2, -2, 127, -128, 127, 0]),
        (nl.uint8, [0, 2, 2, 0, 255, 0, 255, 0]),
        (nl.int32, [0, 2, 2, -2, 2**31 - 1, -(2**31), 2**31 - 1, 0]),
        (nl.uint32, [0, 2, 2, 0, 2**32 - 1, 0, 2**32 - 1, 0]),
    ],
)
def test_casts_to_integers_round_to_even_and_saturate(dtype, expected):
    values = np.array([[0.5, 1.5, 2.5, -1.5, 1e10, -1e10, np.inf, np.nan]], np.float32)
    assert written(nisa.tensor_copy, (1, 8), values, dtype=dtype).tolist() == [expected]


def test_a_copy_between_integer_types_goes_through_float32():
    values = np.array([[2**24 + 1, -5]], np.int32)
    assert written(nisa.tensor_copy, (1, 2), values, dtype=nl.int32).tolist() == [[2**24 + 1, -5]]
    assert written(nisa.tensor_copy, (1, 2), values, dtype=nl.uint32).tolist() == [[2**24, 0]]


def test_new_tensors_hold_sentinels():
    floats, integers = evaluate(lambda: (tile(2, 3, dtype=nl.bfloat16), tile(2, 3, dtype=nl.int16)))
    assert np.isnan(floats.astype(np.float32)).all() and (integers == 4).all()
    assert nki.simulate(nki.jit(lambda: tile(1, 2, dtype=nl.uint8, buffer=nl.shared_hbm)))().tolist() == [[0, 0]]


@pytest.mark.parametrize(
    ("dtype", "word"),
    [(nl.float4_e2m1fn_x4, 0x7C21), (nl.float8_e4m3fn_x4, 0x4CC03830), (nl.float8_e5m2_x4, 0x46C03C38)],
)
def test_static_cast_packs_four_values_lowest_first(dtype, word):
    values = np.array([[0.5, 1, -2, 6] * 2] * 3, np.float32)
    packed = neuron_dtypes.static_cast(values, dtype)
    assert packed.dtype == dtype and dtype in str(packed.dtype)
    assert packed.view(f"u{neuron_dtypes.sizeinbytes(dtype)}").tolist() == [[word] * 2] * 3
    np.testing.assert_array_equal(neuron_dtypes.static_cast(packed, np.float32), values)


def test_limits_of_a_packed_type_are_those_of_its_values():
    assert neuron_dtypes.finfo(nl.float4_e2m1fn_x4).max == 6
    assert neuron_dtypes.is_float_type(nl.float8_e5m2_x4) and not neuron_dtypes.is_float_type(np.int64)


def test_types_that_nki_lacks_are_refused():
    assert_refused(lambda: tile(1, 1, dtype=np.float64), "float64 is not an NKI data type")
    assert_refused(lambda: tile(1, 1, dtype=None), "None is not an NKI data type")
    with pytest.raises(nisa.NkiValidationError, match="int64 is not an NKI data type"):
        nki.simulate(nki.jit(lambda x: x))(np.zeros(3, np.int64))


def test_packed_types_are_not_converted():
    packed = nl.float8_e5m2_x4
    assert_refused(lambda: nisa.tensor_copy(tile(1, 4), tile(1, 4, dtype=packed)), "cannot be converted")
    assert_refused(lambda: nisa.dma_copy(tile(1, 4, dtype=packed), tile(1, 4)), "cannot be converted")
