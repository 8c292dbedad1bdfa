"""Finding which rows belong together. A group is known by the number of its first row."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow import from_numpy, is_null, to_numpy
from ..core.arrays import Array
from ..core.draws import mix
from ..core.threads import blocks
from ..errors import BadValues, InputError, quoted
from .budget import MemoryBudget, RowValues, keep_batch
from .ids.index import IdIndex
from .table import Table, conformed
from .workspace import Workspace

MEMORY_SHARE = 0.4  # Of the limit, for the rows that are indexed at a time.
INDEX_BYTES = 64  # For each row and column, besides three copies of the values.
StoredBatch = Callable[[], pa.RecordBatch]


class RowGroups(NamedTuple):
    """Each row's group, and how many there are."""

    first_rows: RowValues
    distinct: int


class _Part(NamedTuple):
    """Consecutive rows, with the distinct values among them and the first row of each."""

    rows: slice
    distinct: StoredBatch
    size: float  # What indexing those would take, in bytes.


def read_groups(table: Table, names: Sequence[str], workspace: Workspace) -> RowGroups:
    return _groups_of(_comparable_chunks(table, names), table.rows, workspace.memory)


def crossed_groups(columns: Sequence[RowValues], workspace: Workspace) -> RowValues:
    """For each row, the first that has the same integer in every column."""
    chunks = ([*map(from_numpy, own)] for own in zip(*(c.chunks() for c in columns), strict=True))
    return _groups_of(chunks, columns[0].length, workspace.memory).first_rows


