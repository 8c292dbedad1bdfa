"""A hash table of integer ids. Importing this loads Numba.

Each cache line holds five ids and then their rows, so a search seldom waits for memory twice.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...core.arrays import Array, read_only
from ...core.jit.compiling import AHEAD, index, loop, prefetch
from ...core.threads import ThreadPool
from .values import as_integers, empty_table, hashes, in_blocks

LINE = 8  # Words.
SLOTS = 5  # In a line.
USUAL_IDS = 2.5  # In a line.


class _Lines(NamedTuple):
    """The same memory, as 64-bit ids and as 32-bit rows. A row counts from 1; 0 marks no id."""

    ids: Array
    rows: Array


@loop()
def _homes(hashed: Array, words: int) -> Array:
    """Where each search starts, and then some zeros to prefetch."""
    homes = np.zeros(hashed.size + AHEAD, np.uint64)
    for i in range(hashed.size):
        homes[i] = ((hashed[i] >> index(32)) * index(words // LINE) >> index(32)) * index(LINE)
    return homes


@loop(inline="always")
def _row_of(line: Any, slot: Any) -> Any:
    return index(2) * (line + index(SLOTS)) + index(slot)


@loop(inline="always")
def _row_in_line(ids: Array, rows: Array, line: Any, wanted: int) -> Any:
    """Without a branch, which would be mispredicted."""
    row = index(0)
    for slot in range(SLOTS):
        row |= index(rows[_row_of(line, slot)]) * index(ids[line + index(slot)] == wanted)
    return row


@loop()
def _search(lines: _Lines, homes: Array, wanted: Array, first_new: int, out: Array) -> None:
    """Write each id's row, or -1. But from a `first_new` row of 0 up, a new id gets its own."""
    ids, rows = lines
    for i in range(wanted.size):
        prefetch(ids, homes[i + AHEAD // 2])
        line = homes[i]
        row = _row_in_line(ids, rows, line, wanted[i])
        while not row and rows[_row_of(line, SLOTS - 1)]:
            line = index(0) if line + index(LINE) == index(ids.size) else line + index(LINE)
            row = _row_in_line(ids, rows, line, wanted[i])
        if first_new >= 0 and not row:
            free, row = index(0), index(first_new + i + 1)
            for slot in range(SLOTS - 1):
                free += index(rows[_row_of(line, slot)] != 0)
            ids[line + free], rows[_row_of(line, free)] = wanted[i], row
        out[i] = np.int64(row) - 1


class IntegerTable:
    """A lookup from integers to the first row that has each."""

    def __init__(self, ids: pa.ChunkedArray, threads: ThreadPool) -> None:
        words = empty_table(LINE * int(len(ids) / USUAL_IDS + 1), threads)
        self._lines = _Lines(words.view(np.int64), words.view(np.uint32))
        self.first_rows = self._find(ids, inserting=True)

    def rows(self, ids: pa.ChunkedArray) -> Array:
        return self._find(ids, inserting=False)

    def _find(self, ids: pa.ChunkedArray, inserting: bool) -> Array:
        found = np.empty(len(ids), np.int32)
        for here, chunk in in_blocks(ids):
            homes = _homes(hashes(chunk, compiled=True), self._lines.ids.size)
            first_new = here.start if inserting else -1
            _search(self._lines, homes, read_only(as_integers(chunk)), first_new, found[here])
        return found
