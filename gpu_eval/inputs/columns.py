"""The columns that an Arrow schema describes, with what pandas and Spark record about them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..arrow import from_numpy, is_null, is_plain_number, to_numpy
from .chunks import Chunk, as_arrow, plain_type

LONGEST_KEY = 200  # Text of more bytes a row is prose, which names neither rows nor models.
LONGEST_MARK = 2000  # Text that repeats, such as a prompt, may name a model up to this length.
MARKED_ROWS = 256
SPARK_VECTOR = "type", "size", "indices", "values"


@dataclass(slots=True)
class Column:
    """A column, or a field of a struct, in which case its name is its path joined by dots."""

    path: tuple[str, ...]
    type: pa.DataType
    problem: str | None = None  # This says why a column meant as numbers cannot be read as such.
    is_index: bool = False
    is_bfloat16: bool = False  # Its chunks then hold the bits, as uint16.
    overflows_nanoseconds: bool = False  # It holds times that nanoseconds cannot.
    is_ordered: bool = False  # Its categories have an order of their own.
    is_repeated: bool = False  # Several columns have its name, so none of them can be used.
    closed: str | None = None  # For pandas' intervals, this says which of their ends they include.

    @property
    def name(self) -> str:
        return ".".join(self.path)


def repeated_column(path: tuple[str, ...], type: pa.DataType) -> Column:
    return Column(path, type, "two columns have this name; rename one", is_repeated=True)


def is_spark_vector(type: pa.DataType) -> bool:
    return pa.types.is_struct(type) and sorted(m.name for m in type) == sorted(SPARK_VECTOR)


def _holds_intervals(member: pa.Field) -> bool:
    """Return whether the field holds pandas intervals.

    Until pandas is imported, only the field's metadata names that type.
    """
    type = member.type.value_type if pa.types.is_dictionary(member.type) else member.type
    stored = (member.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return getattr(type, "extension_name", stored) == "pandas.interval"


def _closed_ends(member: pa.Field) -> str | None:
    """Return "left", "right", "both" or "neither" for pandas' intervals, or else None."""
    if not _holds_intervals(member):
        return None
    type = member.type.value_type if pa.types.is_dictionary(member.type) else member.type
    stored = (member.metadata or {}).get(b"ARROW:extension:metadata", b"{}")
    return getattr(type, "closed", None) or json.loads(stored).get("closed")


def _leaves(
    members: Iterable[pa.Field], above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], pa.Field]]:
    """Yield the fields that are columns, each with its path through the enclosing structs."""
    for member in members:
        path, type = (*above, member.name), plain_type(member.type)
        if pa.types.is_struct(type) and not (is_spark_vector(type) or _holds_intervals(member)):
            yield from _leaves(type, path)
        else:
            yield path, member


def _index_levels(schema: pa.Schema) -> list[Any]:
    try:
        return list(json.loads((schema.metadata or {})[b"pandas"])["index_columns"])
    except (KeyError, ValueError, TypeError):
        return []


def index_range_of(schema: pa.Schema) -> range | None:
    """Return the pandas index that has no column, because it goes in even steps."""
    with suppress(KeyError, ValueError, TypeError):
        (level,) = _index_levels(schema)
        return range(level["start"], level["stop"], level["step"])
    return None


def columns_of(schema: pa.Schema) -> dict[str, Column]:
    index = _index_levels(schema)
    columns: dict[str, Column] = {}
    for path, member in _leaves(schema):
        name, type = ".".join(path), plain_type(member.type)
        if name in columns:
            columns[name] = repeated_column(path, type)
            continue
        is_index, is_ordered = path[0] in index, getattr(member.type, "ordered", False)
        columns[name] = Column(path, type, is_index=is_index, is_ordered=is_ordered)
        columns[name].closed = _closed_ends(member) if pa.types.is_struct(type) else None
    return columns


def may_mark_parts(first: pa.Array) -> bool:
    """Return whether a column's first `MARKED_ROWS` rows repeat, as the names of models would."""
    if pa.types.is_nested(first.type) or first.nbytes > LONGEST_MARK * len(first):
        return False
    # Arrow's own `unique` would import its compute functions for every ordinary table.
    values = set(to_numpy(first).tolist()) if is_plain_number(first.type) else first.unique()
    return 2 * len(values) <= len(first) + 1


def chunks_of(batch: pa.RecordBatch, columns: Sequence[Column]) -> list[Chunk]:
    chunks = []
    for column in columns:
        chunk = batch.column(column.path[0])
        for name in column.path[1:]:
            parent = as_arrow(chunk)
            chunk = parent.field(parent.type.get_field_index(name))
            if parent.null_count:  # A field is null wherever its parent is.
                nulls = from_numpy(is_null(parent))
                chunk = pa.StructArray.from_arrays([chunk], [name], mask=nulls).flatten()[0]
        chunks.append(chunk)
    return chunks
