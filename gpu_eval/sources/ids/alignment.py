"""Lining a model's rows up with the labels' by their ids."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...arrow import from_numpy, is_null, python_values, to_numpy
from ...core.arrays import Array, on_host
from ...errors import InputError, counted, listing, quoted
from ...options import Options
from ..budget import RowValues
from ..columns import ScoreColumn
from ..formats.in_memory import ArrayShard
from ..formats.record_batches import BatchShard
from ..table import Column, Table, conformed
from ..workspace import Workspace
from .index import IdIndex

INDEX_BYTES = 48  # For each row and id column, besides the ids: tables, lookups and the scores.
Ids = list[pa.ChunkedArray]


def id_types(table: Table, names: Sequence[str]) -> list[pa.DataType]:
    types = [table.common_type(name) for name in names]
    for name, type in zip(names, types, strict=True):
        if pa.types.is_nested(type) or type in (pa.null(), pa.float16()):
            raise InputError(f"Column {quoted(name)} of {table.name} holds {type}, not ids.")
    return [pa.int64() if pa.types.is_integer(t) and t != pa.uint64() else t for t in types]


def _examples(ids: Ids, rows: Array) -> str:
    shown = [tuple(python_values(c[row : row + 1])[0] for c in ids) for row in rows[:3].tolist()]
    return listing((key if len(key) > 1 else key[0] for key in shown), len(shown))


def first_of_each(table: Table, ids: Ids, index: IdIndex, keep_first: bool) -> Array:
    """Whether each row is the first with its id. Others are refused, unless `keep_first`."""
    is_first = index.first_rows == np.arange(table.rows)
    if not (keep_first or is_first.all()):
        rows = np.flatnonzero(~is_first)
        raise InputError(
            f"{table.name} has {counted(rows.size, 'duplicate id')}, such as "
            f"{_examples(ids, rows)}. To keep each id's first row, set `duplicates` to first."
        )
    return is_first


def note_on_duplicates(dropped: int) -> str | None:
    return f"dropped {counted(dropped, 'row')} with a duplicate id" if dropped else None


class Alignment(NamedTuple):
    """How a model's rows line up with the labels'."""

    sources: Array | None = None  # The model's row for each label; None if they are in order.
    note: str | None = None  # On what was dropped.


class Aligner:
    """The labels' ids, which models' rows are lined up with.

    Ascending ones need no index until a model comes out of order.
    """

    def __init__(
        self,
        labels: Table,
        options: Options,
        workspace: Workspace,
        unfiltered: Callable[[], Table] | None = None,
    ) -> None:
        """`unfiltered` opens the labels without `where`, whose other ids a model may also have."""
        self.labels, self._wanted, self._workspace = labels, options.id, workspace
        self._keep_first, self._unfiltered = options.duplicates == "first", unfiltered
        self._types = id_types(labels, [labels.find(name) for name in options.id])
        self._lock = threading.RLock()
        self._indexed: tuple[Ids, IdIndex] | None = None
        self._all_ids: IdIndex | None = None
        if not self._store_ids():
            self._drop_duplicates()

    def _drop_duplicates(self) -> None:
        labels, workspace = self.labels, self._workspace
        is_first = first_of_each(labels, *self._index(), self._keep_first)
        if not is_first.all():
            keep = RowValues.of(workspace.memory, labels.rows, bool, [is_first])
            self.labels, self._indexed = labels.select(keep), None
            self._store_ids()
            repeats = counted(labels.rows - self.labels.rows, "row")
            workspace.notices.add(f"Dropped {repeats} of {labels.name} whose id had come before.")

    def _scan(self, table: Table) -> Iterator[list[pa.Array]]:
        names = [table.find(name) for name in self._wanted]
        for chunks in table.scan(names):
            try:
                yield [conformed(*pair) for pair in zip(chunks, self._types, strict=True)]
            except InputError as error:
                unlike = f"The ids of {table.name} are not like the labels'."
                raise InputError(f"{unlike} {error}") from None

    def _store_ids(self) -> bool:
        """Keep the decoded ids, and say whether they strictly ascend."""
        columns = {n: Column((n,), type) for n, type in zip(self._wanted, self._types, strict=True)}
        shard = BatchShard(self.labels.name, columns)
        ascending, last, self._id_bytes = pa.types.is_integer(self._types[0]), None, 0
        for ids in self._scan(self.labels):
            for name, array in zip(self._wanted, ids, strict=True):
                if array.null_count:
                    row = sum(shard.group_rows) + int(is_null(array).argmax())
                    raise InputError(
                        f"Column {quoted(name)} of {self.labels.name} has a null id in row "
                        f"{row:,}. Fill it in, or leave such rows out with `where`."
                    )
            if ascending:
                values = to_numpy(ids[0])
                ascending = (last is None or last < values[0]) and (values[1:] > values[:-1]).all()
                last = values[-1]
            batch = pa.record_batch(ids, list(self._wanted))
            shard.add(batch, self._workspace.memory)
            self._id_bytes += batch.nbytes
        self._ids = Table.of(self.labels.name, [shard])
        return bool(ascending)

    @property
    def text_ids(self) -> list[str]:
        return [n for n, type in zip(self._wanted, self._types, strict=True) if type == pa.string()]

    @property
    def bytes_out_of_order(self) -> int:
        """The memory that the index takes, and about as much again for each model being aligned."""
        return self._id_bytes + INDEX_BYTES * len(self._wanted) * self.labels.rows // 2

    def _whole(self, table: Table) -> Ids:
        chunks = list(self._scan(table))
        return [pa.chunked_array([c[i] for c in chunks], t) for i, t in enumerate(self._types)]

    def _index(self) -> tuple[Ids, IdIndex]:
        with self._lock:
            if self._indexed is None:
                purpose = "Matching ids that are not integers ascending in every file"
                self._workspace.memory.require(3 * self.bytes_out_of_order, purpose)
                ids = self._whole(self._ids)
                self._indexed = ids, IdIndex(ids)
            return self._indexed

    def _in_order(self, table: Table) -> bool:
        if table.rows != self.labels.rows:
            return False
        ours = self._scan(self._ids)
        expected: list[pa.Array] = []
        for found in self._scan(table):
            while len(found[0]):
                expected = expected if expected and len(expected[0]) else next(ours)
                size = min(len(found[0]), len(expected[0]))
                if not all(a[:size].equals(b[:size]) for a, b in zip(found, expected, strict=True)):
                    return False
                found, expected = [a[size:] for a in found], [b[size:] for b in expected]
        return True

    def align(self, table: Table) -> Alignment:
        if self._in_order(table):
            return Alignment()
        label_ids, index = self._index()
        ids = self._whole(table)
        targets = index.rows(ids)
        # Which of the model's rows each label takes. Written backwards, so the first one stays;
        # the spare last entry takes the ids that have no label.
        dtype = targets.dtype if table.rows < 2**31 else np.int64
        sources = np.full(self.labels.rows + 1, -1, dtype)
        sources[targets[::-1]] = np.arange(table.rows - 1, -1, -1, dtype=dtype)
        sources = sources[:-1]
        missing, unknown = np.flatnonzero(sources < 0), np.flatnonzero(targets < 0)
        repeats = table.rows - unknown.size - (sources.size - missing.size)
        faults = [("missing id", label_ids, missing), ("extra id", ids, self._extra(ids, unknown))]
        remedy = "Score exactly the labelled rows"
        if repeats and not self._keep_first:
            later = (targets >= 0) & (sources[targets] != np.arange(table.rows))
            faults.append(("duplicate id", ids, np.flatnonzero(later)))
            remedy += ", or to keep each id's first row, set `duplicates` to first"
        told = ", ".join(
            f"{counted(rows.size, kind)} (such as {_examples(among, rows)})"
            for kind, among, rows in faults
            if rows.size
        )
        if told:
            raise InputError(f"Against {self.labels.name}, {table.name} has {told}. {remedy}.")
        return Alignment(sources, note_on_duplicates(repeats))

    def _extra(self, ids: Ids, unknown: Array) -> Array:
        """Those of the rows `unknown` whose ids the labels lack even without `where`."""
        if not unknown.size or self._unfiltered is None:
            return unknown
        with self._lock:
            if self._all_ids is None:
                names = list(self._wanted)
                every = pa.table(self._whole(self._unfiltered()), names).drop_null()
                self._all_ids = IdIndex(every.columns)
        return unknown[self._all_ids.rows([c.take(from_numpy(unknown)) for c in ids]) < 0]


def reordered(column: ScoreColumn, sources: Array) -> ScoreColumn:
    """With the scores at rows `sources`, in memory."""
    table, name = column.table, column.name
    parts = [column.scores(on_host(chunk)) for (chunk,) in table.scan([name])]
    scores = np.concatenate([values for values, _ in parts]).take(sources)
    if any(nulls is not None for _, nulls in parts):
        nulls = [np.zeros(v.size, bool) if nulls is None else nulls for v, nulls in parts]
        scores = from_numpy(scores, ~np.concatenate(nulls).take(sources))
    table = Table.of(table.name, [ArrayShard(table.name, [(name, scores)])])
    return replace(column, table=table, two_logits=False)
