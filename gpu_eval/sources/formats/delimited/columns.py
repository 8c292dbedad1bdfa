"""Settle each column's type from all of its cells."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ....errors import InputError, quoted
from ....names import lookup
from .blocks import Block
from .cells import INTEGERS, Kind, classify
from .dialect import Dialect

_INDEX_NAME = "__index_level_0__"
_POINTS = {Kind.POINT, Kind.POINT_OR_THOUSANDS}
_COMMAS = {Kind.COMMA, Kind.COMMA_OR_THOUSANDS}
_FRACTIONAL = {Kind.UNMARKED, *_POINTS, *_COMMAS}
_WORDS = {Kind.TEXT, Kind.BOOLEAN}
_DIGITS = {Kind.IDENTIFIER, *INTEGERS}
_NUMERIC = {Kind.FORMATTED, *_DIGITS, *_FRACTIONAL}


@dataclass
class _Sighting:
    """How often a column holds one kind of cell, and the first of them."""

    row: int
    value: str
    count: int = 0

    def __str__(self) -> str:
        return f"data row {self.row:,} holds {self.value}"


_Census = dict[Kind, _Sighting]


def settle_fields(
    blocks: Iterable[Block], dialect: Dialect, name: str, keys: Collection[str]
) -> dict[int, pa.Field]:
    """Give the field of each column that is kept, by its position in the file."""
    censuses = _take_census(blocks, len(dialect.names))
    marks = {kind for census in censuses for kind in census} & {Kind.POINT, Kind.COMMA}
    key_names = {lookup(key, set(dialect.names)) for key in keys}
    last_named = max(index for index, title in enumerate(dialect.names) if title)
    fields: dict[int, pa.Field] = {}
    for index, (title, census) in enumerate(zip(dialect.names, censuses, strict=True)):
        if not title:
            if census.keys() <= {Kind.MISSING}:
                continue
            if index > last_named and _may_be_overflow(censuses[: index + 1], dialect):
                first = next(seen for kind, seen in census.items() if kind is not Kind.MISSING)
                raise InputError(
                    f"{name}, line {dialect.header_line:,}: column {index + 1:,} has no name, "
                    f"but {first} in it. Name the column or delete it, or quote any value that "
                    f"holds {dialect.delimiter!r}."
                )
            is_index = not fields and _INDEX_NAME not in dialect.names
            title = _INDEX_NAME if is_index else f"Unnamed: {index}"
        problem = None
        if _is_mostly_numbers(census):
            problem = _unreadable_cell(census) or _unclear_mark(census, marks, dialect.delimiter)
        fields[index] = _field(title, census, problem, title in key_names)
    return fields


def _field(title: str, census: _Census, problem: str | None, is_key: bool) -> pa.Field:
    if problem:
        return pa.field(title, pa.string(), metadata=None if is_key else {"problem": problem})
    type = _column_type(census)
    if is_key and (type == pa.float64() or (type == pa.int64() and Kind.SIGNED in census)):
        return pa.field(title, pa.string(), metadata={"spelled": str(type)})
    return pa.field(title, type)


def _may_be_overflow(censuses: list[_Census], dialect: Dialect) -> bool:
    """Whether a delimiter inside a value may have pushed cells into the last of these columns."""
    if len(censuses) > dialect.header_width:
        return True
    *_, neighbour, last = censuses
    is_sparse = Kind.MISSING in last
    if is_sparse and Kind.TEXT in last and Kind.TEXT not in neighbour:
        return False  # Notes in the margin.
    if is_sparse and any(Kind.TEXT in census and _count(census, _NUMERIC) for census in censuses):
        return True
    has_points = any(census.keys() & _POINTS for census in censuses)
    return dialect.delimiter == "," and any(
        whole.keys() & INTEGERS
        and decimals.keys() & _DIGITS
        and (not has_points or (is_sparse and whole.keys() & _POINTS))
        for whole, decimals in pairwise(censuses)
    )


def _take_census(blocks: Iterable[Block], width: int) -> list[_Census]:
    censuses: list[_Census] = [{} for _ in range(width)]
    rows_above = 0
    for block in blocks:
        kinds = classify(block.cells).reshape(width, block.rows)
        for kind in Kind:
            found = kinds == kind.value
            counts = np.count_nonzero(found, axis=1)
            for index in np.flatnonzero(counts).tolist():
                if kind not in censuses[index]:
                    row = int(found[index].argmax())
                    value = block.cells[index * block.rows + row].as_py()
                    censuses[index][kind] = _Sighting(rows_above + row + 1, quoted(value))
                censuses[index][kind].count += int(counts[index])
        rows_above += block.rows
    return censuses


def _column_type(census: _Census) -> pa.DataType:
    kinds = census.keys() - {Kind.MISSING}
    if not kinds:
        return pa.null()
    if kinds - {Kind.NAN} == {Kind.BOOLEAN}:
        return pa.bool_()
    if kinds & {*_WORDS, Kind.FORMATTED} or _holds_identifiers(census):
        return pa.string()
    return pa.int64() if kinds <= INTEGERS else pa.float64()


def _holds_identifiers(census: _Census) -> bool:
    return Kind.IDENTIFIER in census and not census.keys() & _FRACTIONAL


def _count(census: _Census, kinds: set[Kind]) -> int:
    return sum(seen.count for kind, seen in census.items() if kind in kinds)


def _first(census: _Census, kinds: set[Kind]) -> _Sighting | None:
    seen = [census[kind] for kind in kinds if kind in census]
    return min(seen, key=lambda sighting: sighting.row, default=None)


def _is_mostly_numbers(census: _Census) -> bool:
    words = _count(census, _WORDS)
    return _count(census, _NUMERIC) >= max(words, 1) and not _holds_identifiers(census)


def _unreadable_cell(census: _Census) -> str | None:
    if word := _first(census, _WORDS):
        return f"{word}, which is not a number; correct it or leave the cell empty"
    if formatted := census.get(Kind.FORMATTED):
        return f"{formatted}; write plain numbers, without units, % or thousands separators"
    return None


def _unclear_mark(census: _Census, file_marks: set[Kind], delimiter: str) -> str | None:
    """1,234 and 1.234 go by the column's other numbers, or else by the file's."""
    point, comma = _first(census, _POINTS), _first(census, _COMMAS)
    if point and comma:
        return f"{comma} but {point}; use one decimal mark and no thousands separators"
    marks = (census.keys() & {Kind.POINT, Kind.COMMA}) or file_marks
    if not marks and delimiter != ";":
        marks = {Kind.POINT}
    if (point and marks != {Kind.POINT}) or (comma and marks != {Kind.COMMA}):
        return (
            f"{point or comma}, which may mark decimals or thousands; "
            "remove a thousands separator, or add a 0 after decimals"
        )
    return None
