"""One table, however it is stored: named columns that can be streamed piece by piece."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrays import Array, on_host
from ..errors import InputError, quoted
from ..names import require
from .budget import RowValues
from .chunks import CHUNK_ROWS, Chunk, as_arrow, device_of, select
from .columns import Column
from .workspace import Workspace

PIECE_ROWS = 1 << 20  # A piece of about this many rows is a task for one reader thread.
FILE_COLUMN = "_file"  # This names each row's file for `by` and `group`, unless a real column does.
ONLY_ARRAY = "values"  # This is the name given to the one array of an .npy file.
ROW_NUMBER = "\0row number"  # See `Piece.shard_start`. No file has a column of this name.
UUID_BYTES = pa.binary(16)
MAX_COLUMNS = 100_000


@dataclass(eq=False)
class Shard:
    """A file, or a table in memory. Subclasses say how a group of its rows is read."""

    name: str
    columns: dict[str, Column]
    group_rows: list[int]
    # These are the Hive keys and FILE_COLUMN.
    constants: dict[str, pa.Scalar] = field(default_factory=dict)
    is_text: bool = False  # Text files cannot declare that a column holds times.
    # These are the keys of all the table's files, including those that a filter left unopened.
    all_constants: Sequence[Mapping[str, pa.Scalar]] = ()
    # Each column from pandas has its index here.
    pandas_indexes: dict[str, Any] = field(default_factory=dict)
    index_range: range | None = None  # See `columns.index_range_of`.
    # These are 2-D arrays as columns of lists, whose chunks are 2-D too. Their individual columns
    # are in `columns`.
    matrices: dict[str, Column] = field(default_factory=dict)
    # These arrays may not have their rows on the first axis.
    unsure_of_rows: set[str] = field(default_factory=set)
    # These matrices had their rows on the second axis.
    transposed: set[str] = field(default_factory=set)
    on_a_gpu: set[str] = field(default_factory=set)  # These columns' chunks are CuPy arrays.
    is_in_memory: bool = False  # Any of its rows can be read as quickly as the first.
    is_a_dict: bool = False  # Each of its columns was put there by the caller, under its own key.

    def device_of(self, name: str) -> int | None:
        """Return the GPU that holds that column, if one does."""
        column = self.matrices.get(name) or self.columns.get(name)
        return device_of(self.head(0, [column], 1)[0]) if column and not column.problem else None

    def readable_column(self, name: str) -> Column:
        if name in self.matrices:
            return self.matrices[name]
        if name not in self.columns:
            raise InputError(f"{self.name} lacks the column {quoted(name)} of the other shards.")
        if (column := self.columns[name]).is_repeated:
            raise InputError(f"Column {quoted(name)} of {self.name}: {column.problem}.")
        return column

    def spelled_column(self, name: str) -> Column | None:
        """Return the column that reads a key as text, if it is stored so but read as numbers."""
        return None

    def stored_digest(self, groups: Sequence[int], name: str) -> str | None:
        """Return a digest of a column's stored bytes, if that is much cheaper than decoding them.

        Columns with equal digests hold equal values.
        """
        return None

    def settle(self, name: str) -> None:
        """Determine the column's final type, if it has been inferred only from the first rows."""

    def read(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        """Yield the row groups in order, as lists with one chunk for each column."""
        raise NotImplementedError

    def read_long(self, groups: Sequence[int], columns: Sequence[Column]) -> Iterator[list[Chunk]]:
        """Read the same rows as `read`, in fewer chunks if that saves work."""
        return self.read(groups, columns)

    def head(self, group: int, columns: Sequence[Column], rows: int) -> list[Chunk]:
        """Return the first `rows` rows of a row group, or fewer if its first chunk is shorter."""
        return [chunk[:rows] for chunk in next(self.read([group], columns))]

    def window(self, group: int, columns: Sequence[Column], rows: slice) -> Iterator[list[Chunk]]:
        """Yield some consecutive rows of a row group, decoding no more of it than is needed."""
        if self.is_text or (not rows.start and rows.stop < CHUNK_ROWS):
            head = self.head(group, columns, rows.stop)
            if len(head[0]) == rows.stop:
                yield [chunk[rows.start :] for chunk in head]
                return
        start = 0
        for chunks in self.read([group], columns):
            if start + len(chunks[0]) > rows.start:
                yield [chunk[max(rows.start - start, 0) : rows.stop - start] for chunk in chunks]
            if (start := start + len(chunks[0])) >= rows.stop:
                return

    def bounds(self, group: int, column: Column) -> tuple[Any, Any] | None:
        """Return the column's minimum and maximum in a row group, if known.

        Times are in nanoseconds.
        """
        return None


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of a table, which one thread can read without the others."""

    shard: Shard
    groups: Sequence[int]
    rows: int
    masks: tuple[tuple[RowValues, int], ...] = ()  # Each is applied in turn, from its offset.
    # For a derived column, this has the stored columns and the function that combines their chunks.
    derivation: tuple[Sequence[str], Callable[[list[Chunk]], Chunk]] | None = None
    # If this has the number of the shard's first row in the input, `ROW_NUMBER` can be read too.
    shard_start: int | None = None
    aliases: Mapping[str, Column] = field(default_factory=dict)  # These go by other names here.

    def read(self, names: Sequence[str], long: bool = False) -> Iterator[list[Chunk]]:
        offsets = [offset for _, offset in self.masks]
        read = self._read_all if self.shard_start is None else self._read_numbered
        for chunks in read(self.derivation[0] if self.derivation else names, long):
            for index, (mask, _) in enumerate(self.masks):
                keep = mask.read(offsets[index], offsets[index] + len(chunks[0]))
                offsets[index] += keep.size
                chunks = chunks if keep.all() else [select(chunk, keep) for chunk in chunks]
            if len(chunks[0]):
                yield [self.derivation[1](chunks)] if self.derivation else chunks

    def _read_numbered(self, names: Sequence[str], long: bool) -> Iterator[list[Chunk]]:
        """Read as `_read_all` does, with the rows' numbers for the name `ROW_NUMBER`."""
        sizes = np.array(self.shard.group_rows, np.int64)
        ends = sizes[list(self.groups)].cumsum()  # The piece may skip some groups.
        shifts = sizes.cumsum()[list(self.groups)] - ends + (self.shard_start or 0)
        stored, start = [name for name in names if name != ROW_NUMBER], 0
        lengths = (min(CHUNK_ROWS, ends[-1] - at) for at in range(0, ends[-1], CHUNK_ROWS))
        for chunks in self._read_all(stored, long) if stored else ([range(n)] for n in lengths):
            places = np.arange(start, start := start + len(chunks[0]))
            numbers = places + shifts[ends.searchsorted(places, side="right")]
            found = dict(zip(stored, chunks, strict=False)) | {ROW_NUMBER: numbers}
            yield [found[name] for name in names]

    def _read_all(self, names: Sequence[str], long: bool) -> Iterator[list[Chunk]]:
        shard = self.shard
        stored = [name for name in dict.fromkeys(names) if name not in shard.constants]
        columns = [self.aliases.get(name) or shard.readable_column(name) for name in stored]
        expected = sum(shard.group_rows[group] for group in self.groups)
        if not stored:
            for start in range(0, expected, PIECE_ROWS):
                rows = min(PIECE_ROWS, expected - start)
                yield [pa.repeat(shard.constants[name], rows) for name in names]
            return
        try:
            for chunks in (shard.read_long if long else shard.read)(self.groups, columns):
                found, rows = dict(zip(stored, chunks, strict=True)), len(chunks[0])
                if (expected := expected - rows) < 0:
                    break
                yield [
                    found[name] if name in found else pa.repeat(shard.constants[name], rows)
                    for name in names
                ]
            if expected:
                raise OSError("it does not hold the rows that its footer promises")
        except MemoryError:
            raise
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"Cannot read column {quoted(stored[0])} of {shard.name}: {str(error).strip()}. "
                "If the file is damaged, write it again."
            ) from None


