"""Parquet files, read a few pages at a time."""

import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow.parquet as pq

from .chunks import Chunk
from .locations import Location
from .table import Column, Shard, chunks_of, columns_of
from .workspace import CHUNK_ROWS

# Without a buffer size, pyarrow loads a whole column chunk, however large its row group is.
LOCAL_BUFFER = 1 << 16
REMOTE_BUFFER = 4 << 20  # Each refill is a request.
THRIFT_LIMIT = 2**31 - 1  # The defaults refuse the footers of very wide files.


class ParquetShard(Shard):
    def __init__(self, location: Location, recent: threading.local) -> None:
        """`recent` holds each thread's last open file: opening costs time for every column."""
        self._location, self._recent, self._metadata = location, recent, None
        with self._open(gather=False) as file:
            self._metadata = metadata = file.metadata
            columns = columns_of(file.schema_arrow)
        groups = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
        super().__init__(str(location), columns, groups)

    def _open(self, gather: bool) -> pq.ParquetFile:
        remote = bool(self._location.scheme)
        return pq.ParquetFile(
            self._location.path,
            filesystem=self._location.filesystem,
            metadata=self._metadata,
            pre_buffer=gather,
            buffer_size=REMOTE_BUFFER if remote else LOCAL_BUFFER,
            page_checksum_verification=True,
            thrift_string_size_limit=THRIFT_LIMIT,
            thrift_container_size_limit=THRIFT_LIMIT // 16,
        )

    def read(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        # Many short column chunks in an object store are better fetched in a few requests.
        values = len(columns) * sum(self.group_rows[group] for group in groups)
        gather = bool(self._location.scheme) and values <= REMOTE_BUFFER // 2
        key = str(self._location), gather
        last_key, file = self._recent.__dict__.pop("file", (None, None))
        file = file if last_key == key else self._open(gather)
        names = [".".join(column.path) for column in columns]
        for batch in file.iter_batches(CHUNK_ROWS, list(groups), names, use_threads=False):
            yield chunks_of(batch, columns)
        self._recent.file = key, file

    @cached_property
    def _leaves(self) -> dict[str, int]:
        assert self._metadata is not None
        schema = self._metadata.schema
        return {schema.column(index).path: index for index in range(len(schema))}

    def bounds(self, group: int, column: Column) -> tuple[Any, Any] | None:
        assert self._metadata is not None
        if (leaf := self._leaves.get(".".join(column.path))) is None:
            return None
        statistics = self._metadata.row_group(group).column(leaf).statistics
        return (statistics.min, statistics.max) if statistics and statistics.has_min_max else None
