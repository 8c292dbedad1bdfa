"""A table's matrix, decoded once and kept column by column."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrays import Array, is_on_device
from ..core.threads import ThreadPool, blocks
from ..errors import AmbiguousInput, InputError, quoted
from .budget import MemoryBudget, RowValues
from .chunks import CHUNK_ROWS, Chunk, on_own_device
from .columns import Column
from .scores import as_matrix, as_numbers, holds_fractional_numbers, holds_lists, score_dtype, width
from .table import Shard, Table

# Below 32 MiB, freeing a tile also teaches glibc to keep the labels' temporaries mapped.
MOST_TILE_BYTES = 30 << 20
CACHED_VALUES = 1 << 17  # Rows are converted and transposed in blocks of about this many values.
# A writer takes a block's first row number, the block, a (columns, rows) tile, and the position in
# the tile at which to write the block.
Writer = Callable[[int, Array, Array, int], None]


def matrix_width(table: Table, names: Sequence[str]) -> int:
    return width(table, names[0]) if len(names) == 1 else len(names)


def matrix_dtype(table: Table, names: Sequence[str]) -> np.dtype[Any]:
    """Return a type that holds all the columns' values, and NaN in place of a null."""
    dtypes = {score_dtype(table, name).replace("bfloat16", "float32") for name in names}
    return np.result_type(np.float16, *dtypes)


def _as_rows(table: Table, names: Sequence[str], chunks: list[Chunk], dtypes: list[str]) -> Array:
    try:
        if len(names) > 1 or not holds_lists(table, names[0]):
            return np.stack([*map(as_numbers, chunks, dtypes)]).T
        values, nulls = as_matrix(chunks[0], width(table, names[0]))
        return values if nulls is None else np.where(nulls, np.float16("nan"), values)
    except InputError as error:
        raise InputError(f"Column {quoted(names[0])} of {table.name}: {error}.") from None


