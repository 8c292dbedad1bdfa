"""Opening a `Source` as a `Table`, by recognising each file's format and reading its schema."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from traceback import extract_tb
from typing import NamedTuple

import pyarrow as pa

from ...arrow import texts
from ...errors import InputError
from ...names import lookup
from ..columns import Column
from ..files.file import Contents, File
from ..files.finding import JSON_SUFFIX, PICKLE_SUFFIX, TEXT_SUFFIX, Source, below_common_folder
from ..filters.partitions import hive_constants, may_match_partition
from ..table import FILE_COLUMN, MAX_COLUMNS, Shard, Table
from ..workspace import Workspace
from .in_memory import shard_in_memory
from .needs import TableNeeds as TableNeeds
from .parquet import ParquetShard
from .record_batches import BatchShard, IpcShard

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_CODECS |= {b"BZh%d" % level: "bz2" for level in range(1, 10)}


class Shards(NamedTuple):
    """A table in memory that is open already."""

    shards: list[Shard]


def open_table(source: Source, workspace: Workspace, needs: TableNeeds) -> Table:
    """Open the source as a table. Its rows are not filtered yet."""
    if isinstance(source.data, Shards):
        shards = source.data.shards
    elif not source.files:
        shards = [shard_in_memory(source, workspace, needs)]
    else:
        if len(source.files) > 1:  # No one file has all the rows, so their count tells nothing.
            needs = replace(needs, label_rows=None)
        shards = _open_files(source.files, workspace, needs)
        if any(shard.is_text for shard in shards):
            from .text.opening import settle_key

            for key in (key for key in needs.keys if key not in needs.text_keys):
                settle_key(key, source.name, shards, workspace)
    table = Table.of(source.name, shards)
    if len(table.columns) > MAX_COLUMNS:
        raise InputError(f"{source.name} has over {MAX_COLUMNS:,} columns. Split it by model.")
    return table


def _open_files(files: Sequence[File], workspace: Workspace, needs: TableNeeds) -> list[Shard]:
    """Open each file as a shard, except for those whose Hive keys fail `where`."""
    last_columns: dict[str, Column] = {}

    def open_shard(partition: tuple[File, dict[str, pa.Scalar]]) -> Shard:
        nonlocal last_columns
        file, constants = partition
        shard = _open_file(file, workspace, needs)
        if not shard.is_text:  # A text file's columns may yet change their types.
            if shard.columns == last_columns:  # One copy serves thousands of files.
                shard.columns = last_columns
            last_columns = shard.columns
        if file in paths and not lookup(FILE_COLUMN, [*shard.columns, *constants]):
            constants = constants | {FILE_COLUMN: texts([paths[file]])[0]}
        shard.constants = {key: v for key, v in constants.items() if key not in shard.columns}
        shard.all_constants = all_constants
        return shard

    all_constants, paths = hive_constants(files), {}
    if FILE_COLUMN in needs.keys:
        paths = dict(zip(files, below_common_folder([f.location for f in files]), strict=True))
    partitions, where = list(zip(files, all_constants, strict=True)), needs.where
    wanted = [
        (file, constants)
        for file, constants in partitions
        if not where or may_match_partition(where, {k: v.as_py() for k, v in constants.items()})
    ]
    shards = workspace.threads.map(open_shard, wanted or partitions[:1])
    # A stored column outranks a key of the same name, which then says nothing about its rows.
    shadowed = any(key in shard.columns for shard in shards for key in all_constants[0])
    if shadowed and len(wanted) < len(partitions):
        return workspace.threads.map(open_shard, partitions)
    return shards


def _open_file(file: File, workspace: Workspace, needs: TableNeeds) -> Shard:
    try:
        return _open_by_format(Contents(file, workspace), workspace, needs)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"Cannot read {file}: {str(error).strip().rstrip('.')}. "
            "If it is truncated or damaged, write it again."
        ) from None
    except TypeError as error:
        # Once pandas has registered its types, pyarrow hands it a dictionary that it rejects.
        if any(f.name == "__arrow_ext_deserialize__" for f in extract_tb(error.__traceback__)):
            raise InputError(
                f"Cannot read {file}: pandas cannot read back a categorical column of intervals. "
                'Pass the data frame itself, or write that column with `.astype("interval")`.'
            ) from None
        raise


def _open_by_format(contents: Contents, workspace: Workspace, needs: TableNeeds) -> Shard:
    name, tested = str(contents.file), needs.tested
    if contents.is_remote and name.endswith(".parquet"):
        with suppress(pa.ArrowInvalid):  # Trusting the name spares a request.
            return ParquetShard(contents, workspace, tested)
    with contents.open() as stream:
        start = stream.read(8)
    if start.startswith(b"PAR1"):
        return ParquetShard(contents, workspace, tested)
    if start.startswith(b"ARROW1"):
        return IpcShard(contents, workspace)
    if start.startswith(b"\xff\xff\xff\xff"):
        with contents.unchanged(), contents.open() as stream:
            return BatchShard.of_stream(name, pa.ipc.open_stream(stream), workspace.memory, needs)
    if TEXT_SUFFIX.search(name) or JSON_SUFFIX.search(name):
        from .text.opening import open_text

        codec = next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)
        return open_text(contents, codec, workspace, needs)
    from . import array_files

    if name.lower().endswith(".safetensors"):
        return array_files.open_safetensors(contents, needs.label_rows)
    if start.startswith(array_files.NPY_MAGIC):
        return array_files.open_npy(contents, needs.label_rows)
    if PICKLE_SUFFIX.search(name) or (start[:1] == b"\x80" and start[1:2] in b"\2\3\4\5"):
        raise array_files.refusal_of_pickle(name)
    if start.startswith(array_files.ZIP_MAGIC) and not name.lower().endswith((".xlsx", ".zip")):
        return array_files.open_npz(contents, workspace, needs.label_rows)
    raise InputError(
        f"{name} is not a Parquet or Arrow file, nor NumPy's: "
        f"{f'it starts with {start!r}' if start else 'it is empty'}. "
        "If it holds delimited text, end its name in .csv or .tsv; for JSON Lines, in .jsonl."
    )
