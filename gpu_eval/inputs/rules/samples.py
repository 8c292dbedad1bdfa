"""Judging unused columns by a few of their rows, without importing pyarrow's compute functions."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa

from ...arrow import is_null, is_plain_number, python_values, to_numpy
from ...core.arrays import Array
from ...errors import InputError
from ..chunks import Chunk, as_arrow
from ..columns import LONGEST_KEY
from ..join.values import comparable, hashes
from ..scores import as_matrix, holds_lists, is_list, list_lengths
from ..table import Table

MOST_JUDGED = 64  # A table's later columns are not looked at.
UNREADABLE = InputError, LookupError, StopIteration, OSError, pa.ArrowException


def first_rows(table: Table, names: Iterable[str], rows: int = 1000) -> dict[str, pa.Array]:
    """Return the first stored rows of those of the columns that can be read."""
    names = list(islice(names, MOST_JUDGED))
    if names and (together := table.sample(names, rows)):  # A text file is then parsed only once.
        return dict(zip(names, together, strict=True))
    return {name: own[0] for name in names if (own := table.sample([name], rows))}


def two_valued(table: Table, names: Iterable[str]) -> Iterator[str]:
    """Yield the columns that take two values in their first rows."""
    flat = (n for n in names if not (holds_lists(table, n) or table.columns[n].is_index))
    for name, sample in first_rows(table, flat).items():
        with suppress(TypeError, ValueError):
            if len({value for value in python_values(sample) if value == value} - {None}) == 2:
                yield name


def may_be_a_key(type: pa.DataType) -> bool:
    is_bytes = pa.types.is_binary(type) or pa.types.is_fixed_size_binary(type)
    return bool(pa.types.is_integer(type) or pa.types.is_string(type) or is_bytes)


def short_keys(table: Table, names: Iterable[str]) -> list[str]:
    """Return those of the columns that hold integers or short text."""
    keys = [name for name in names if may_be_a_key(table.columns[name].type)][:MOST_JUDGED]
    texts = first_rows(table, (n for n in keys if not is_plain_number(table.columns[n].type)), 8)
    prose = {name for name, own in texts.items() if own.nbytes > LONGEST_KEY * len(own)}
    return [name for name in keys if name not in prose and not table.columns[name].problem]


def codes(chunk: Chunk) -> Array:
    """Return a number for each row that is equal for equal values, whatever their width."""
    array = as_arrow(chunk)
    if array.null_count == len(array):
        return np.zeros(len(array), np.int64)
    if is_list(array.type):  # Several labels make one number.
        rows = as_matrix(array, int(list_lengths(array)[0]))[0]
        return (rows > 0) @ np.arange(1, rows.shape[1] + 1)
    if pa.types.is_nested(array.type):
        raise InputError(f"Values of type {array.type} cannot be compared.")
    if pa.types.is_integer(array.type) or pa.types.is_boolean(array.type):
        found = to_numpy(array).astype(np.int64)
    else:
        found = hashes(comparable(array), False).view(np.int64)
    return np.where(is_null(array), 0, found) if array.null_count else found


def are_distinct(values: Array) -> bool:
    return bool(np.diff(np.sort(values)).all())
