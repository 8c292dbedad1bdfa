"""Finding each id's row among the labels' ids."""

from collections.abc import Callable, Sequence
from itertools import accumulate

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


def _dense_span(ids: pa.ChunkedArray) -> range | None:
    """From the least integer to the greatest, if that is short."""
    chunks = (as_integers(chunk) for chunk in ids.chunks if len(chunk))
    ends = [int(end) for values in chunks for end in (values.min(), values.max())]
    is_dense = max(ends) - min(ends) < DENSE_SPAN * len(ids)
    return range(min(ends), max(ends) + 1) if is_dense else None


class _DenseIndex:
    """A lookup from integers to rows, with a slot for each in their span and a spare."""

    def __init__(self, ids: pa.ChunkedArray, span: range, threads: ThreadPool) -> None:
        dtype, self._least = np.int32 if len(ids) < 2**31 else np.int64, np.int64(span.start)
        self._slots: Array = np.full(len(span) + 1, -1, dtype)
        for start, values in reversed(_placed(ids)):  # Backwards, so an id's first row stays.
            rows = np.arange(start + values.size - 1, start - 1, -1, dtype=dtype)
            self._slots[self._offsets(values[::-1])] = rows
        self.first_rows = self.rows(ids, threads)

    def _offsets(self, values: Array) -> Array:
        return values.astype(np.int64, copy=False) - self._least

    def rows(self, ids: pa.ChunkedArray, threads: ThreadPool | None = None) -> Array:
        found = np.empty(len(ids), self._slots.dtype)

        def find(placed: tuple[int, Array]) -> None:
            start, values = placed
            # Ids outside the span wrap to large values, and land on the spare slot.
            offsets = np.minimum(self._offsets(values).view(np.uint64), self._slots.size - 1)
            self._slots.take(offsets.view(np.int64), out=found[start:][: values.size], mode="clip")

        (threads or ThreadPool(1)).map(find, _placed(ids))
        return found


def _placed(ids: pa.ChunkedArray) -> list[tuple[int, Array]]:
    """Stretches of integers where they lie, each with its first row."""
    chunks = [to_numpy(chunk) for chunk in ids.chunks if len(chunk)]
    parts = [values[block] for values in chunks for block in blocks(values.size, CHUNK_ROWS)]
    return list(zip(accumulate((part.size for part in parts), initial=0), parts, strict=False))


class _IntegerIndex:
    """A hash table from integers to rows, in NumPy.

    It is built once for all models, where `pyarrow.compute.index_in` hashes anew each call.
    """

    def __init__(self, ids: Array) -> None:
        self._ids, self._bits = ids, (2 * ids.size).bit_length()
        dtype = np.int32 if ids.size < 2**31 else np.int64
        self._slots: Array = np.full(1 << self._bits, -1, dtype)
        for block in blocks(ids.size, CHUNK_ROWS):
            self._insert(np.arange(block.start, block.stop, dtype=dtype))

    def _home(self, ids: Array) -> Array:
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
        if span := is_integer and _dense_span(ids):
            dense = _DenseIndex(ids, span, threads)
            self._find, self.first_rows = dense.rows, dense.first_rows
            return
        if compiled and len(ids) < MOST_HASHED:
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
