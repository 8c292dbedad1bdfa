"""A hash table of one column's ids, through Numba."""

import numpy as np
import pyarrow as pa

from ...arrow import from_numpy
from ...core.arrays import Array, read_only
from ...core.threads import BLOCK, blocks
from . import loops
from .values import as_integers, byte_buffers, hashes

SLOTS_FOR_A_ROW = 2
_NO_ROWS = np.empty(0, np.int64)


class HashTable:
    """A lookup from `comparable` ids to the first row that has each.

    A hash only proposes a row. The ids themselves are then compared, and the search goes on if
    they differ.
    """

    def __init__(self, ids: pa.ChunkedArray, integers: Array | None) -> None:
        """`integers` are the same ids, if that is what they are."""
        size = (SLOTS_FOR_A_ROW * len(ids) // loops.LINE + 1) * loops.LINE
        slots = np.zeros(size + loops.LINE, np.uint64)
        self._slots = slots[-slots.ctypes.data // 8 % loops.LINE :][:size]  # On a cache line.
        self._integers = integers
        if integers is None:
            self._bytes, self._width = _end_to_end(ids)
        self.first_rows = self._find(ids, inserting=True)

    def rows(self, ids: pa.ChunkedArray) -> Array:
        return self._find(ids, inserting=False)

    def _find(self, ids: pa.ChunkedArray, inserting: bool) -> Array:
        found, start = np.empty(len(ids), np.int32), 0
        for chunk in (each[block] for each in ids.chunks for block in blocks(len(each), BLOCK)):
            here, hashed = slice(start, start := start + len(chunk)), hashes(chunk, compiled=True)
            if inserting:
                found[here] = self._search(chunk, hashed, np.arange(here.start, here.stop))
                continue
            rows = loops.guesses(self._slots, hashed)
            if (unsure := np.flatnonzero(self._differs(rows, chunk) | (rows < 0))).size:
                rows[unsure] = self._search(
                    chunk.take(from_numpy(unsure)), hashed[unsure], _NO_ROWS
                )
            found[here] = rows
        return found

    def _search(self, ids: pa.Array, hashed: Array, new: Array) -> Array:
        """As `loops.candidates`, but past every slot that holds another id."""
        rows, skip = loops.candidates(self._slots, hashed, 0, new), 0
        pending = np.flatnonzero(self._differs(rows, ids))
        while pending.size:
            own, skip = new[pending] if new.size else new, skip + 1
            rows[pending] = loops.candidates(self._slots, hashed[pending], skip, own)
            pending = pending[self._differs(rows[pending], ids.take(from_numpy(pending)))]
        return rows

    def _differs(self, rows: Array, ids: pa.Array) -> Array:
        if self._integers is not None:
            return loops.differing_integers(self._integers, rows, read_only(as_integers(ids)))
        return loops.differing_bytes(self._bytes, self._width, rows, *byte_buffers(ids))


def _end_to_end(ids: pa.ChunkedArray) -> tuple[tuple[Array, Array], int]:
    """Their offsets and data, and their one width or -1. With one width, offsets are not needed."""
    buffers = [byte_buffers(chunk) for chunk in ids.chunks if len(chunk)]
    data = np.concatenate([own[offsets[0] : offsets[-1]] for offsets, own in buffers])
    lengths = np.concatenate([np.diff(offsets) for offsets, _ in buffers])
    if lengths.min() == lengths.max():
        return (np.zeros(1, np.int64), data), int(lengths[0])
    return (np.append(0, lengths.cumsum(dtype=np.int64)), data), -1
