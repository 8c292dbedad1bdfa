"""Collecting rows that arrive a batch at a time into the shards of one table."""

import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...core.arrays import is_on_device, on_host
from ...core.devices import keep_until_read, on_device, wait_for_device
from ...errors import InputError, listing, quoted
from ..budget import MemoryBudget, RowValues
from ..chunks import Chunk, on_own_device
from ..columns import Column
from ..files.finding import Finder
from ..formats.arrays import CONVERSION_ERRORS, Converted, as_array
from ..formats.in_memory import ArrayShard, named_columns, row_count
from ..formats.opening import Shards, TableNeeds, open_table
from ..table import Shard
from ..workspace import Workspace

BLOCK_BYTES = 16 << 20  # Batches are joined into blocks of about this size.
Batch = dict[str, Converted]  # Each array with its rows on its first axis.


def _is_on_a_gpu(array: Any) -> bool:
    return is_on_device(array) or getattr(array, "is_cuda", False) is True


def _copied(values: Any) -> Converted:
    """Copy a column. A GPU copies on the caller's current stream, and the host does not wait."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and values.ndim == 1:
        return Converted(values.astype(values.dtype.newbyteorder("=")), False)
    if is_on_device(values) and values.ndim in (1, 2):
        with on_device(values.device.id):
            copy = values.copy()
            keep_until_read(values)
        return Converted(copy, False)
    if _is_on_a_gpu(values) and values.ndim in (1, 2):
        # This keeps PyTorch from reusing the memory before this stream has read it.
        values.record_stream(sys.modules["torch"].cuda.current_stream(values.device))
        return Converted(values.detach().clone(), False)
    array, is_bfloat16 = as_array(values)
    if isinstance(array, pa.Array | pa.ChunkedArray):
        return Converted(
            pa.concat_arrays(getattr(array, "chunks", [array]) or [pa.nulls(0)]), False
        )
    with on_own_device(array):
        return Converted(array.copy(), is_bfloat16)


def _joined(parts: Sequence[Converted]) -> Converted:
    """Concatenate the parts of a column. On a GPU, this waits for the device."""
    arrays = [part.array for part in parts]
    if len(parts) == 1:
        return parts[0]
    if isinstance(arrays[0], pa.Array):
        return Converted(pa.concat_arrays(arrays), False)
    if not _is_on_a_gpu(arrays[0]):
        return Converted(np.concatenate(arrays), parts[0].is_bfloat16)
    # The parts may have been copied on any streams, which may reuse their memory once it is freed.
    if is_on_device(arrays[0]):
        device = arrays[0].device.id
        with on_device(device):
            wait_for_device(device)
            whole = np.concatenate(arrays)
            wait_for_device(device)
    else:
        torch = sys.modules["torch"]
        torch.cuda.synchronize(arrays[0].device)
        whole = torch.cat(arrays)
        torch.cuda.synchronize(whole.device)
    return Converted(whole, parts[0].is_bfloat16)


def _kind(column: Converted) -> object:
    """Return a key that is equal for arrays that can be concatenated."""
    array = column.array
    type = array.type if isinstance(array, pa.Array) else (array.dtype, array.device)
    return array.__class__, type, column.is_bfloat16


def _usable(column: Converted) -> Any:
    """Unwrap an array on a GPU, so that `as_array` converts it and waits for it."""
    is_unconverted = _is_on_a_gpu(column.array) and not column.is_bfloat16
    return column.array if is_unconverted else column


class _BatchBlock:
    """Concatenated batches. Each column is in memory if there is room, and otherwise in scratch.

    Batches on a GPU are concatenated only when they are first read, since that waits for the GPU.
    """

    def __init__(self, batches: Sequence[Batch], memory: MemoryBudget) -> None:
        self._columns: dict[str, Converted | RowValues | list[Converted]] = {}
        for key in batches[0]:
            parts = [batch[key] for batch in batches]
            if _is_on_a_gpu(parts[0].array):
                self._columns[key] = parts
            elif memory.reserve(self, (column := _joined(parts)).array.nbytes):
                self._columns[key] = column
            else:
                data = np.frombuffer(pickle.dumps(column, pickle.HIGHEST_PROTOCOL), np.uint8)
                self._columns[key] = RowValues.of(memory, data.size, np.uint8, [data])

    def join_on_the_gpu(self) -> None:
        for key, held in list(self._columns.items()):
            if isinstance(held, list):
                self._load(key)

    def load(self, keys: Iterable[str]) -> Batch:
        return {key: self._load(key) for key in keys}

    def _load(self, key: str) -> Converted:
        held = self._columns[key]
        if isinstance(held, list):
            held = self._columns[key] = _joined(held)
        return pickle.loads(held.read(0, held.length).data) if isinstance(held, RowValues) else held


class _BlockShard(Shard):
    """A block as a shard, which loads only the arrays that are read."""

    def __init__(self, block: _BatchBlock, keys: Sequence[str], layout: "Layout") -> None:
        self._block, self._keys = block, set(keys)
        whole = self._arrays(keys, layout.index_names)
        super().__init__(whole.name, whole.columns, whole.group_rows, matrices=whole.matrices)
        self.transposed, self.is_a_dict = set(layout.by_column), layout.is_a_dict

    def _arrays(self, keys: Iterable[str], index: Sequence[str] = ()) -> ArrayShard:
        items = [(key, _usable(column)) for key, column in self._block.load(keys).items()]
        return ArrayShard("the table", items, index)

    def read(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        names = (column.path[0] for column in columns)
        keys = {name if name in self._keys else name.rpartition(".")[0] for name in names}
        return self._arrays(keys).read(groups, columns)


class Arrival(NamedTuple):
    """A copy of a batch in memory, with its axes as they were given."""

    columns: Batch
    unreadable: dict[str, Exception]  # Items that are not arrays, such as a scalar loss.
    index_names: Sequence[str]
    is_a_dict: bool


class Layout(NamedTuple):
    """The properties of the first batch that hold for all later ones."""

    by_column: frozenset[str] = frozenset()  # The matrices that come with a column for each row.
    index_names: Sequence[str] = ()  # The columns that were a pandas index.
    is_a_dict: bool = False


def copy_of(data: Any, memory_limit: int, scratch: str | None) -> "Arrival | GatheredRows":
    """Copy a batch. Files and streams may be long, so they are gathered within the limit."""
    if (named := named_columns(data)) is None:
        return _read(data, memory_limit, scratch)
    batch: Batch = {}
    unreadable: dict[str, Exception] = {}
    for key, values in named.items:
        try:
            batch[str(key)] = _copied(values)
        except InputError:
            raise
        except CONVERSION_ERRORS as error:
            unreadable[str(key)] = error.with_traceback(None)
    if len(batch) + len(unreadable) < len(named.items):
        raise InputError("Two columns of the batch have one name. Rename one.")
    return Arrival(batch, unreadable, named.levels, named.is_a_dict)


def _read(data: Any, memory_limit: int, scratch: str | None) -> "GatheredRows":
    """Read a file or a stream into `GatheredRows`, within the memory limit."""
    workspace = Workspace(memory_limit, scratch, threads=1)
    rows = GatheredRows(MemoryBudget(memory_limit, scratch))
    table = open_table(Finder(workspace).source(data, "the batch"), workspace, TableNeeds())
    names = [name for name, column in table.columns.items() if not column.problem]
    layout = Layout(frozenset(key for shard in table.shards for key in shard.transposed))
    for arrays in table.scan_arrow(names):
        rows = rows.with_batches([dict(zip(names, map(_copied, arrays), strict=True))], layout)
    workspace.open_files.close()
    return rows.flushed()


@dataclass(eq=False, slots=True)  # Not frozen, only because that slows small updates down.
class GatheredRows:
    """Copies of batches. Adding rows gives a new object, and leaves this one as it was.

    So a refusal, an interrupt or a fork never finds it half changed, and it can be read while
    another thread adds to it. Only one thread may add at a time, and only to the latest it kept.
    """

    memory: MemoryBudget
    count: int = 0
    layout: Layout = field(default_factory=Layout)
    _widths: dict[str, tuple[int, ...]] = field(
        default_factory=dict
    )  # Shapes after the rows' axis.
    _blocks: tuple[_BatchBlock, ...] = ()
    # Later objects share this list to spare a copy for each batch. Only so many entries are ours.
    _pending: list[Batch] = field(default_factory=list)
    _pending_count: int = 0
    _pending_bytes: int = 0
    _pending_kinds: dict[str, object] = field(default_factory=dict)

    def plus(self, new: "Arrival | GatheredRows") -> "GatheredRows":
        """Return these rows followed by the new ones, or raise if their columns differ."""
        if isinstance(new, GatheredRows):
            return self.with_batches(new.batches(), new.layout)
        for key, problem in new.unreadable.items():
            if key in self._widths or len(new.columns) < 2:
                raise InputError(f"Column {quoted(key)} of the batch is not an array: {problem}.")
        batch, by_column = self._rows_first(new.columns)
        return self.with_batches([batch], Layout(by_column, new.index_names, new.is_a_dict))

    def _rows_first(self, given: Batch) -> tuple[Batch, frozenset[str]]:
        """Put the rows on each array's first axis, and name the matrices that were transposed.

        A square matrix is taken to lie as it did in earlier batches.
        """
        rows, batch, by_column = row_count([c.array for c in given.values()]), dict(given), set()
        for key, (array, is_bfloat16) in given.items():
            fits_by_column = getattr(array, "shape", ())[1:] == (rows,)
            if fits_by_column and (len(array) != rows or key in self.layout.by_column):
                batch[key] = Converted(array.T, is_bfloat16)
                by_column.add(key)
            elif len(array) != rows:
                raise InputError(
                    f"Column {quoted(key)} of the batch has {len(array):,} rows, but others "
                    f"have {rows:,}."
                )
        return batch, frozenset(by_column)

    def with_batches(self, batches: Iterable[Batch], layout: Layout) -> "GatheredRows":
        """Return these rows followed by the batches.

        They are not copied, so must not change later.
        """
        rows = self
        for batch in batches:
            rows = rows._with_batch(batch, layout)
        return rows

    def _with_batch(self, batch: Batch, layout: Layout) -> "GatheredRows":
        arrays = [column.array for column in batch.values()]
        if not arrays or not len(arrays[0]):
            return self
        widths = {key: tuple(getattr(c.array, "shape", (0,))[1:]) for key, c in batch.items()}
        if self.count:
            self._require_alike(widths, layout.by_column)
        kinds = {key: _kind(column) for key, column in batch.items()}
        is_full = self._pending_bytes > min(BLOCK_BYTES, self.memory.limit // 8)
        rows = self.flushed() if is_full or kinds != self._pending_kinds else self
        rows._pending[rows._pending_count :] = [batch]  # This overwrites those of a refused merge.
        return GatheredRows(
            self.memory,
            self.count + len(arrays[0]),
            self.layout if self.count else layout,
            _widths=self._widths or widths,
            _blocks=rows._blocks,
            _pending=rows._pending,
            _pending_count=rows._pending_count + 1,
            _pending_bytes=rows._pending_bytes + sum(array.nbytes + 200 for array in arrays),
            _pending_kinds=kinds,
        )

    def _require_alike(self, widths: dict[str, tuple[int, ...]], by_column: frozenset[str]) -> None:
        if widths != self._widths:
            ours, theirs = _described(self._widths), _described(widths)
            raise InputError(f"The batch has the columns {theirs}, but earlier ones had {ours}.")
        for key in sorted(by_column ^ self.layout.by_column):
            now, before = ("second", "first") if key in by_column else ("first", "second")
            raise InputError(
                f"Column {quoted(key)} of the batch has its rows on its {now} axis, but earlier "
                f"batches were read with theirs on the {before}. A square array does not show "
                "which is meant. Start again, and give every batch with its rows on the first axis."
            )

    def flushed(self) -> "GatheredRows":
        """Return the same rows with the pending batches in a block, as reading requires."""
        if not self._pending_count:
            return self
        blocks = *self._blocks, _BatchBlock(self._pending[: self._pending_count], self.memory)
        return replace(self, _blocks=blocks, _pending=[], _pending_count=0, _pending_bytes=0)

    def join_on_the_gpu(self) -> None:
        """Concatenate the batches that are on a GPU now, so that `batches` need not wait for it."""
        for block in self._blocks:
            block.join_on_the_gpu()

    def batches(self) -> Iterator[Batch]:
        assert not self._pending_count
        return (block.load(self._widths) for block in self._blocks)

    def on_host(self) -> Iterator[Batch]:
        for batch in self.batches():
            converted = {key: as_array(_usable(column)) for key, column in batch.items()}
            yield {key: Converted(on_host(a), flag) for key, (a, flag) in converted.items()}

    def table(self) -> Shards:
        assert not self._pending_count
        if not self._blocks:
            raise InputError("There are no rows to evaluate. Call `update` first.")
        return Shards(
            [_BlockShard(block, list(self._widths), self.layout) for block in self._blocks]
        )


def _described(widths: dict[str, tuple[int, ...]]) -> str:
    names = (f"{key}[{width[0]}]" if width else key for key, width in widths.items())
    return listing(names, len(widths), 12)
