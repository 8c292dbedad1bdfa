"""Labels, weights, slices and groups that are given on a GPU, and stay there."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, on_host
from .budget import RowValues
from .chunks import Chunk, at_home, select
from .table import Table


class GpuValues(RowValues):
    """A value for each row, on a GPU. What the host reads of them is copied."""

    def __init__(self, values: Chunk) -> None:
        self.length, self.dtype = values.size, values.dtype
        with at_home(values) as device:
            self.array = values if values.flags.c_contiguous else values.copy()
            device.synchronize()  # A backend reads it on a stream of its own.

    def read(self, start: int, stop: int) -> Array:
        return on_host(self.array[start:stop])

    def whole(self, for_a_gpu: bool = False) -> Any:
        return self.array if for_a_gpu else on_host(self.array)

    def count(self, start: int = 0, stop: int | None = None) -> int:
        with at_home(self.array):
            return int(np.count_nonzero(self.array[start:stop]))

    def selected(self, keep: RowValues) -> "GpuValues":
        return GpuValues(select(self.array, keep.whole()))


def exact_floats(values: Chunk, dtype: str) -> Chunk | None:
    """As float64, unless some are so tiny that a GPU would take them for zero."""
    if dtype == "bfloat16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    floats = values.astype(np.float64, copy=False)
    if values.dtype == np.float32:
        bits = values.copy().view(np.uint32) << 1  # Without the sign, so that -0.0 is a zero too.
        if np.count_nonzero(bits) != np.count_nonzero(floats):
            return None
    return floats


def sums_by_part(
    positive: RowValues, weights: RowValues | None, slices: RowValues | None, parts: int
) -> Array | None:
    """The rows or the weight in each part, if any of the three is on a GPU that has the room."""
    held = [each for each in (positive, weights, slices) if isinstance(each, GpuValues)]
    if not held:
        return None
    import cupy

    with at_home(held[0].array) as device, suppress(MemoryError):

        def here(stored: RowValues) -> Chunk:
            is_here = isinstance(stored, GpuValues) and stored.array.device == device
            return cupy.asarray(stored.whole(for_a_gpu=is_here))

        flags, own = here(positive), here(weights) if weights else None
        if slices:  # Adds in any order, so the last bits of weights may differ from run to run.
            return cupy.bincount(2 * here(slices) + ~flags, own, parts).get()
        return np.array([float((own * side).sum()) for side in (flags, ~flags)])
    return None


class GpuNumbering(NamedTuple):
    """The combinations of values in some columns, numbered in ascending order."""

    columns: Sequence[Chunk]
    numbers: Chunk  # Of each row.
    first_rows: Chunk  # Of each number.

    @property
    def distinct(self) -> int:
        return int(self.first_rows.size)

    def of_each_row(self) -> GpuValues:
        with at_home(self.numbers):
            return GpuValues(self.numbers.astype(np.int32))

    def first_of_each_row(self) -> GpuValues:
        with at_home(self.numbers):
            return GpuValues(self.first_rows.astype(np.int32).take(self.numbers))

    def values(self) -> list[Array]:
        with at_home(self.numbers):
            return [column.take(self.first_rows).get() for column in self.columns]


def numbered(table: Table, names: Sequence[str]) -> GpuNumbering | None:
    """None unless all the columns are integers on one GPU, which has the room."""
    columns: list[Any] = [*map(table.on_a_gpu, names)]
    is_usable = all(
        column is not None and column.dtype.kind in "biu" and column.device == columns[0].device
        for column in columns
    )
    if not is_usable or table.rows >= 2**31 or any(table.columns[n].is_bfloat16 for n in names):
        return None
    import cupy

    try:
        with at_home(columns[0]):
            _, first_rows, numbers = cupy.unique(columns[0], True, True)
            for column in columns[1:]:
                crossed = numbers * table.rows + cupy.unique(column, return_inverse=True)[1]
                _, first_rows, numbers = cupy.unique(crossed, True, True)
    except MemoryError:
        return None
    return GpuNumbering(columns, numbers, first_rows)
