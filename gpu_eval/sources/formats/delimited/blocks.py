"""The rows below the header → blocks of unpadded text cells.

Blocks are cut here because Arrow's streaming reader lets an unclosed quote swallow rows in silence.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ....errors import InputError, counted, quoted
from .dialect import Dialect
from .repeats import is_repeat, rows_of_names
from .rows import QUOTED_CELL, SPACES, split_rows
from .text import MAX_LINE_CHARACTERS, line_too_long


@dataclass(frozen=True)
class Block:
    """Some rows' cells, column after column in one array, so that width costs few Arrow calls."""

    cells: pa.Array
    rows: int

    def columns(self, indices: list[int]) -> pa.Array:
        return pa.concat_arrays([self.cells.slice(at * self.rows, self.rows) for at in indices])


def read_blocks(chunks: Iterable[str], dialect: Dialect, name: str) -> Iterator[Block]:
    width = len(dialect.names)
    if dialect.delimiter == SPACES or dialect.has_row_names:
        chunks = (chunk.replace('\\"', '""') for chunk in chunks)  # As R escapes quotes.
    for text, line in _whole_rows(chunks, dialect, name):
        table = _parse(_unpad(text, dialect.delimiter), line, dialect, name)
        cells = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
        cells = pc.utf8_trim_whitespace(cells)
        # With one column, an empty row may be a missing score; dropping it would shift the rest.
        keep = pc.binary_length(cells).to_numpy().reshape(width, -1).any(axis=0) | (width == 1)
        for row, names in rows_of_names(cells, dialect).items():
            keep[row] = not is_repeat(names, text, line, dialect, name)
        cells = cells if keep.all() else cells.filter(np.tile(keep, width))
        if len(cells):
            yield Block(cells, len(cells) // width)


def _whole_rows(chunks: Iterable[str], dialect: Dialect, name: str) -> Iterator[tuple[str, int]]:
    """Yield texts of whole rows with their first line's number, less empty lines at the end."""
    rest, line, to_skip = "", dialect.data_line, dialect.data_offset
    for chunk in chunks:
        rest += chunk[to_skip:]
        to_skip = max(to_skip - len(chunk), 0)
        if len(rest) > MAX_LINE_CHARACTERS and rest.find("\n", 0, MAX_LINE_CHARACTERS + 1) < 0:
            raise line_too_long(name, line)
        content = len(rest[: _end_of_rows(rest, dialect.delimiter)].rstrip())
        if content:
            end = rest.index("\n", content) + 1
            yield rest[:end], line
            rest, line = rest[end:], line + rest.count("\n", 0, end)
        if len(rest) > MAX_LINE_CHARACTERS:
            break
    else:
        if not rest.strip():
            return
    row = rest.lstrip()
    line += rest.count("\n", 0, len(rest) - len(row))
    if '"' not in row:
        raise line_too_long(name, line)
    first_line = row.partition("\n")[0]
    raise InputError(
        f"{name}, line {line:,}: a quote opens a value but does not close at its end, in "
        f"{quoted(first_line)}. Put the whole value in quotes and double those inside it."
    )


def _end_of_rows(text: str, delimiter: str) -> int:
    """Where the last whole, rightly quoted row ends."""
    if '"' not in text:
        return text.rfind("\n") + 1
    cell = f' *(?:{QUOTED_CELL} *|[^ "{delimiter}\n][^{delimiter}\n]*)?'
    rows = f"^(?:{cell}(?:[{delimiter}]{cell})*\n)*"
    rest = pc.replace_substring_regex(pa.scalar(text), rows, "")
    return len(text) - len(rest.as_py())


def _unpad(text: str, delimiter: str) -> str:
    """Arrow takes a quote after padding as part of the value, and each space as a delimiter."""
    if delimiter == SPACES:
        if not any(padding in f"\n{text}" for padding in ("  ", " \n", "\n ")):
            return text
        cell = f" *({QUOTED_CELL}|[^ \n]+)(?: *(\n)|( ))"
        return pc.replace_substring_regex(pa.scalar(text), cell, r"\1\2\3").as_py()
    if ' "' not in text:
        return text
    return re.sub(f"(?<![^{delimiter}\n]) *({QUOTED_CELL})", r"\1", text)


def _parse(text: str, line: int, dialect: Dialect, name: str) -> pa.Table:
    ragged = []

    def set_aside(row: csv.InvalidRow) -> str:
        if row.text.replace(dialect.delimiter, "").strip():
            ragged.append(row)
        return "skip"

    data = text.encode()
    keys = [str(index) for index in range(len(dialect.names))]
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=len(keys) > 1,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), null_values=[]),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"Cannot read {name}: {error}. Save it again as CSV.") from error
    for row in ragged:
        split = next(split_rows(f"{row.text}\n", dialect.delimiter, name), None)
        if split and is_repeat(split.names, text, line, dialect, name):
            continue
        line += text.count("\n", 0, max(f"\n{text}".find(f"\n{row.text}\n"), 0))
        named = f"{dialect.header_width:,} and a row name"
        header = named if dialect.has_row_names else f"{len(keys):,}"
        may_be_named = row.actual_columns == len(keys) + 1 and line == dialect.data_line
        raise InputError(
            f"{name}, line {line:,} has {counted(row.actual_columns, 'value')} but the header on "
            f"line {dialect.header_line:,} has {header}: {quoted(row.text)}. Give each row one "
            f"value per column, and quote any value that holds {dialect.delimiter!r}."
            + (" If the rows start with row names, name that column too." if may_be_named else "")
        )
    return table
