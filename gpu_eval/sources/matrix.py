"""A table's matrix, decoded once and kept column by column."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrays import Array, on_host
from ..core.threads import blocks
from ..errors import InputError, quoted
from .budget import MemoryBudget, RowValues
from .chunks import CHUNK_ROWS, Chunk
from .scores import as_floats, as_matrix, as_scores, is_list, score_dtype, width
from .table import Column, Shard, Table, is_spark_vector

# Below 32 MiB, freeing a tile also teaches glibc to keep the labels' temporaries mapped.
MOST_TILE_BYTES = 30 << 20
CACHED_VALUES = 1 << 17  # Rows are converted and transposed in blocks of about this many values.


def holds_lists(table: Table, name: str) -> bool:
    type = table.columns[name].type
    return is_list(type) or is_spark_vector(type)


def matrix_width(table: Table, names: Sequence[str]) -> int:
    return width(table, names[0]) if len(names) == 1 else len(names)


def matrix_dtype(table: Table, names: Sequence[str]) -> np.dtype[Any]:
    """A type that holds all the values, and NaN in place of a null."""
    dtypes = {score_dtype(table, name).replace("bfloat16", "float32") for name in names}
    return np.result_type(np.float16, *dtypes)


def matrix_rows(table: Table, names: Sequence[str]) -> Iterator[Array]:
    """One column of lists, or several of numbers, as blocks of rows."""
    dtype, columns = matrix_dtype(table, names), matrix_width(table, names)
    own_types = [score_dtype(table, name) for name in names]
    for chunks in table.scan(names):
        try:
            if len(names) == 1 and holds_lists(table, names[0]):
                values, nulls = as_matrix(chunks[0], columns)
                values = values if nulls is None else np.where(nulls, dtype.type("nan"), values)
            else:
                values = np.stack([*map(_as_numbers, map(on_host, chunks), own_types)]).T
        except InputError as error:
            raise InputError(f"Column {quoted(names[0])} of {table.name}: {error}.") from None
        for block in blocks(len(values), max(CACHED_VALUES // columns, 16)):
            yield values[block].astype(dtype, copy=False)


def _as_numbers(chunk: Chunk, dtype: str) -> Array:
    values, nulls = as_scores(chunk, dtype)
    values = as_floats(values, dtype)
    return values if nulls is None else np.where(nulls, np.float16("nan"), values)


class Matrix:
    """Rows are written in order, and columns are read. In between it lies in transposed tiles."""

    def __init__(self, rows: int, columns: int, dtype: Any, memory: MemoryBudget) -> None:
        self.rows, self.columns, self.dtype = rows, columns, np.dtype(dtype)
        tile_bytes = min(MOST_TILE_BYTES, memory.limit // 32)
        self._tile_rows = max(tile_bytes // (columns * self.dtype.itemsize), 1)
        # It is read only once, so it leaves room for the sums that every label adds to.
        self._values = RowValues(memory, rows * columns, dtype, share=0.5)

    def fill(self, blocks_of_rows: Iterable[Array]) -> None:
        start, filled = 0, 0
        buffer = np.empty(min(self._tile_rows, self.rows) * self.columns, self.dtype)
        for block in blocks_of_rows:
            while len(block):
                size = min(self._tile_rows, self.rows - start)
                tile, taken = buffer[: size * self.columns], block[: size - filled]
                tile.reshape(self.columns, size)[:, filled : filled + len(taken)] = taken.T
                block, filled = block[len(taken) :], filled + len(taken)
                if filled == size:
                    self._values.write(start * self.columns, tile)
                    start, filled = start + size, 0

    def read(self, column: int, rows: slice) -> Array:
        parts = []
        for start in range(rows.start - rows.start % self._tile_rows, rows.stop, self._tile_rows):
            size = min(self._tile_rows, self.rows - start)
            first = start * self.columns + column * size - start
            parts.append(
                self._values.read(
                    first + max(rows.start, start), first + min(rows.stop, start + size)
                )
            )
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def table(self, name: str, column: int, title: str, sources: Array | None = None) -> Table:
        """One column, called `title`. `sources` are the rows to take, if not all in order."""
        return Table.of(name, [_MatrixShard(name, title, self, column, sources)])


class _MatrixShard(Shard):
    """One column of a matrix."""

    def __init__(
        self, name: str, title: str, matrix: Matrix, column: int, sources: Array | None
    ) -> None:
        self._matrix, self._column, self._sources = matrix, column, sources
        self._parts = (
            blocks(matrix.rows, CHUNK_ROWS) if sources is None else [slice(0, sources.size)]
        )
        columns = {title: Column((title,), pa.from_numpy_dtype(matrix.dtype))}
        super().__init__(name, columns, [part.stop - part.start for part in self._parts])

    def readable_column(self, name: str) -> Column:
        """By any name, so that the columns of several labels can be read as one."""
        return next(iter(self.columns.values()))

    def read(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        if self._sources is not None:
            yield [self._matrix.read(self._column, slice(0, self._matrix.rows)).take(self._sources)]
            return
        for group in groups:
            yield [self._matrix.read(self._column, self._parts[group])]
