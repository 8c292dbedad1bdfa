"""Shards made of Arrow record batches: IPC files, tables in memory and kept streams."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import pyarrow as pa

from ...arrow import is_plain_number
from ...errors import InputError, quoted
from ..budget import MemoryBudget, keep_batch
from ..chunks import Chunk, chunk_rows, decoded_row_bytes
from ..columns import Column, chunks_of, columns_of, index_range_of
from ..files.file import Contents
from ..table import PIECE_ROWS, Shard
from ..workspace import Workspace
from .needs import TableNeeds
from .read_once import spared_columns

FIRST_ROWS = 1000
SMALL_BATCH_BYTES = 16 << 20  # A column of a batch this size fits in a thread's own buffers.
Loader = Callable[[], pa.RecordBatch]


def _in_chunks(batch: pa.RecordBatch, columns: Sequence[Column]) -> Iterator[list[Chunk]]:
    whole = chunks_of(batch, columns)
    step = chunk_rows(sum(map(decoded_row_bytes, whole)))
    for start in range(0, batch.num_rows, step):
        yield [chunk.slice(start, step) for chunk in whole]


class BatchShard(Shard):
    """A shard of record batches, each of which is in memory or in the scratch folder."""

    def __init__(self, name: str, columns: dict[str, Column]) -> None:
        super().__init__(name, columns, [])
        self._loaders: list[Loader] = []
        self._spared: set[str] = set()  # A stream's columns of which `_first` has all that is left.
        self._first = pa.record_batch({})

    def add(self, batch: pa.RecordBatch, memory: MemoryBudget | None = None) -> None:
        """Append a batch.

        Given `memory`, it counts against that budget, or else goes to scratch.
        """
        self.add_loader(keep_batch(batch, memory) if memory else lambda: batch, batch.num_rows)

    def add_loader(self, load: Loader, rows: int) -> None:
        """Append a batch of that many rows, which `load` returns when it is read."""
        self.group_rows.append(rows)
        self._loaders.append(load)

    @classmethod
    def of_table(cls, name: str, table: pa.Table) -> Self:
        shard = cls(name, columns_of(table.schema))
        shard.index_range = index_range_of(table.schema)
        for batch in table.to_batches(PIECE_ROWS):
            shard.add(batch)
        return shard

    @classmethod
    def of_stream(
        cls, name: str, stream: pa.RecordBatchReader, memory: MemoryBudget, needs: TableNeeds
    ) -> Self:
        """Keep a stream. Of columns that the run will not read, only the first rows are kept."""
        shard = cls(name, columns_of(stream.schema))
        for batch in (batch for batch in stream if batch.num_rows):
            if not shard.group_rows:
                shard._spared = spared_columns(batch, needs)
                if shard._spared:  # A slice would keep the whole batch alive.
                    shard._first = batch.take(pa.array(range(min(batch.num_rows, FIRST_ROWS))))
            kept = [at for at, key in enumerate(batch.schema.names) if key not in shard._spared]
            shard.add(batch.select(kept), memory)
        return shard

    def read(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        for name in (column.name for column in columns if column.path[0] in self._spared):
            raise InputError(f"Column {quoted(name)} of {self.name} was not kept from its stream.")
        for group in groups:
            yield from _in_chunks(self._loaders[group](), columns)

    def head(self, group: int, columns: Sequence[Column], rows: int) -> list[Chunk]:
        if group == 0 and any(column.path[0] in self._spared for column in columns):
            return chunks_of(self._first[:rows], columns)
        return super().head(group, columns, rows)


def _require_room(column_bytes: float, file_name: str, workspace: Workspace) -> None:
    """Refuse the file if each thread cannot hold a column of one batch within the memory limit."""
    if column_bytes > SMALL_BATCH_BYTES:
        purpose = f"Reading the large record batches of {file_name}, unlike a Parquet file,"
        workspace.memory.require(2 * column_bytes * workspace.threads.size, purpose)


class IpcShard(Shard):
    """An Arrow IPC (Feather) file. Only the wanted columns are read, a record batch at a time."""

    def __init__(self, contents: Contents, workspace: Workspace) -> None:
        self._contents, name = contents, str(contents.file)
        with contents.open() as file:
            whole = pa.ipc.open_file(file)
            self._schema = whole.schema
            # Rows are counted in a column of numbers, since one of text may be any size.
            numbers = [at for at, f in enumerate(self._schema) if is_plain_number(f.type)]
            if len(numbers) == len(self._schema):
                batches = max(whole.num_record_batches * len(numbers), 1)
                _require_room(file.size() / batches, name, workspace)
            reader = self._reader(file, numbers[:1] or [0][: len(self._schema)])
            rows = [reader.get_batch(i).num_rows for i in range(reader.num_record_batches)]
        _require_room(8 * max(rows, default=0), name, workspace)  # It may be compressed.
        super().__init__(name, columns_of(self._schema), rows)

    def _reader(self, file: pa.NativeFile, fields: list[int]) -> pa.RecordBatchFileReader:
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        return pa.ipc.open_file(file, options=options)

    def read(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        fields = sorted({self._schema.get_field_index(column.path[0]) for column in columns})
        with self._contents.unchanged(), self._contents.open() as file:
            reader = self._reader(file, fields)
            for group in groups:
                batch = reader.get_batch(group)
                batch.validate()  # The format has no checksums, and we read its buffers directly.
                yield from _in_chunks(batch, columns)
