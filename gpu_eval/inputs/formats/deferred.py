"""Putting off the conversion of a long column that the run may never read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..chunks import as_arrow, plain_type
from .arrays import CONVERSION_ERRORS, as_array, is_a, is_list_of_arrays
from .needs import TableNeeds
from .objects import from_objects

LEAST_DEFERRED_ROWS = 10_000  # A shorter column is converted about as quickly as a sample of it.
SAMPLED_ROWS = 200


def _as_arrow(values: Any) -> pa.Array | pa.ChunkedArray:
    array = as_array(values)[0]
    return array if isinstance(array, pa.Array | pa.ChunkedArray) else as_arrow(array)


def _rows(values: Any, rows: slice) -> Any:
    return getattr(values, "iloc", values)[rows]


def _is_slow_to_convert(values: Any) -> bool:
    if is_a(values, "pandas", "Series", "Index"):  # A part of a categorical has all its categories.
        return values.dtype.name != "category" and getattr(values.dtype, "storage", "") != "pyarrow"
    if type(values) is np.ndarray:
        return values.ndim == 1 and values.dtype.kind in "OUSM"
    return type(values) in (list, tuple) and not is_list_of_arrays(values)


@dataclass(frozen=True, eq=False)
class Deferred:
    """A column that has the type of a sample of its rows, until it is converted whole."""

    values: Any
    type: pa.DataType
    convert: Callable[[Any], pa.Array | pa.ChunkedArray]

    @classmethod
    def of(cls, name: str, values: Any, needs: TableNeeds) -> "Deferred | None":
        """Defer a column, or return None if it is quick to convert or likely to be read."""
        if (
            not _is_slow_to_convert(values)
            or len(values) < LEAST_DEFERRED_ROWS
            or needs.wants(name)
        ):
            return None
        sample = _rows(values, slice(None, None, len(values) // SAMPLED_ROWS or 1))
        with suppress(*CONVERSION_ERRORS):
            # A list of lists would be a matrix, and dicts have fields. Both give several columns.
            is_a_matrix = type(values) in (list, tuple) and type(values[0]) in (list, tuple)
            convert = from_objects if is_a_matrix else _as_arrow
            type_ = convert(sample).type
            may_be_scores = is_a_matrix or pa.types.is_struct(type_) or pa.types.is_floating(type_)
            if not (pa.types.is_null(type_) or (may_be_scores and needs.guesses_scores)):
                return cls(values, type_, convert)
        return None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def has_its_type(self) -> bool:
        """Whether no other row can change the type. Text can only turn out to be unreadable."""
        is_typed = getattr(self.values, "dtype", object) != np.dtype(object)
        return is_typed or plain_type(self.type) in (pa.string(), pa.binary())

    def whole(self) -> pa.Array | pa.ChunkedArray:
        return self.convert(self.values)

    def part(self, rows: slice) -> pa.Array | None:
        """Convert some rows, or return None if they show that the sample gave the wrong type."""
        with suppress(*CONVERSION_ERRORS):
            array = self.convert(_rows(self.values, rows))
            if pa.types.is_null(array.type):
                return pa.nulls(len(array), self.type)
            if array.type == self.type:
                return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        return None