def pieces_of(shard: Shard, groups: Sequence[int]) -> Iterator[Piece]:
    """Gather small groups, so that thousands of them do not cost a task each."""
    gathered, rows = [], 0
    for group in groups:
        if shard.group_rows[group]:
            gathered.append(group)
            rows += shard.group_rows[group]
        if gathered and (rows >= PIECE_ROWS or group == groups[-1]):
            yield Piece(shard, gathered, rows)
            gathered, rows = [], 0


# A conversion takes chunks of some columns, their shard and their first row's number in the table.
# It returns one value for each row.
Conversion = Callable[[list[Chunk], Shard, int], Array]


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, whose rows lie in pieces of one or more shards. It holds no values itself."""

    name: str
    columns: Mapping[str, Column]
    pieces: Sequence[Piece]
    types: Mapping[str, pa.DataType] = field(default_factory=dict)  # These override `common_type`.

    @classmethod
    def of(cls, name: str, shards: Sequence[Shard]) -> "Table":
        columns: dict[str, Column] = {}
        for shard in [shard for shard in shards if any(shard.group_rows)] or shards:
            for key, column in shard.columns.items():
                if key not in columns or pa.types.is_null(columns[key].type):
                    columns[key] = column
            for key, value in shard.constants.items():
                columns.setdefault(key, Column((key,), value.type))
        pieces = [p for shard in shards for p in pieces_of(shard, range(len(shard.group_rows)))]
        return cls(name, columns, pieces)

    @cached_property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.pieces)

    @cached_property
    def shards(self) -> list[Shard]:
        return list(dict.fromkeys(piece.shard for piece in self.pieces))

    def with_matrices(self, keys: Collection[str] | None = None) -> "Table":
        """Replace the columns of each 2-D array, or of each of `keys`, with one column of lists."""
        matrices = self.shards[0].matrices if self.shards else {}
        if not (matrices := {k: v for k, v in matrices.items() if keys is None or k in keys}):
            return self
        if (chosen := tuple(matrices)) not in self._with_matrices:
            stems = ((name, name.rpartition(".")[0]) for name in self.columns)
            names = dict.fromkeys(stem if stem in matrices else name for name, stem in stems)
            self._with_matrices[chosen] = {n: matrices.get(n) or self.columns[n] for n in names}
        return replace(self, columns=self._with_matrices[chosen])

    @cached_property
    def _with_matrices(self) -> dict[tuple[str, ...], dict[str, Column]]:
        """The columns that `with_matrices` has found. An array may have thousands of its own."""
        return {}

    def stored_digest(self, names: Sequence[str]) -> tuple[str | None, ...] | None:
        """Return a digest of those columns as they are stored, if every shard can give one."""
        if any(piece.masks or piece.derivation for piece in self.pieces):
            return None
        digests = tuple(p.shard.stored_digest(p.groups, n) for p in self.pieces for n in names)
        return digests if all(digests) else None

    def holding(self, names: Sequence[str]) -> "Table":
        """Return the table in which those names are columns, though they may be 2-D arrays."""
        return self if all(name in self.columns for name in names) else self.with_matrices(names)

    def derived(
        self,
        name: str,
        type: pa.DataType,
        sources: Sequence[str],
        combine: Callable[[list[Chunk]], Chunk],
    ) -> "Table":
        """Return a table of one column, which is computed from others as it is read."""
        pieces = [replace(piece, derivation=(sources, combine)) for piece in self.pieces]
        return Table(self.name, {name: Column((name,), type)}, pieces, {name: type})

    def placed_pieces(self) -> list[tuple[int, Piece]]:
        """Return each piece with the number of its first row."""
        starts = accumulate((piece.rows for piece in self.pieces), initial=0)
        return list(zip(starts, self.pieces, strict=False))

    def with_longer_pieces(self, times: int) -> "Table":
        """Return the same rows, with adjacent unmasked pieces of a shard joined together."""
        joined = list(self.pieces[:1])
        for piece in self.pieces[1:]:
            last, rows = joined[-1], joined[-1].rows + piece.rows
            if (
                last.shard is not piece.shard
                or last.masks
                or piece.masks
                or rows > times * PIECE_ROWS
            ):
                joined.append(piece)
            else:
                joined[-1] = replace(last, groups=[*last.groups, *piece.groups], rows=rows)
        return replace(self, pieces=joined)

    def of_piece(self, piece: Piece) -> "Table":
        """Return a table of one piece's rows, which keeps the column types of the whole table."""
        return _PartOfTable(self.name, self.columns, [piece], self.types, self)

    def find(self, wanted: str) -> str:
        return require(wanted, self.columns, f"{self.name} has no column")

    def variants(self, name: str) -> list[tuple[Shard, Column]]:
        """Return the column as each shard stores it. This may take a pass over a text file."""
        for shard in self.shards:
            shard.settle(name)
        return [
            (shard, shard.columns.get(name) or shard.matrices.get(name) or self.columns[name])
            for shard in self.shards
        ]

    def common_type(self, name: str) -> pa.DataType:
        """Return a type that holds the column's values from every shard."""
        if name in self.types:
            return self.types[name]
        types = list(dict.fromkeys(column.type for _, column in self.variants(name)))
        if len(types) < 2:
            return types[0] if types else self.columns[name].type
        if any(column.overflows_nanoseconds for _, column in self.variants(name)):
            return pa.timestamp("us")
        if pa.uint64() in types and any(map(pa.types.is_signed_integer, types)):
            return pa.decimal128(20)  # No integer type holds both.
        try:
            schemas = [pa.schema([("value", type)]) for type in types]
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            return pa.string()  # This happens when one CSV shard's ids are all digits, for example.

    def scan(self, names: Sequence[str]) -> Iterator[list[Chunk]]:
        for piece in self.pieces:
            yield from piece.read(names)

    def row_values(
        self, names: Sequence[str], convert: Conversion, dtype: Any, workspace: Workspace
    ) -> RowValues:
        """Compute a value for each row from these columns, reading the pieces in parallel."""
        stored = RowValues(workspace.memory, self.rows, dtype)

        def fill(placed: tuple[int, Piece]) -> None:
            start, piece = placed
            for chunks in piece.read(names):
                stored.write(start, on_host(convert(chunks, piece.shard, start)))
                start += len(chunks[0])

        workspace.threads.map(fill, self.placed_pieces())
        return stored

    def on_a_gpu(self, name: str) -> Chunk | None:
        """Return the whole column or matrix if it is a single array on a GPU, or else None."""
        if len(self.pieces) != 1 or name not in (shard := self.pieces[0].shard).on_a_gpu:
            return None
        if name in shard.matrices and not self.pieces[0].masks:
            return shard.head(0, [shard.matrices[name]], self.rows)[0]
        return None if name in shard.matrices else next(self.scan([name]))[0]

    def pandas_indexes(self, names: Sequence[str]) -> dict[str, Any]:
        """Return the pandas index of each of those columns that has one."""
        indexes = self.pieces[0].shard.pandas_indexes
        return {name: indexes[name] for name in names if name in indexes}

    def sample(self, names: Sequence[str], rows: int = 1000) -> list[pa.Array] | None:
        """Return the first stored rows, before any filter, or None if they cannot be read."""
        try:
            shard, group = self.pieces[0].shard, self.pieces[0].groups[0]
            return [*map(as_arrow, shard.head(group, [*map(shard.readable_column, names)], rows))]
        except (InputError, LookupError, StopIteration, OSError, pa.ArrowException):
            return None

    def scan_arrow(self, names: Sequence[str]) -> Iterator[list[pa.Array]]:
        """Yield the columns' chunks as Arrow arrays of their `common_type`."""
        types = [self.common_type(name) for name in names]
        for chunks in self.scan(names):
            yield [conformed(chunk, type) for chunk, type in zip(chunks, types, strict=True)]

    def select(self, keep: RowValues) -> "Table":
        """Return a table of the rows where `keep` is true."""
        pieces = []
        for start, piece in self.placed_pieces():
            if kept := keep.count(start, start + piece.rows):
                masks = piece.masks if kept == piece.rows else (*piece.masks, (keep, start))
                pieces.append(replace(piece, rows=kept, masks=masks))
        return replace(self, pieces=pieces)


@dataclass(frozen=True, eq=False)
class _PartOfTable(Table):
    """One piece of a table, which takes its column types from the whole table."""

    whole: Table | None = None

    def common_type(self, name: str) -> pa.DataType:
        assert self.whole
        return self.whole.common_type(name)


def conformed(chunk: Chunk, type: pa.DataType) -> pa.Array:
    """Return the chunk's values as `type`. UUIDs are converted between bytes and text."""
    array = as_arrow(chunk)
    try:
        if {array.type, type} == {UUID_BYTES, pa.string()}:
            with suppress(ValueError):
                return pa.array([_respelled_uuid(value) for value in array.to_pylist()], type)
        return array if array.type == type else array.cast(type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(f"Cannot read {array.type} values as {type}: {error}") from None


def _respelled_uuid(value: bytes | str | None) -> bytes | str | None:
    from uuid import UUID

    if isinstance(value, bytes):
        is_text = value.isascii() and value.decode().isprintable()  # It is 16 plain characters.
        return value.decode() if is_text else str(UUID(bytes=value))
    return value and UUID(value).bytes
