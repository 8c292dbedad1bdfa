"""From whatever the user passed to a `Table`."""

import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..errors import InputError
from .batches import BatchShard, IpcShard
from .filters import Filter
from .locations import TEXT_SUFFIX, Location, data_files
from .memory import shard_in_memory
from .parquet import ParquetShard
from .table import Shard, Table
from .workspace import Workspace

MAX_COLUMNS = 100_000
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


@dataclass(frozen=True)
class Source:
    """A table that has been found, but not opened: its files, or else its data."""

    name: str
    files: Sequence[Location] = ()
    data: Any = None

    @classmethod
    def find(cls, data: Any, workspace: Workspace, name: str = "the table") -> "Source":
        paths = list(data) if isinstance(data, list | tuple) else [data]
        if not paths or not all(is_path(path) or isinstance(path, Location) for path in paths):
            return cls(name, data=data)
        roots = [path if isinstance(path, Location) else Location.parse(path) for path in paths]
        files = {str(file): file for root in roots for file in data_files(root, workspace)}
        name = str(roots[0]) + (f" (and {len(roots) - 1:,} more)" if len(roots) > 1 else "")
        return cls(name, list(files.values()))

    def identity(self, workspace: Workspace) -> object:
        """What tells whether the content changed; None for data in memory, where nothing does."""
        return workspace.map(Location.identity, self.files) if self.files else None

    def open(self, workspace: Workspace, where: Filter | None = None) -> Table:
        """Files in Hive partitions that `where` rules out are not opened. Rows are not filtered."""
        if not self.files:
            shards = [shard_in_memory(self.name, self.data, workspace)]
        else:
            shards = self._open_files(workspace, where)
        table = Table.of(self.name, shards)
        if len(table.columns) > MAX_COLUMNS:
            raise InputError(f"{self.name} has over {MAX_COLUMNS:,} columns. Split it by model.")
        return table

    def _open_files(self, workspace: Workspace, where: Filter | None) -> list[Shard]:
        recent = threading.local()
        partitions = list(zip(self.files, _hive_constants(self.files), strict=True))
        wanted = [p for p in partitions if not where or where.may_match_constants(p[1])]
        shards = workspace.map(
            lambda partition: _open_shard(*partition, recent, workspace), wanted or partitions[:1]
        )
        # A stored column outranks a key of the same name, which then says nothing about its rows.
        shadowed = any(key in shard.columns for shard in shards for key in partitions[0][1])
        return (
            self._open_files(workspace, None)
            if shadowed and len(wanted) < len(partitions)
            else shards
        )


def _hive_constants(files: Sequence[Location]) -> list[dict[str, pa.Scalar]]:
    """A key is an integer if it is one in every path, and otherwise text."""
    keys = [file.hive_keys() for file in files]
    constants: list[dict[str, pa.Scalar]] = [{} for _ in files]
    for key in dict.fromkeys(key for found in keys for key in found):
        values = [found.get(key) for found in keys]
        whole = all(value is None or _PLAIN_INTEGER.fullmatch(value) for value in values)
        for constant, value in zip(constants, values, strict=True):
            typed = int(value) if whole and value else value
            constant[key] = pa.scalar(typed, pa.int64() if whole else pa.string())
    return constants


def _open_shard(
    file: Location, constants: dict[str, pa.Scalar], recent: threading.local, workspace: Workspace
) -> Shard:
    try:
        shard = _open_by_format(file, recent, workspace)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"Cannot read {file}: {str(error).strip().rstrip('.')}. "
            "If it is truncated or damaged, write it again."
        ) from None
    shard.constants = {key: value for key, value in constants.items() if key not in shard.columns}
    return shard


def _open_by_format(file: Location, recent: threading.local, workspace: Workspace) -> Shard:
    with file.filesystem.open_input_file(file.path) as stream:
        start = stream.read(8)
    if start.startswith(b"PAR1"):
        return ParquetShard(file, recent)
    if start.startswith(b"ARROW1"):
        return IpcShard(file, workspace)
    if start.startswith(b"\xff\xff\xff\xff"):
        with file.filesystem.open_input_stream(file.path, compression=None) as stream:
            batches = pa.ipc.open_stream(stream)
            return BatchShard.of_stream(str(file), batches.schema, batches, workspace)
    if TEXT_SUFFIX.search(file.path):
        from .delimited import read_delimited

        codecs = {b"\x1f\x8b": "gzip", b"BZh9": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
        codec = next((name for magic, name in codecs.items() if start.startswith(magic)), None)
        batches = read_delimited(
            lambda: file.filesystem.open_input_stream(file.path, compression=codec), str(file)
        )
        return BatchShard.of_stream(str(file), batches.schema, batches, workspace)
    raise InputError(
        f"{file} is not a Parquet or Arrow file: "
        f"{f'it starts with {start!r}' if start else 'it is empty'}. "
        "If it holds delimited text, end its name in .csv or .tsv."
    )
