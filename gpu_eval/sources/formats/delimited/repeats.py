"""Headers that recur below the first, as when files are joined with cat."""

from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ....errors import InputError, listing
from .cells import is_value
from .dialect import Dialect
from .rows import COMMENT, same_names, split_rows


def rows_of_names(cells: pa.Array, dialect: Dialect) -> dict[int, list[str]]:
    """Find the rows of a block that hold nothing but the header's names."""
    if not _may_recur(dialect):
        return {}
    width = len(dialect.names)
    rows = len(cells) // width
    names = pa.array(["", *dialect.names])
    first = pc.replace_substring_regex(cells[:rows], COMMENT, "")
    found = _is_in(first, names)
    if found.any():
        found &= _is_in(cells[rows:], names).reshape(width - 1, rows).all(axis=0)
        found &= pc.binary_length(cells).to_numpy().reshape(width, rows).any(axis=0)
    return {
        row: [first[row].as_py(), *cells.take(np.arange(1, width) * rows + row).to_pylist()]
        for row in np.flatnonzero(found).tolist()
    }


def is_repeat(names: list[str], text: str, line: int, dialect: Dialect, name: str) -> bool:
    """Whether a row of `text`, which starts on `line`, is the header. Refuses another order."""
    if not (_may_recur(dialect) and same_names(names, dialect.names)):
        return False
    header = dialect.names[dialect.has_row_names and bool(names[0]) :]
    pairs = zip_longest(names, header, fillvalue="")
    if all(cell == title for cell, title in pairs):
        return dialect.skips_repeats
    rows = split_rows(text, dialect.delimiter, name)
    line += text.count("\n", 0, next((row.start for row in rows if row.names == names), 0))
    raise InputError(
        f"{name}, line {line:,} is a header with the columns of line {dialect.header_line:,} in "
        f"another order: {listing(names, len(names))}. Put them in one order, or keep the "
        "files apart."
    )


def _may_recur(dialect: Dialect) -> bool:
    """Columns named by numbers may look like data, but would swap their scores unnoticed."""
    return dialect.skips_repeats or any(map(is_value, filter(None, dialect.names)))


def _is_in(cells: pa.Array, names: pa.Array) -> NDArray[np.bool_]:
    return pc.is_in(cells, names).to_numpy(zero_copy_only=False)
