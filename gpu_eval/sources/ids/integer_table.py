"""A hash table of integer ids. Importing this loads Numba.

Each cache line holds five ids and then their rows, so a search seldom waits for memory twice.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...core.arrays import Array, read_only
from ...core.jit.compiling import AHEAD, index, loop, prefetch
from ...core.threads import ThreadPool
from .hash_table import NOT_INSERTING, HashTable, empty_table
from .loops import LINE, homes_of
from .values import as_integers, hashes

SLOTS = 5  # In a line.
USUAL_IDS = 2.5  # In a line.


class _Lines(NamedTuple):
    """The same memory, as 64-bit ids and as 32-bit rows. A row counts from 1; 0 marks no id."""

    ids: Array
    rows: Array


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
def _search(lines: _Lines, hashed: Array, wanted: Array, first_new: int, out: Array) -> None:
    """As `HashTable._find`."""
    (ids, rows), homes = lines, homes_of(hashed, lines.ids.size)
    for i in range(wanted.size):
        prefetch(ids, homes[i + AHEAD // 2])
        line = homes[i]
        row = _row_in_line(ids, rows, line, wanted[i])
        while not row and rows[_row_of(line, SLOTS - 1)]:
            line = index(0) if line + index(LINE) == index(ids.size) else line + index(LINE)
            row = _row_in_line(ids, rows, line, wanted[i])
        if first_new != NOT_INSERTING and not row:
            free, row = index(0), index(first_new + i + 1)
            for slot in range(SLOTS - 1):
                free += index(rows[_row_of(line, slot)] != 0)
            ids[line + free], rows[_row_of(line, free)] = wanted[i], row
        out[i] = np.int64(row) - 1


class IntegerTable(HashTable):
    """A `HashTable` that holds its integers itself."""

    def __init__(self, ids: pa.ChunkedArray, threads: ThreadPool) -> None:
        words = empty_table(LINE * int(len(ids) / USUAL_IDS + 1), threads)
        self._lines = _Lines(words.view(np.int64), words.view(np.uint32))
        super().__init__(ids)

    def _find(self, ids: pa.Array, first_new: int, out: Array) -> None:
        hashed = hashes(ids, compiled=True)
        _search(self._lines, hashed, read_only(as_integers(ids)), first_new, out)
