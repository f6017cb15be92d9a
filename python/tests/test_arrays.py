"""Arrays on their way into buffers and out again."""

import re

import ml_dtypes
import numpy as np
import pytest

import coresync

TYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i32": np.int32,
    "u32": np.uint32,
    "i8": np.int8,
    "u8": np.uint8,
}


def through_the_device(values, dtype="f32", count=6):
    builder = coresync.ProgramBuilder()
    source, target = builder.buffer("source", count, dtype), builder.buffer("target", count, dtype)
    builder.on(builder.thread("a")).copy(target, source)
    return coresync.run(builder.build(), inputs={"source": values}).buffers["target"]


@pytest.mark.parametrize(("name", "dtype"), TYPES.items())
def test_every_type_keeps_its_bits(name, dtype):
    values = np.frombuffer(np.random.default_rng(1).bytes(1001 * np.dtype(dtype).itemsize), dtype)
    for spelling in (name, dtype, np.dtype(dtype).name):
        out = through_the_device(values, spelling, 1001)
        assert (out.dtype, out.tobytes(), out.flags.writeable) == (dtype, values.tobytes(), True)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(6, dtype=np.float32).reshape(2, 3),
        np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
        np.arange(6, dtype=np.float32).repeat(2)[::2],
        np.arange(5, -1, -1, dtype=np.float32)[::-1],
        np.arange(6, dtype=">f4"),
        np.frombuffer(b"\0" + np.arange(6, dtype=np.float32).tobytes(), np.float32, offset=1),
        [[0, 1, 2], [3, 4.0, 5]],
        range(6),
    ],
    ids=["matrix", "fortran", "strided", "reversed", "big-endian", "unaligned", "list", "range"],
)
def test_any_layout_is_read_in_c_order(values):
    assert through_the_device(values).tolist() == [0, 1, 2, 3, 4, 5]


def test_bfloat16_that_numpy_has_saved_is_taken(tmp_path):
    values = np.linspace(-1, 1, 6).astype(ml_dtypes.bfloat16)
    np.save(tmp_path / "values.npy", values)
    np.testing.assert_array_equal(through_the_device(np.load(tmp_path / "values.npy"), "bf16"), values)


def test_python_floats_are_rounded_and_may_be_infinite():
    out = through_the_device([0.1, float("inf"), float("nan")], "f16", 3)
    np.testing.assert_array_equal(out, np.array([0.1, np.inf, np.nan], np.float16))


@pytest.mark.parametrize(
    ("values", "dtype", "message"),
    [
        (np.zeros(6), "f32", "the array holds float64; convert it with `astype(numpy.float32)`"),
        (np.zeros(6, np.uint16), "bf16", "astype(ml_dtypes.bfloat16)"),
        (np.zeros(6, np.float16), "bf16", "the array holds float16"),
        (np.zeros(6, object), "f32", "the array holds object"),
        (np.zeros(5, np.float32), "f32", "`source` has 6 elements, but the input has 5"),
        (np.zeros(0, np.float32), "f32", "the input has 0"),
        (np.ma.masked_equal(np.arange(6, dtype=np.float32), 2), "f32", "masked elements"),
        ([0, 1, 2, 3, 4, 256], "u8", "256 does not fit `source`, which holds u8"),
        ([-1] * 6, "u32", "-1 does not fit"),
        ([0.5] * 6, "i32", "0.5 does not fit"),
        ([float("nan")] * 6, "i32", "nan does not fit"),
        ([1e5] * 6, "f16", "100000.0 does not fit"),
        ([1e39] * 6, "bf16", "1e+39 does not fit"),
        ([1j] * 6, "f32", "real numbers"),
        ("input.npy", "f32", "takes an array"),
        (None, "f32", "takes an array"),
        ([[1, 2], [3]], "f32", "are no array"),
    ],
)
def test_values_that_would_change_are_refused(values, dtype, message):
    with pytest.raises(coresync.InvalidError, match=re.escape(message)):
        through_the_device(values, dtype)
