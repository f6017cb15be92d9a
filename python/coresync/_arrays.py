"""NumPy's arrays as the packed little-endian bytes of a buffer, and back."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from coresync._errors import InvalidError

DTYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "i32": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def element_type(dtype: DTypeLike) -> str:
    """coresync's name for a type that is given by that name, or in any way that NumPy knows."""
    # Ours first: to NumPy, `i8` and `f16` count bytes.
    if isinstance(dtype, str) and dtype.lower() in DTYPES:
        return dtype.lower()
    try:
        return _NAMES[np.dtype(dtype).newbyteorder("=")]
    except (TypeError, KeyError):
        known = ", ".join(f"{name} ({dtype})" for name, dtype in DTYPES.items())
        raise InvalidError(f"a buffer cannot hold {getattr(dtype, '__name__', dtype)}; the types are {known}") from None


def pack(values: ArrayLike, element: str, name: str) -> bytes:
    """The values in C order, for the buffer `name`. An array must have its type; Python's numbers must fit it."""
    dtype = DTYPES[element]
    array = _as_array(values, name)
    if element == "bf16" and array.dtype == np.dtype("V2"):
        # What `numpy.load` makes of a saved array of bfloat16.
        array = array.view(dtype)
    if array.dtype.newbyteorder("=") != dtype:
        if hasattr(values, "dtype") and array.ndim > 0:
            module = "ml_dtypes" if element == "bf16" else "numpy"
            raise InvalidError(
                f"`{name}` holds {element}, but the array holds {array.dtype.name}; "
                f"convert it with `astype({module}.{dtype})`"
            )
        array = _convert(array, element, name)
    return array.astype(dtype, copy=False).tobytes()


def unpack(data: bytearray, element: str) -> NDArray[Any]:
    """A writable array over `data`."""
    return np.frombuffer(data, DTYPES[element])


def _as_array(values: ArrayLike, name: str) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InvalidError(f"the array for `{name}` has masked elements; give them a value with `filled`")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InvalidError(f"the values for `{name}` are no array: {error}") from None


def _convert(numbers: NDArray[Any], element: str, name: str) -> NDArray[Any]:
    """Rounds to a float type, but never to infinity or to an integer."""
    if not np.can_cast(numbers.dtype, np.float64, "same_kind"):
        shown = np.array2string(numbers, threshold=4, edgeitems=2)
        raise InvalidError(f"`{name}` takes an array, or real numbers that fit {element}, not {shown}")
    exact = numbers.astype(np.float64)
    with np.errstate(all="ignore"):
        converted = exact.astype(DTYPES[element])
        fits = converted == exact if converted.dtype.kind in "iu" else np.isfinite(converted) == np.isfinite(exact)
    if not fits.all():
        raise InvalidError(f"{numbers[~fits].flat[0]} does not fit `{name}`, which holds {element}")
    return converted
