"""Converting one of the caller's columns to a NumPy, CuPy or Arrow array."""

import sys
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...core.devices import on_input_stream, wait_for_device
from ...errors import InputError
from ..chunks import on_own_device
from .objects import from_objects, may_be_rounded
from .stored_arrays import StoredArray

# These are what a column that is no array raises when it is converted.
CONVERSION_ERRORS = pa.ArrowException, ValueError, TypeError, OverflowError, BufferError
_DLPACK_GPU = (2, 13)  # CUDA and CUDA-managed memory.
_PLAIN_DTYPES = frozenset(map(np.dtype, "?bhiqBHIQefd"))


def is_a(value: Any, library: str, *classes: str) -> bool:
    """Return whether the value is of one of the library's classes, without importing it."""
    module = sys.modules.get(library)
    return bool(module) and isinstance(value, tuple(getattr(module, name) for name in classes))


class Converted(NamedTuple):
    """A NumPy, CuPy or Arrow array, and whether it holds the bits of bfloat16 values."""

    array: Any
    is_bfloat16: bool


def is_list_of_arrays(values: Any) -> bool:
    """Return whether this is a list of arrays, which may be either rows or batches of one size."""
    return type(values) in (list, tuple) and bool(values and getattr(values[0], "shape", ()))


def as_array(values: Any) -> tuple[Any, bool]:
    """Convert to a NumPy, CuPy or Arrow array, and say whether it holds the bits of bfloat16."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype in _PLAIN_DTYPES:
        return values, False
    if isinstance(values, Converted):
        return values
    if isinstance(values, ValueError):
        raise values
    if isinstance(values, StoredArray):
        return _require_one_or_two_axes(values), values.is_bfloat16
    if is_a(values, "pandas", "DataFrame") or is_a(values, "polars", "DataFrame"):
        if values.shape[1] == 1:
            values = getattr(values, "iloc", values)[:, 0]
    elif _are_uneven_batches(values):
        return _joined([*map(as_array, values)])
    if is_a(values, "polars", "Series") and values.dtype.is_object():
        raise ValueError("it holds Python objects")
    if is_a(values, "polars", "Series") and str(values.dtype).endswith("Int128"):
        values = values.cast(str)  # Arrow has no such integers.
    if is_a(values, "pandas", "Categorical") and values.categories.dtype.name.startswith(
        "interval"
    ):
        return pa.array(values), False
    if is_a(values, "pandas.api.extensions", "ExtensionArray"):  # NumPy would make NA a float.
        values = sys.modules["pandas"].Series(values, copy=False)
    if is_a(values, "pandas", "Series", "Index") and values.dtype == object:
        return from_objects(values.to_numpy()), False
    bfloat16 = str(getattr(values, "dtype", "")).endswith("bfloat16")
    if is_a(values, "torch", "Tensor"):
        values = values.detach().view(sys.modules["torch"].int16) if bfloat16 else values.detach()
    if is_a(values, "numpy.ma", "MaskedArray"):
        return pa.array(values), False
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values, False
    if hasattr(values, "__dlpack_device__") and not isinstance(values, np.ndarray):
        values = _from_dlpack(values, bfloat16)
    elif hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pa.chunked_array(values), False
    else:
        given, values = values, _as_numpy(values)
        if values is None or not (bfloat16 or values.dtype.kind in "biuf"):
            items = given if isinstance(given, np.ndarray) else list(given)
            return from_objects(items), False
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return _require_one_or_two_axes(values.view(np.uint16) if bfloat16 else values), bfloat16


def _require_one_or_two_axes(array: Any) -> Any:
    if not array.ndim or array.ndim > 2:
        remedy = (
            "; for a row for each pixel or token, flatten both the labels and the scores, as "
            "`reshape(-1)` does, or `reshape(-1, classes)` where the classes are on the last axis"
        )
        raise ValueError(f"it has {array.ndim} dimensions, not 1 or 2{remedy * bool(array.ndim)}")
    return array


def _are_uneven_batches(values: Any) -> bool:
    """Return whether this is a list of arrays of several lengths, as a loop's batches are."""
    if not (isinstance(values, list | tuple) and all(getattr(v, "shape", ()) for v in values)):
        return False
    return len({len(batch) for batch in values}) > 1


def _joined(batches: list[tuple[Any, bool]]) -> tuple[Any, bool]:
    arrays, bfloat16 = zip(*batches, strict=True)
    if len(set(bfloat16)) > 1:
        raise ValueError("its batches differ in type")
    if any(isinstance(array, pa.Array | pa.ChunkedArray) for array in arrays):
        return pa.chunked_array([c for a in arrays for c in getattr(a, "chunks", [a])]), False
    with on_own_device(arrays[0]):
        return np.concatenate(arrays), bfloat16[0]  # CuPy's arrays take this call over.


def _as_numpy(values: Any) -> Any:
    """Convert to a NumPy array, or return None for a list that NumPy cannot hold as it is."""
    is_list = isinstance(values, list | tuple)
    if is_list and values and isinstance(values[0], str):  # NumPy would pad each string.
        return None
    try:
        array = np.asarray(values)
    except ValueError:  # The lists are ragged.
        return None
    return None if is_list and may_be_rounded(array) else array


def _from_dlpack(values: Any, bfloat16: bool) -> Any:
    kind, device = values.__dlpack_device__()
    if kind not in _DLPACK_GPU:
        through_array = bfloat16 and hasattr(values, "__array__")
        return np.asarray(values) if through_array else np.from_dlpack(values)
    try:
        import cupy
    except ImportError:
        raise InputError(
            "Arrays on a GPU need CuPy: install gpu-eval[cuda12] or gpu-eval[cuda13]."
        ) from None
    if not isinstance(values, cupy.ndarray):
        with on_input_stream(device):
            values = cupy.from_dlpack(values)
    wait_for_device(device)
    return values