def _groups_of(chunks: Iterator[list[pa.Array]], length: int, memory: MemoryBudget) -> RowGroups:
    """Too many rows are indexed in parts, whose distinct values are then matched."""
    dtype = np.int32 if length < 2**31 else np.int64
    room, codes, parts = MEMORY_SHARE * memory.limit, RowValues(memory, length, dtype), []
    for start, columns in _in_parts(chunks, length, room):
        first_rows = IdIndex(columns).first_rows
        is_first = first_rows == np.arange(first_rows.size)
        if first_rows.size == length:
            codes.write(0, first_rows)
            return RowGroups(codes, int(np.count_nonzero(is_first)))
        codes.write(start, (is_first.cumsum() - 1).take(first_rows))
        arrays = [column.filter(from_numpy(is_first)).combine_chunks() for column in columns]
        batch = pa.record_batch(
            [*arrays, from_numpy(np.flatnonzero(is_first) + start)],
            [*map(str, range(len(columns) + 1))],
        )
        rows = slice(start, start + first_rows.size)
        parts.append(_Part(rows, keep_batch(batch, memory), _index_bytes(arrays)))
        del columns, first_rows, is_first, arrays, batch
    buckets, distinct = int(sum(part.size for part in parts) // room) + 1, 0
    for part, first_rows in zip(parts, _first_rows_of_parts(parts, buckets, memory), strict=True):
        distinct += int(np.count_nonzero(first_rows >= part.rows.start))
        codes.write(part.rows.start, first_rows.take(codes.read(part.rows.start, part.rows.stop)))
    return RowGroups(codes, distinct)


def _index_bytes(arrays: Sequence[pa.Array]) -> float:
    return sum(3 * array.nbytes + INDEX_BYTES * len(array) for array in arrays)


def _in_parts(
    chunks: Iterator[list[pa.Array]], length: int, room: float
) -> Iterator[tuple[int, list[pa.ChunkedArray]]]:
    """As many rows at a time as can be indexed in `room`, with the first one's number."""
    held: list[list[pa.Array]] = []
    start, rows, size = 0, 0, 0.0
    for arrays in chunks:
        step = max(int(len(arrays[0]) * room / 4 / _index_bytes(arrays)), 1)
        for block in blocks(len(arrays[0]), step):
            held.append([array[block] for array in arrays])
            rows, size = rows + len(held[-1][0]), size + _index_bytes(held[-1])
            if size >= room * 0.75 or start + rows == length:
                yield start, [*map(pa.chunked_array, zip(*held, strict=True))]
                held, start, rows, size = [], start + rows, 0, 0.0


def _comparable_chunks(table: Table, names: Sequence[str]) -> Iterator[list[pa.Array]]:
    types = [table.common_type(name) for name in names]
    for name, type in zip(names, types, strict=True):
        if pa.types.is_nested(type):
            raise InputError(f"Column {quoted(name)} of {table.name} holds {type}, not groups.")
    for start, piece in table.placed_pieces():
        for chunks in piece.read(names):
            arrays = [_nan_as_null(conformed(*pair)) for pair in zip(chunks, types, strict=True)]
            for name, array in zip(names, arrays, strict=True):
                if array.null_count:
                    row = start + int(is_null(array).argmax())
                    raise BadValues(
                        f"Column {quoted(name)} of {piece.shard.name}, row {row:,}: the group is "
                        "null or NaN.",
                        "Fill it in, or leave such rows out with `where`.",
                    )
            yield [*map(_as_integers_or_bytes, arrays)]
            start += len(arrays[0])


def _nan_as_null(array: pa.Array) -> pa.Array:
    """Also joins -0.0 with 0.0, so that equal floats have equal bits."""
    if not pa.types.is_floating(array.type) or array.null_count == len(array):
        return array
    with np.errstate(invalid="ignore"):
        values = to_numpy(array) + 0
    return from_numpy(values, ~(np.isnan(values) | is_null(array)))


def _as_integers_or_bytes(array: pa.Array) -> pa.Array:
    if array.type in (pa.string(), pa.binary()):
        return array.view(pa.binary())
    if pa.types.is_boolean(array.type):
        return array.cast(pa.int8())
    if (width := array.type.byte_width) in (1, 2, 4, 8):
        return array.view(pa.from_numpy_dtype(f"i{width}"))
    return array.view(pa.binary(width)).cast(pa.binary())


def _hashes(values: pa.Array) -> Array:
    """They only spread the values evenly, so a collision does no harm."""
    if pa.types.is_integer(values.type):
        return mix(to_numpy(values).astype(np.int64).view(np.uint64))
    hashes, lengths = np.empty(len(values), np.uint64), to_numpy(pc.binary_length(values))
    offsets = np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, 4 * values.offset)
    data = np.frombuffer(values.buffers()[2] or b"", np.uint8)
    factors = mix(np.arange(1, lengths.max() + 1, dtype=np.uint64))
    for block in blocks(len(values), max((len(values) << 16) // (data.size + 1), 1)):
        ends = offsets[block.start : block.stop + 1]
        places = np.arange(ends[0], ends[-1]) - np.repeat(ends[:-1], lengths[block])
        running = np.zeros(places.size + 1, np.uint64)
        np.cumsum(factors.take(places) * data[ends[0] : ends[-1]], out=running[1:])
        hashes[block] = np.diff(running.take(ends - ends[0]))
    return mix(hashes)


def _first_rows_of_parts(
    parts: Sequence[_Part], buckets: int, memory: MemoryBudget
) -> Iterator[Array]:
    """For each part's distinct values, their first rows in the whole table.

    Equal values meet in one bucket, where they are still in the order of their rows.
    """
    pieces: list[list[tuple[StoredBatch, RowValues, int]]] = [[] for _ in range(buckets)]
    orders, answers = [], []
    for part in parts:
        batch = part.distinct()
        hashes = np.zeros(len(batch), np.uint64)
        for column in batch.columns[:-1]:
            hashes = mix(hashes + _hashes(column))
        of_value = (hashes % np.uint64(buckets)).astype(np.min_scalar_type(buckets))
        order, sizes = of_value.argsort(kind="stable"), np.bincount(of_value, minlength=buckets)
        orders.append(RowValues.of(memory, order.size, np.int32, [order]))
        answers.append(RowValues(memory, order.size, np.int64))
        for bucket, stop in zip(np.flatnonzero(sizes), sizes.cumsum()[sizes > 0], strict=True):
            start = int(stop - sizes[bucket])
            piece = keep_batch(batch.take(from_numpy(order[start:stop])), memory)
            pieces[bucket].append((piece, answers[-1], start))
    for own in filter(None, pieces):
        batches = [piece() for piece, _, _ in own]
        *values, numbers = pa.Table.from_batches(batches).columns
        found = to_numpy(numbers.combine_chunks()).take(IdIndex(values).first_rows)
        for (_, answer, start), batch in zip(own, batches, strict=True):
            answer.write(start, found[: len(batch)])
            found = found[len(batch) :]
        own.clear()
    for stored_order, answer in zip(orders, answers, strict=True):
        first_rows = np.empty(answer.length, np.int64)
        first_rows[stored_order.read(0, answer.length)] = answer.read(0, answer.length)
        yield first_rows
