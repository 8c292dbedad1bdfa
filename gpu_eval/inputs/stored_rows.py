"""Looking at a few stretches of a table's unused columns, without reading those columns whole."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from ..core.arrays import Array
from .chunks import Chunk
from .rules.samples import codes
from .table import ROW_NUMBER, Shard, Table

SEEK_STEP = 1024  # In memory, a search for a change first looks at rows this far apart.
Rows = dict[str, Array]  # This maps each column to the `codes` of some rows.


class StoredRows:
    """The rows of a table's shards, numbered as they are stored, before any filter.

    `extras` are further columns, each with one value for each shard.
    """

    def __init__(self, table: Table, extras: Mapping[str, Mapping[Shard, int]] = {}) -> None:
        self.table, self._extras = table, extras
        self._groups = [(s, at) for s in table.shards for at, n in enumerate(s.group_rows) if n]
        self._starts = [*accumulate((s.group_rows[at] for s, at in self._groups), initial=0)]
        self.count = self._starts[-1]
        sizes = (sum(shard.group_rows) for shard in table.shards)
        edges = [*accumulate(sizes, initial=0)]
        self.ranges = dict(zip(table.shards, map(range, edges, edges[1:]), strict=True))

    def constant(self, shard: Shard, name: str) -> int | None:
        """Return the code of a column that the shard's path gives, or None for a stored one."""
        if name in self._extras:
            return self._extras[name][shard]
        value = shard.constants.get(name)
        return None if value is None else int(codes(pa.repeat(value, 1))[0])

    def kept(self) -> Iterator[Array]:
        """Yield the numbers of the rows that pass the filter."""
        for piece in self.table.pieces:
            numbered = replace(piece, shard_start=self.ranges[piece.shard].start)
            yield from (numbers for (numbers,) in numbered.read([ROW_NUMBER]))

    def _stored(self, shard: Shard, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._extras and name not in shard.constants]

    def _complete(self, shard: Shard, names: Sequence[str], stored: Rows, size: int) -> Rows:
        return {
            name: stored[name] if name in stored else np.full(size, self.constant(shard, name))
            for name in names
        }

    def scan(
        self, names: Sequence[str], converters: Mapping[str, Callable[[Chunk], Array]] = {}
    ) -> Iterator[Rows]:
        """Yield all the rows that pass the filter. The first column must be one of the table's."""
        own = [name for name in names if name not in self._extras]
        for piece in self.table.pieces:
            for chunks in piece.read(own):
                found = {n: converters.get(n, codes)(c) for n, c in zip(own, chunks, strict=True)}
                yield self._complete(piece.shard, names, found, len(chunks[0]))

    def chunks(
        self, names: Sequence[str], rows: range, convert: Callable[[Chunk], Array] = codes
    ) -> Iterator[Rows]:
        """Yield some consecutive rows, whether or not they pass the filter."""
        first, end = bisect_right(self._starts, rows.start) - 1, min(rows.stop, self.count)
        for at in range(first, bisect_left(self._starts, end)):
            (shard, group), start = self._groups[at], self._starts[at]
            own = slice(max(rows.start - start, 0), min(end, self._starts[at + 1]) - start)
            if not (stored := self._stored(shard, names)):
                yield self._complete(shard, names, {}, own.stop - own.start)
                continue
            for chunks in shard.window(group, [*map(shard.readable_column, stored)], own):
                found = dict(zip(stored, map(convert, chunks), strict=True))
                yield self._complete(shard, names, found, len(chunks[0]))

    def read(
        self, names: Sequence[str], rows: range, convert: Callable[[Chunk], Array] = codes
    ) -> Rows:
        chunks = list(self.chunks(names, rows, convert))
        return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in names}

    def value_at(self, name: str, row: int) -> int:
        return int(self.read([name], range(row, row + 1))[name][0])

    def end_of_run(self, name: str, start: int, value: int) -> int:
        """Return where a run of that value ends, which is known to reach `start`.

        The search takes ever longer strides, so it may pass over a few rows of another value.
        """
        places: Sequence[int] = self._starts[bisect_right(self._starts, start) : -1]
        if self.table.shards[0].is_in_memory:
            places = range(start + SEEK_STEP, self.count, SEEK_STEP)

        def differs(at: int) -> bool:
            return self.value_at(name, places[at]) != value

        low, high = 0, 0
        while high < len(places) and not differs(high):
            low, high = high + 1, min(2 * high + 1, max(len(places) - 1, high + 1))
        at = bisect_left(range(len(places)), True, low, high, key=differs)
        stop = places[at] if at < len(places) else self.count
        return self._first_change(name, range(places[at - 1] if at else start, stop), value)

    def _first_change(self, name: str, rows: range, value: int) -> int:
        """Search a stretch in one pass, converting only a few values of each chunk."""
        start = rows.start
        shard, group = self._groups[bisect_right(self._starts, start) - 1]
        bounds = shard.bounds(group, shard.columns[name]) if name in shard.columns else None
        if bounds and bounds[0] == bounds[1]:
            return rows.stop
        for found in self.chunks([name], rows, lambda chunk: chunk):
            chunk = found[name]

            def differs(at: int, chunk: Chunk = chunk) -> bool:
                return bool(codes(chunk[at : at + 1])[0] != value)

            if differs(len(chunk) - 1):
                return start + bisect_left(range(len(chunk)), True, key=differs)
            start += len(chunk)
        return rows.stop
