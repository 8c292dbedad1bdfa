"""Read the file twice: once to settle the types, once to convert."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from ....errors import InputError
from .blocks import Block, read_blocks
from .cells import MINUS_SIGN, MISSING, TRUE, matches
from .columns import settle_fields
from .dialect import find_dialect
from .text import OpenBytes, text_chunks


def read_delimited(
    open_bytes: OpenBytes, name: str, keys: Collection[str] = ()
) -> pa.RecordBatchReader:
    """Stream a CSV or TSV file as int64, float64, boolean, string and null columns.

    `open_bytes` gives a fresh stream on each call; `name` stands for the file in messages. A column
    that is mostly numbers but has an unreadable or ambiguous cell stays text, and its field's
    metadata says why under b"problem". Every other fault is an `InputError`.

    `keys` names the columns that serve as ids, slices or model names. They never have a problem.
    Where numbers could merge two spellings, as 1.1 and 1.10, they stay text, and the metadata
    gives under b"spelled" the type to which `spelled_numbers` can convert them.
    """
    with closing(text_chunks(open_bytes, name)) as chunks:
        dialect = find_dialect(chunks, name)

    def blocks() -> Iterator[Block]:
        with closing(text_chunks(open_bytes, name)) as chunks:
            yield from read_blocks(chunks, dialect, name)

    fields = settle_fields(blocks(), dialect, name, keys)
    schema = pa.schema(fields.values())
    return pa.RecordBatchReader.from_batches(schema, _batches(blocks(), fields, name))


def spelled_numbers(cells: pa.Array, type: pa.DataType) -> pa.Array:
    """The numbers that cells of text spell, with decimal commas, signs and missing markers."""
    try:
        return cells.cast(type)
    except pa.ArrowInvalid:
        cells = pc.replace_substring(_without_missing(cells), ",", ".")
        return pc.utf8_ltrim(pc.replace_substring(cells, MINUS_SIGN, "-"), "+").cast(type)


def _batches(
    blocks: Iterable[Block], fields: dict[int, pa.Field], name: str
) -> Iterator[pa.RecordBatch]:
    schema = pa.schema(fields.values())
    indices_by_type = defaultdict(list)
    for index, field in fields.items():
        indices_by_type[field.type, b"spelled" in (field.metadata or {})].append(index)
    for block in blocks:
        columns = {}
        for (column_type, is_spelled), indices in indices_by_type.items():
            cells = block.columns(indices)
            try:
                values = _without_missing(cells) if is_spelled else _convert(cells, column_type)
            except pa.ArrowInvalid as error:
                raise InputError(f"{name} changed while it was being read. Run again.") from error
            for position, index in enumerate(indices):
                columns[index] = values.slice(position * block.rows, block.rows)
        yield pa.RecordBatch.from_arrays([columns[index] for index in fields], schema=schema)


def _convert(cells: pa.Array, column_type: pa.DataType) -> pa.Array:
    if column_type == pa.null():
        return pa.nulls(len(cells))
    if column_type == pa.string():
        return pc.if_else(pc.equal(cells, ""), None, cells)
    if column_type == pa.bool_():
        return pc.if_else(matches(cells, f"{MISSING}|.*(?i:nan)"), None, matches(cells, TRUE))
    return spelled_numbers(cells, column_type)


def _without_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(matches(cells, MISSING), None, cells)
