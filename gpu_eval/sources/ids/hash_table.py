"""What the hash tables of integer ids and of text ids share."""

from abc import ABC, abstractmethod

import numpy as np
import pyarrow as pa

from ...core.arrays import Array, on_cache_lines
from ...core.threads import ThreadPool, blocks

NOT_INSERTING = -1


def empty_table(words: int, threads: ThreadPool) -> Array:
    """Zeros on cache lines. All threads touch them: new memory costs as much as filling it."""
    table = on_cache_lines(words, np.uint64)
    threads.map(lambda block: table[block].fill(0), blocks(words, 1 << 20))
    return table


class HashTable(ABC):
    """A lookup from `comparable` ids to the first row that has each."""

    def __init__(self, ids: pa.ChunkedArray) -> None:
        self.first_rows = self._in_blocks(ids, inserting=True)

    def rows(self, ids: pa.ChunkedArray) -> Array:
        return self._in_blocks(ids, inserting=False)

    def _in_blocks(self, ids: pa.ChunkedArray, inserting: bool) -> Array:
        """Whose temporaries stay in the cache."""
        found, start = np.empty(len(ids), np.int32), 0
        for block in (chunk[rows] for chunk in ids.chunks for rows in blocks(len(chunk))):
            self._find(block, start if inserting else NOT_INSERTING, found[start:][: len(block)])
            start += len(block)
        return found

    @abstractmethod
    def _find(self, ids: pa.Array, first_new: int, out: Array) -> None:
        """Write each id's row, or -1. But from a `first_new` row on, a new id gets its own."""
