"""Reading the caller's tables and arrays. They are never changed, and are copied only if needed."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...core.arrays import is_on_device
from ...core.threads import blocks
from ...errors import InputError, quoted
from ..chunks import CHUNK_ROWS, Chunk, chunk_rows
from ..columns import Column, chunks_of, columns_of, repeated_column
from ..files.finding import Source
from ..files.locations import is_path
from ..scores import as_floats
from ..table import MAX_COLUMNS, PIECE_ROWS, Shard
from ..workspace import Workspace
from .arrays import CONVERSION_ERRORS, as_array, is_a, is_list_of_arrays
from .deferred import Deferred
from .needs import LabelRows, TableNeeds
from .read_once import collected
from .record_batches import BatchShard
from .stored_arrays import StoredArray

_NOT_AN_ARRAY = "it is not an array of numbers ({})"


def is_one_column(data: Any) -> bool:
    """Return whether the data is an array, a series or a list of values, not a table or paths."""
    if isinstance(data, list | tuple):
        return bool(data) and not any(map(is_path, data))
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return not pa.types.is_struct(data.type)
    if is_a(data, "pandas", "Series") or is_a(data, "polars", "Series"):
        return True
    return hasattr(data, "__dlpack_device__") and not isinstance(data, pa.RecordBatch)


class NamedColumns(NamedTuple):
    """The columns of a table in memory, each with its name."""

    items: list[tuple[Any, Any]]
    levels: Sequence[str] = ()  # The names of those that were a pandas index.
    is_a_dict: bool = False


def named_columns(data: Any) -> NamedColumns | None:
    """Return the columns of a dict, data frame or Trainer's output, or None for anything else."""
    if isinstance(data, Mapping):
        return NamedColumns(list(data.items()), is_a_dict=True)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return NamedColumns(list(zip(data.column_names, data.columns, strict=True)))
    if hasattr(data, "predictions") and hasattr(data, "label_ids") and not hasattr(data, "columns"):
        # What a Hugging Face Trainer predicts.
        if isinstance(data.predictions, tuple):
            raise InputError(
                "The predictions are a tuple of outputs. Pass the logits among them, as in "
                '{"label": output.label_ids, "model": output.predictions[0]}.'
            )
        return named_columns({"label_ids": data.label_ids, "predictions": data.predictions})
    # Frames go column by column, so that one which Arrow cannot hold does not spoil the rest.
    if is_a(data, "pandas", "DataFrame"):
        # `pd.concat` of a dict gives unnamed levels. They get the names that `reset_index` gives.
        names = list(data.index.names)
        names = [f"level_{at}" if n is None and names[1:] else n for at, n in enumerate(names)]
        free = ((at, n) for at, n in enumerate(names) if n is not None and n not in data.columns)
        levels = [(name, data.index.get_level_values(at)) for at, name in free]
        return NamedColumns([*data.items(), *levels], [str(name) for name, _ in levels])
    if is_a(data, "polars", "DataFrame", "LazyFrame"):
        frame = data.collect() if is_a(data, "polars", "LazyFrame") else data
        return NamedColumns([(series.name, series) for series in frame])
    return None


def shard_in_memory(source: Source, workspace: Workspace, needs: TableNeeds) -> Shard:
    name, data = source.name, source.data
    if isinstance(data, pa.Table | pa.RecordBatch):
        return BatchShard.of_table(name, pa.table(data))
    data, spared = collected(data, name, needs) if is_a(data, "polars", "LazyFrame") else (data, [])
    if (named := named_columns(data)) is not None:
        items = [(key, Deferred.of(str(key), own, needs) or own) for key, own in named.items]
        shard = ArrayShard(name, items, named.levels, label_rows=needs.label_rows)
        shard.columns |= {key: Column((key,), pa.null()) for key in spared}
        shard.is_a_dict = named.is_a_dict
        return shard
    if is_one_column(data):
        raise InputError(
            f"{name.capitalize()} is one column, but needs labels and scores: pass a dict of "
            'arrays such as {"label": y, "model": scores}.'
        )
    if hasattr(data, "__arrow_c_stream__"):
        with source.lock:
            if not source.kept:
                stream = pa.RecordBatchReader.from_stream(data)
                source.kept.append(BatchShard.of_stream(name, stream, workspace.memory, needs))
        return source.kept[0]
    raise InputError(
        f"Cannot read a {type(data).__name__} as a table. Pass a path, a data frame, an Arrow "
        'table, or a dict of arrays such as {"label": y, "model": scores}.'
    )