def matrix_rows(table: Table, names: Sequence[str]) -> Iterator[Array]:
    """Yield one column of lists, or several of numbers, as blocks of rows."""
    dtype, own_types = matrix_dtype(table, names), [score_dtype(table, name) for name in names]
    for chunks in table.scan(names):
        values = _as_rows(table, names, chunks, own_types)
        for block in blocks(len(values), max(CACHED_VALUES // values.shape[1], 16)):
            yield values[block].astype(dtype, copy=False)


def sampled_rows(table: Table, names: Sequence[str], rows: int = 64) -> Array | None:
    """Return the first rows, without any that lack a score, or None if they cannot be read."""
    try:
        if not (sample := table.sample(names, rows)):
            return None
        values = _as_rows(table, names, sample, [score_dtype(table, name) for name in names])
    except InputError:
        return None
    return values[~np.isnan(values).any(axis=1)].astype(float)


def refuse_sorted_rows(table: Table, names: Sequence[str], needs_a_list_of_classes: bool) -> None:
    """Refuse scores that descend in every row, as top-k output does.

    A model that always prefers the commoner class looks the same. So where the order of the scores
    is otherwise known, it takes a column beside them that could list each row's classes.
    """
    rows = sampled_rows(table, names)
    if rows is None or not _descend(rows) or not (rows != rows[:1]).any():
        return
    classes = next(iter(lists_of_classes(table, rows.shape[1])), None)
    if (classes or not needs_a_list_of_classes) and all(map(_descend, matrix_rows(table, names))):
        beside = f", beside their classes in {quoted(classes)}" if classes else ""
        otherwise = (
            "" if classes else " If they are in class order after all, give it as `classes`."
        )
        raise AmbiguousInput(
            f"The scores in {quoted(names[0])} of {table.name} descend in every row{beside}, as "
            f"top-k output does. Store them in one fixed order of classes.{otherwise}"
        )


def lists_of_classes(table: Table, size: int) -> list[str]:
    """Return the columns that could list each row's classes, in the order of its scores."""
    whole = table.with_matrices()
    lists = (name for name in whole.columns if holds_lists(whole, name))
    fitting = (name for name in lists if width(whole, name) == size)
    return [
        n for n in fitting if not holds_fractional_numbers(whole, n) and _names_classes(whole, n)
    ]


def _descend(rows: Array) -> bool:
    return not (rows[:, 1:] > rows[:, :-1]).any()


def _names_classes(table: Table, name: str) -> bool:
    """Return whether each of the first lists has distinct values, in an order that varies."""
    sample = table.sample([name])
    rows = [tuple(row) for row in sample[0].drop_null().to_pylist()] if sample else []
    is_one_hot = all(sorted(row, key=str) == [0] * (len(row) - 1) + [1] for row in rows)
    is_distinct = all(len(set(map(str, row))) == len(row) for row in rows)
    return is_distinct and len(set(map(str, rows))) > 1 and not is_one_hot


def _placed(blocks_of_rows: Iterable[Array], tile_rows: int) -> Iterator[tuple[int, Array]]:
    """Yield each block with the number of its first row, cut so that none spans two tiles."""
    first = 0
    for block in blocks_of_rows:
        while len(block):
            taken = block[: tile_rows - first % tile_rows]
            yield first, taken
            first, block = first + len(taken), block[len(taken) :]


def transpose_into(block: Array, tile: Array, at: int) -> None:
    tile[:, at : at + len(block)] = block.T


class Matrix:
    """A matrix whose rows are written in order, and whose columns are read.

    It is stored transposed: in one piece if it is in memory, and otherwise in tiles of rows.
    """

    chunk_values = CHUNK_ROWS  # Readers get this many values at a time.

    def __init__(self, rows: int, columns: int, dtype: Any, memory: MemoryBudget) -> None:
        self.rows, self.columns, self.dtype = rows, columns, np.dtype(dtype)
        # The matrix is read only once, so it leaves room for the sums that every label adds to.
        self._values = RowValues(memory, rows * columns, dtype, share=0.5)
        tile_bytes = min(MOST_TILE_BYTES, memory.limit // 32)
        fitting = max(tile_bytes // (columns * self.dtype.itemsize), 1)
        self._tile_rows = rows if self._values.is_resident else min(fitting, rows)

    def fill(
        self, blocks_of_rows: Iterable[Array], write: Writer | None = None, threads: int = 1
    ) -> None:
        """Fill the matrix from consecutive blocks of rows.

        `write` transposes and may convert them.
        """
        placed = _placed(blocks_of_rows, self._tile_rows)
        write = write or (lambda first, block, tile, at: transpose_into(block, tile, at))
        if self._values.is_resident:
            tile, reading = self._values.whole().reshape(self.columns, -1), threading.Lock()

            def work(_: int) -> None:
                while True:
                    with reading:
                        first, block = next(placed, (0, None))
                    if block is None:
                        return
                    write(first, block, tile, first)

            is_large = self.rows * self.columns > 4 * CACHED_VALUES
            ThreadPool(threads if is_large else 1).map(work, range(threads))
            return
        buffer = np.empty(self._tile_rows * self.columns, self.dtype)
        for first, block in placed:
            start = first - first % self._tile_rows
            size = min(self._tile_rows, self.rows - start)
            write(first, block, buffer[: size * self.columns].reshape(-1, size), first - start)
            if first + len(block) == start + size:
                self._values.write(start * self.columns, buffer[: size * self.columns])

    def read(self, columns: slice, rows: slice) -> Array:
        """Return those values as (columns, rows)."""
        parts = []
        for start in range(rows.start - rows.start % self._tile_rows, rows.stop, self._tile_rows):
            size = min(self._tile_rows, self.rows - start)
            low, high = max(rows.start - start, 0), min(rows.stop - start, size)
            first = start * self.columns + columns.start * size
            if (count := columns.stop - columns.start) == 1:
                parts.append(self._values.read(first + low, first + high)[None])
            else:
                tile = self._values.read(first, first + count * size)
                parts.append(tile.reshape(count, size)[:, low:high])
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def table(self, name: str, columns: slice, title: str, sources: Array | None = None) -> Table:
        """Return a table with one column, `title`, that has those columns' values end to end.

        `sources` are the rows to take from each, if not all of them in order.
        """
        return Table.of(name, [_StackedColumns(name, title, self, columns, sources)])


class ArrayMatrix(Matrix):
    """A `Matrix` that reads an existing array of (columns, rows), on the host or on a GPU."""

    def __init__(self, values: Chunk) -> None:
        (self.columns, self.rows), self.dtype, self._array = values.shape, values.dtype, values
        self.chunk_values = values.size if is_on_device(values) else CHUNK_ROWS

    def read(self, columns: slice, rows: slice) -> Chunk:
        return self._array[columns, rows]


class _StackedColumns(Shard):
    """Some columns of a matrix, read as one."""

    def __init__(
        self, name: str, title: str, matrix: Matrix, columns: slice, sources: Array | None
    ) -> None:
        self._matrix, self._sources = matrix, sources
        spans = blocks(matrix.rows, matrix.chunk_values if sources is None else matrix.rows)
        firsts = range(
            columns.start, columns.stop, together := max(matrix.chunk_values // matrix.rows, 1)
        )
        runs = (slice(first, min(first + together, columns.stop)) for first in firsts)
        self._parts = [(run, rows) for run in runs for rows in spans]
        sizes = [
            (run.stop - run.start) * (rows.stop - rows.start if sources is None else sources.size)
            for run, rows in self._parts
        ]
        super().__init__(name, {title: Column((title,), pa.from_numpy_dtype(matrix.dtype))}, sizes)

    def read(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        for group in groups:
            values = self._matrix.read(*self._parts[group])
            if self._sources is not None:
                with on_own_device(values):
                    values = values[:, self._sources]
            with on_own_device(values) if not values.flags.c_contiguous else nullcontext():
                flat = values.ravel()
            yield [flat]
