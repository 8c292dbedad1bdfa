"""Finding each id's row among the labels' ids."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from ...arrow import from_numpy, is_null, to_numpy
from ...core.arrays import Array
from ...core.threads import ThreadPool, blocks
from ..chunks import CHUNK_ROWS
from ..workspace import Workspace
from .values import Ids, as_integers

DENSE_SPAN = 4  # Integer ids spanning at most this many values a row get a direct table.
INDEX_BYTES = 64  # For each row and column, besides three copies of the values.
MOST_HASHED = 2**31 - 1  # Rows of a compiled table, whose slots are numbered in 32 bits.
# What Numba saves on each lookup, and what it takes to compile them.
INTEGER_SECONDS_SAVED, TEXT_SECONDS_SAVED, COMPILE_SECONDS = 40e-9, 300e-9, 1.5
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


def _flat(column: pa.ChunkedArray) -> Array:
    return np.concatenate([np.empty(0, np.int64), *map(as_integers, column.chunks)])


def _is_dense(chunks: Sequence[Array]) -> bool:
    ends = [int(end) for ids in chunks if ids.size for end in (ids.min(), ids.max())]
    return max(ends) - min(ends) < DENSE_SPAN * sum(ids.size for ids in chunks)


class _IntegerIndex:
    """A lookup from integers to rows.

    It is built once for all models, where `pyarrow.compute.index_in` hashes anew each call.
    """

    def __init__(self, ids: Array) -> None:
        self._ids, self._least = ids, ids.min()
        span = int(ids.max()) - int(self._least) + 1
        self._dense = _is_dense([ids])
        self._bits = (2 * ids.size).bit_length()
        dtype = np.int32 if ids.size < 2**31 else np.int64
        self._slots: Array = np.full(span + 1 if self._dense else 1 << self._bits, -1, dtype)
        if self._dense:  # Written backwards, so an id's first row stays.
            for block in reversed(blocks(ids.size, CHUNK_ROWS)):
                rows = np.arange(block.stop - 1, block.start - 1, -1, dtype=dtype)
                self._slots[self._home(ids[block][::-1])] = rows
            return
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

    def __init__(self, ids: pa.ChunkedArray, compiled: bool, threads: ThreadPool) -> None:
        self._find: Callable[[pa.ChunkedArray], Array]
        is_integer, self.hashes_anew = pa.types.is_integer(ids.type), False
        is_hashed = compiled and len(ids) < MOST_HASHED
        if is_hashed and not (is_integer and _is_dense([*map(to_numpy, ids.chunks)])):
            from .integer_table import IntegerTable
            from .text_table import TextTable

            table = IntegerTable(ids, threads) if is_integer else TextTable(ids, threads)
            self._find, self.first_rows = table.rows, table.first_rows
            return
        if is_integer:
            index = _IntegerIndex(integers := _flat(ids))
            self._find, self.first_rows = (
                lambda other: index.rows(_flat(other)),
                index.rows(integers),
            )
            return
        import pyarrow.compute as pc

        self._find, self.hashes_anew = (
            lambda other: _flat(pc.index_in(other, ids).fill_null(-1)),
            True,
        )
        self.first_rows = self._find(ids)

    def rows(self, ids: pa.ChunkedArray) -> Array:
        found = self._find(ids)
        if ids.null_count:
            found[np.concatenate([is_null(chunk) for chunk in ids.chunks])] = -1
        return found


class IdIndex:
    """A lookup from `comparable` ids to rows. They span one or more columns, and none is null."""

    def __init__(
        self, columns: Sequence[pa.ChunkedArray], compiled: bool = False, threads: int = 1
    ) -> None:
        self._size, pool = len(columns[0]), ThreadPool(threads)
        self._columns = [_ColumnIndex(column, compiled, pool) for column in columns]
        self._pairs: list[_ColumnIndex] = []
        self.first_rows = self._columns[0].first_rows  # Not the row itself where an id repeats.
        for index in self._columns[1:]:
            self._pairs.append(
                _ColumnIndex(self._paired(self.first_rows, index.first_rows), compiled, pool)
            )
            self.first_rows = self._pairs[-1].first_rows
        for index in (*self._columns, *self._pairs):
            del index.first_rows

    @property
    def rows_worth_a_call(self) -> int:
        return self._size if any(index.hashes_anew for index in self._columns) else 1

    def _paired(self, found: Array, more: Array) -> pa.ChunkedArray:
        numbers = found.astype(np.int64) * self._size + more
        return pa.chunked_array([from_numpy(numbers, (found >= 0) & (more >= 0))])

    def rows(self, columns: Sequence[pa.ChunkedArray]) -> Array:
        """The first row that has each id, or -1."""
        found = self._columns[0].rows(columns[0])
        for index, pairs, column in zip(self._columns[1:], self._pairs, columns[1:], strict=True):
            found = pairs.rows(self._paired(found, index.rows(column)))
        return found


def index_bytes(ids: Ids) -> float:
    """What indexing them takes at the most."""
    return sum(3 * array.nbytes + INDEX_BYTES * len(array) for array in ids)


def wants_numba(lookups: int, types: Sequence[pa.DataType], workspace: Workspace) -> bool:
    is_text = not all(map(pa.types.is_primitive, types))
    saved = lookups * (TEXT_SECONDS_SAVED if is_text else INTEGER_SECONDS_SAVED)
    kinds = {"text-ids" if is_text else "integer-ids": COMPILE_SECONDS}
    return workspace.uses_numba(kinds, saved / workspace.threads.size)