def _type_of(array: Any) -> pa.DataType:
    if isinstance(array, pa.Array | pa.ChunkedArray | Deferred):
        return array.type
    return pa.float64() if array.dtype.kind == "f" else pa.null()


class ArrayShard(Shard):
    """A shard of named arrays.

    A 2-D array may have its rows on either axis. It gives the columns `name.0`, `name.1` and so on,
    and is also one of `matrices`. In place of an array, an item may have the `ValueError` that says
    why it cannot be read.
    """

    def __init__(
        self,
        name: str,
        items: list[tuple[Any, Any]],
        index: Sequence[str] = (),
        is_a_file: bool = False,
        label_rows: LabelRows | None = None,
    ) -> None:
        super().__init__(name, {}, [], is_in_memory=not is_a_file)
        self._arrays: dict[str, Any] = {}
        self._lock = threading.Lock()  # Several threads may be the first to read a deferred column.
        self._entries: dict[str, tuple[str, int]] = {}  # Columns that are read with their matrix.
        self._widened: set[str] = set()  # Matrices of bfloat16, which are read as float32.
        converted: dict[str, tuple[Any, bool]] = {}
        for key, values in ((str(key), values) for key, values in items):
            try:
                array, bfloat16 = (
                    (values, False) if isinstance(values, Deferred) else as_array(values)
                )
            except InputError:
                raise
            except CONVERSION_ERRORS as error:
                problem = str(error) if is_a_file else _NOT_AN_ARRAY.format(error)
                self.columns[key] = Column((key,), pa.null(), problem)
                continue
            if key in converted or key in self.columns:
                converted.pop(key, None)
                self.columns[key] = repeated_column((key,), _type_of(array))
                continue
            converted[key] = array, bfloat16
            values = values.values if isinstance(values, Deferred) else values
            if is_a(values, "pandas", "Series", "DataFrame"):
                self.pandas_indexes[key] = values.index
            if is_list_of_arrays(values):
                self.unsure_of_rows.add(key)
        arrays = [array for array, _ in converted.values()]
        rows = _row_count_beside_labels(arrays, label_rows) if label_rows else row_count(arrays)
        for key, (array, bfloat16) in converted.items():
            add = self._add_matrix if getattr(array, "ndim", 1) == 2 else self._add
            add(key, array, rows, bfloat16, key in index)
        resident = any(map(is_on_device, self._arrays.values()))
        # On a device there is nothing to decode.
        self._groups = blocks(rows, max(rows, 1) if resident else PIECE_ROWS)
        self.group_rows = [group.stop - group.start for group in self._groups]

    def _add_matrix(self, key: str, array: Any, rows: int, bfloat16: bool, is_index: bool) -> None:
        if len(array) != rows:
            self.unsure_of_rows.add(key)
            self.transposed.add(key)
        matrix = array if len(array) == rows else array.T
        width, is_stored = matrix.shape[1], isinstance(matrix, StoredArray)
        if problem := _matrix_problem(array, rows):
            is_a_model = not is_stored and (array.dtype.kind == "f" or bfloat16)  # It will fail.
            self.columns[key] = Column((key,), pa.float64() if is_a_model else pa.null(), problem)
            return
        is_whole = width > 1 and _holds_numbers(matrix)
        if is_whole:
            self._widened.update([key] * bfloat16)
            entries = pa.float32() if bfloat16 else pa.from_numpy_dtype(matrix.dtype)
            self._arrays[key], whole = matrix, Column((key,), pa.list_(entries, width))
            self.matrices[key] = whole
            self.on_a_gpu.update([key] * is_on_device(matrix))
        for number in range(width):
            name = f"{key}.{number}" if width > 1 else key
            if is_stored and is_whole and not matrix.by_column:
                type = pa.from_numpy_dtype(matrix.dtype)
                self.columns[name] = Column((name,), type, is_bfloat16=bfloat16)
                self._entries[name] = key, number
            else:
                column = matrix.column(number) if is_stored else matrix[:, number]
                self._add(name, column, rows, bfloat16, is_index)

    def _add(self, key: str, array: Any, rows: int, bfloat16: bool, is_index: bool) -> None:
        if len(array) != rows:
            fewer, more = sorted((rows, len(array)))
            remedy = "join any batches"
            if fewer > 1 and more % fewer == 0:
                remedy += f", or for several scores a row, reshape them to {fewer, more // fewer}"
            problem = f"it has {len(array):,} rows, but others have {rows:,}; {remedy}"
            is_a_model = pa.types.is_floating(_type_of(array)) or bfloat16  # The model will fail.
            self.columns[key] = Column((key,), pa.float64() if is_a_model else pa.null(), problem)
        elif isinstance(array, pa.Array | pa.ChunkedArray | Deferred):
            self._arrays[key] = array if isinstance(array, Deferred) else pa.table([array], [key])
            for name, column in columns_of(pa.schema([(key, array.type)])).items():
                self.columns[name] = replace(column, is_index=is_index)
        elif _holds_numbers(array) or (array.dtype.kind in "US" and array.dtype.itemsize):
            self._arrays[key] = array
            self.on_a_gpu.update([key] * is_on_device(array))
            type = pa.from_numpy_dtype(array.dtype)
            self.columns[key] = Column((key,), type, is_index=is_index, is_bfloat16=bfloat16)
        else:
            self.columns[key] = Column((key,), pa.null(), f"{array.dtype} is not supported")

    def settle(self, name: str) -> None:
        key = self.columns[name].path[0] if name in self.columns else name
        if isinstance(array := self._arrays.get(key), Deferred) and not array.has_its_type:
            self._convert(key)

    def _convert(self, key: str) -> None:
        """Convert a deferred column whole. Tables share its `Column`s, so they change in place."""
        with self._lock:
            if not isinstance(deferred := self._arrays.get(key), Deferred):
                return
            try:
                table, problem = pa.table([deferred.whole()], [key]), None
            except CONVERSION_ERRORS as error:
                table, problem = pa.table({}), _NOT_AN_ARRAY.format(error)
            found = columns_of(table.schema)
            for name in columns_of(pa.schema([(key, deferred.type)])):
                column = self.columns[name]
                column.type, column.problem = (
                    found[name].type if name in found else pa.null(),
                    problem,
                )
            if problem:
                del self._arrays[key]
            else:
                self._arrays[key] = table

    def read(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        keys = {self._entries.get(column.name, column.path)[0] for column in columns}
        for key in (key for key in keys if isinstance(self._arrays.get(key), Deferred)):
            self._convert(key)
        arrays = (self._arrays[key] for key in keys if key in self._arrays)
        # Other arrays give views, which take no room however long they are.
        copied = [a for a in arrays if isinstance(a, StoredArray) or getattr(a, "ndim", 1) == 2]
        row_bytes = sum(array.nbytes / max(len(array), 1) for array in copied)
        for group in (self._groups[number] for number in groups):
            size = group.stop - group.start
            for part in blocks(size, chunk_rows(row_bytes) if copied else size):
                yield self._chunks(
                    columns, slice(group.start + part.start, group.start + part.stop)
                )

    def read_long(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        arrays = (self._arrays.get(column.name) for column in columns)
        are_views = all(type(a) is np.ndarray and a.ndim == 1 and _holds_numbers(a) for a in arrays)
        if not are_views or groups[-1] - groups[0] >= len(groups):
            return self.read(groups, columns)
        rows = slice(self._groups[groups[0]].start, self._groups[groups[-1]].stop)
        return iter([self._chunks(columns, rows)])

    def head(self, group: int, columns: Sequence[Column], rows: int) -> list[Chunk]:
        start, stop = self._groups[group].start, self._groups[group].stop
        return self._chunks(columns, slice(start, min(start + rows, stop)))

    def window(self, group: int, columns: Sequence[Column], rows: slice) -> Iterator[list[Chunk]]:
        start = self._groups[group].start + rows.start
        for part in blocks(rows.stop - rows.start, CHUNK_ROWS):
            yield self._chunks(columns, slice(start + part.start, start + part.stop))

    def _chunks(self, columns: Sequence[Column], rows: slice) -> list[Chunk]:
        keys = {self._entries[c.name][0] for c in columns if c.name in self._entries}
        matrices = {key: self._arrays[key][rows] for key in keys}
        entries = (self._entries.get(column.name) for column in columns)
        return [
            matrices[entry[0]][:, entry[1]] if entry else self._chunk(column, rows)
            for column, entry in zip(columns, entries, strict=True)
        ]

    def _chunk(self, column: Column, rows: slice) -> Chunk:
        if isinstance(deferred := self._arrays.get(key := column.path[0]), Deferred):
            if (array := deferred.part(rows)) is not None:
                return chunks_of(pa.record_batch([array], [key]), [column])[0]
            self._convert(key)
        if key not in self._arrays:
            raise InputError(f"Column {quoted(key)} of {self.name}: {column.problem}.")
        part = self._arrays[key][rows]
        if isinstance(part, pa.Table):
            return chunks_of(part.combine_chunks().to_batches()[0], [column])[0]
        if part.ndim == 2:
            part = as_floats(part, "bfloat16") if key in self._widened else part
            return part
        return pa.array(part) if part.dtype.kind in "US" else part


def _holds_numbers(array: Any) -> bool:
    return bool(array.dtype.kind in "biuf" and array.dtype.itemsize <= 8)


def _matrix_problem(array: Any, rows: int) -> str | None:
    """Say why a 2-D array cannot be columns of that many rows, going by its shape and type."""
    fact = f"it holds {array.dtype} of shape {array.shape}"
    if rows not in array.shape:
        return f"{fact}, but neither axis has the {rows:,} rows of the others; join any batches"
    width = array.shape[1] if len(array) == rows else len(array)
    if width > MAX_COLUMNS:
        return f"{fact}, which makes over {MAX_COLUMNS:,} columns; transpose it, or split it"
    is_readable = width == 1 or _holds_numbers(array) or not isinstance(array, StoredArray)
    return None if is_readable and width else f"{fact}, which is not supported"


def row_count(arrays: Sequence[Any]) -> int:
    """Return the commonest length of the 1-D arrays, or without any, the first array's length."""
    lengths = Counter(len(array) for array in arrays if getattr(array, "ndim", 1) == 1)
    return max(lengths, key=lengths.__getitem__, default=len(arrays[0]) if arrays else 0)


def _row_count_beside_labels(arrays: Sequence[Any], label_rows: LabelRows) -> int:
    """Return the row count of a model's arrays, letting the labels decide which axis holds rows."""
    rows = row_count(arrays)
    widths = [array.shape[1] for array in arrays if getattr(array, "ndim", 1) == 2]
    if not widths or rows in label_rows():
        return rows
    if fitting := next((count for count in label_rows() if count in widths), None):
        return fitting
    # A wide array that fits on neither axis is refused for its shape, before it becomes columns.
    is_wide = len(widths) == len(arrays) and max(widths) > rows
    return next(label_rows()) if is_wide else rows
