"""Finding each id's row among the labels' ids."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrow import from_numpy, is_null, to_numpy
from ...core.arrays import Array
from ...core.threads import blocks
from ..chunks import CHUNK_ROWS

DENSE_SPAN = 4  # Integer ids spanning at most this many values a row get a direct table.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def _flat(column: pa.ChunkedArray) -> Array:
    chunks = [to_numpy(chunk).astype(np.int64, copy=False) for chunk in column.chunks]
    return np.concatenate([np.empty(0, np.int64), *chunks])


class _IntegerIndex:
    """A lookup from integers to rows.

    It is built once for all models, where `pyarrow.compute.index_in` hashes anew each call.
    """

    def __init__(self, ids: Array) -> None:
        self._ids, self._least = ids, ids.min()
        span = int(ids.max()) - int(self._least) + 1
        self._dense = span <= DENSE_SPAN * ids.size
        self._bits = (2 * ids.size).bit_length()
        dtype = np.int32 if ids.size < 2**31 else np.int64
        self._slots: Array = np.full(span + 1 if self._dense else 1 << self._bits, -1, dtype)
        for block in blocks(ids.size, CHUNK_ROWS):
            self._insert(np.arange(block.start, block.stop, dtype=dtype))

    def _home(self, ids: Array) -> Array:
        if self._dense:  # Ids outside the span wrap to large values, and land on the spare slot.
            offsets = (ids - self._least).view(np.uint64)
            return np.minimum(offsets, self._slots.size - 1).view(np.int64)
        scrambled = ids.view(np.uint64) * _SCRAMBLE
        return ((scrambled ^ scrambled >> 32) * _SCRAMBLE >> (64 - self._bits)).view(np.int64)

    def _insert(self, rows: Array) -> None:
        """Linear probing, a round at a time. Written backwards, so an id's first row stays."""
        rows = rows[::-1]
        places = self._home(self._ids[rows])
        while rows.size:
            empty = self._slots[places] < 0
            self._slots[places[empty]] = rows[empty]
            displaced = self._ids[self._slots[places]] != self._ids[rows]
            rows, places = rows[displaced], (places[displaced] + 1) % self._slots.size

    def rows(self, ids: Array) -> Array:
        found = np.empty(ids.size, self._slots.dtype)
        for block in blocks(ids.size, CHUNK_ROWS):
            found[block] = self._find(ids[block])
        return found

    def _find(self, ids: Array) -> Array:
        places = self._home(ids)
        found = self._slots.take(places)
        if self._dense:
            return found
        pending = np.flatnonzero((found >= 0) & (self._ids.take(found) != ids))
        while pending.size:
            places[pending] = (places[pending] + 1) % self._slots.size
            rows = found[pending] = self._slots.take(places[pending])
            pending = pending[(rows >= 0) & (self._ids.take(rows) != ids[pending])]
        return found


class _ColumnIndex:
    """A lookup from the values of one column to the first row that has each."""

    def __init__(self, ids: pa.ChunkedArray) -> None:
        self._ids = ids
        self._integers = _IntegerIndex(_flat(ids)) if pa.types.is_integer(ids.type) else None

    def rows(self, ids: pa.ChunkedArray) -> Array:
        if self._integers is None:
            return _flat(pc.index_in(ids, self._ids).fill_null(-1))
        found = self._integers.rows(_flat(ids))
        if ids.null_count:
            found[np.concatenate([is_null(chunk) for chunk in ids.chunks])] = -1
        return found


class IdIndex:
    """A lookup from ids to rows. The ids span one or more columns, and none of them is null."""

    def __init__(self, columns: Sequence[pa.ChunkedArray]) -> None:
        self._size = len(columns[0])
        self._columns = [_ColumnIndex(column) for column in columns]
        self._pairs: list[_ColumnIndex] = []
        self.first_rows = self.rows(columns)  # Differs from the row itself where an id repeats.

    def rows(self, columns: Sequence[pa.ChunkedArray]) -> Array:
        """The first row that has each id, or -1."""
        found = self._columns[0].rows(columns[0])
        for depth, (index, column) in enumerate(zip(self._columns[1:], columns[1:], strict=True)):
            more = index.rows(column)
            known = (found >= 0) & (more >= 0)
            numbers = found.astype(np.int64) * self._size + more
            pairs = pa.chunked_array([from_numpy(numbers, known)])
            if depth == len(self._pairs):  # The first call, on our own ids.
                self._pairs.append(_ColumnIndex(pairs))
            found = self._pairs[depth].rows(pairs)
        return found
