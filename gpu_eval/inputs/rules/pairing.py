"""Checking that the rows of two tables belong together, by whatever else both tables hold."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrow import is_null, is_plain_number, to_numpy
from ...core.arrays import Array
from ...errors import AmbiguousInput, InputError, quoted, remedy
from ...rules import parse_number
from ..chunks import as_arrow
from ..labels import as_boolean
from ..scores import is_list
from ..table import Table, conformed
from .samples import may_be_a_key


def require_equal_indexes(indexes: Mapping[str, Any]) -> None:
    """Refuse pandas indexes that differ, since pandas pairs rows by index and we by position.

    An index that only counts from 0, as that of fresh predictions does, says nothing about the
    rows, unless the other holds the same numbers in another order.
    """
    known = list(indexes.items())
    for name, index in known[1:]:
        first_name, first = known[0]
        if index is first or index.equals(first):
            continue
        counts = (
            hasattr(each, "step") and (each.start, each.step) == (0, 1) for each in (index, first)
        )
        if not any(counts) or (index.isin(first).all() and first.isin(index).all()):
            raise AmbiguousInput(
                f"The pandas indexes of {quoted(first_name)} and {quoted(name)} differ, so their "
                "rows may not belong together. To pair them by index, put both in one DataFrame. "
                "To pair them by position, pass arrays, as `to_numpy()` gives."
            )


def flat_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Return the other columns that hold text or integers, and can be read in every shard."""
    return [
        name
        for name in table.columns
        if name not in taken and may_be_a_key(table.columns[name].type)
        if all(name in shard.columns and not own.problem for shard, own in table.variants(name))
    ]


def can_be_read(table: Table, name: str) -> bool:
    """Return whether an unused column can be read, which only its last row may show."""
    if not any(shard.is_text or shard.is_in_memory for shard in table.shards):
        return True
    with suppress(InputError, pa.ArrowException):
        return sum(len(chunk) for (chunk,) in table.scan([name])) == table.rows
    return False


def id_like_columns(table: Table, taken: Collection[str]) -> list[str]:
    """Return those of `flat_columns` whose first values are all distinct."""
    samples = ((name, table.sample([name])) for name in flat_columns(table, taken))
    return [name for name, own in samples if own and len(own[0].unique()) == len(own[0]) > 1]


def sum_of_hashes(table: Table, name: str) -> int:
    """Return a number that is equal for two columns with the same values in any order."""
    from ..join.values import comparable, hashes

    if pa.types.is_nested(table.columns[name].type):
        raise InputError(f"Column {quoted(name)} of {table.name} holds lists.")
    chunks = (chunk.drop_null() for (chunk,) in table.scan_arrow([name]))
    return sum(int(hashes(comparable(c), False).sum()) for c in chunks if len(c)) % 2**64


def side_by_side(ours: Iterator[Any], theirs: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    """Cut two streams of equally many rows into pairs of chunks of equal length."""
    right: Any = ()
    for left in ours:
        while len(left):
            right = right if len(right) else next(theirs)
            size = min(len(left), len(right))
            yield left[:size], right[:size]
            left, right = left[size:], right[size:]


def are_equal(left: pa.Array, right: pa.Array) -> bool:
    """Return whether two arrays are equal, allowing for different types and rounded floats."""
    if left.equals(right):
        return True
    if is_list(left.type) and is_list(right.type):  # Arrow takes NaN as unequal to itself.
        are_alike = left.value_lengths().equals(right.value_lengths())
        return are_alike and are_equal(left.flatten(), right.flatten())
    if is_plain_number(left.type) and is_plain_number(right.type):
        a, b = (np.where(is_null(each), np.nan, to_numpy(each)) for each in (left, right))
        if pa.types.is_floating(left.type) or pa.types.is_floating(right.type):
            whole = (a == a.round()) & (b == b.round())  # Those may be ids, which must be equal.
            close = np.isclose(a, b, rtol=1e-5, atol=1e-6, equal_nan=True)
            return bool(np.where(whole, a == b, close).all())
    for one, other in ((left, right), (right, left)):
        with suppress(InputError):
            if conformed(one, other.type).equals(other):
                return True
    return False


def columns_agree(ours: Table, our_name: str, theirs: Table, their_name: str) -> bool | None:
    """Say whether two columns are equal row for row, or give None if either cannot be read."""
    chunks = (
        (as_arrow(chunk) for (chunk,) in table.scan([name]))
        for table, name in ((ours, our_name), (theirs, their_name))
    )
    try:
        return all(are_equal(*pair) for pair in side_by_side(*chunks))
    except (InputError, pa.ArrowException):
        return None


def is_constant(table: Table, name: str) -> bool:
    values: set[Any] = set()
    for (chunk,) in table.scan([name]):
        values.update(as_arrow(chunk).unique()[:2].to_pylist())
        if len(values) > 1:
            return False
    return True


def row_order_error(ours: Table, theirs: Table, column: str, ids: Sequence[str]) -> AmbiguousInput:
    """Return the error for tables whose rows cannot be paired by position, as `column` differs."""
    advice = "" if ids else " Put both in one order, or add a column of ids and give it as `id`."
    return AmbiguousInput(
        f"Column {quoted(column)} of {theirs.name} differs from that of {ours.name}, so their "
        f"rows cannot be paired by position.{advice}",
        *(remedy("to match the rows by that column", id=name) for name in ids[:3]),
    )


class LabelCopies:
    """Compares a model's copy of the labels with the labels, however each file spells them."""

    def __init__(self, labels: Table, name: str) -> None:
        self._labels, self._name = labels, name

    def _code(self, value: object) -> float:
        """Return a number for a label value that is the same however a file spells it."""
        if value is None:
            return np.nan
        number = parse_number(value) if isinstance(value, str) else None
        number = as_boolean(value) if number is None else number
        # Python's own hash keeps words apart from small numbers, in every thread alike.
        return float(hash(value) % 2**52 + 2**52 if number is None else number)

    def _codes(self, table: Table, name: str) -> Iterator[Array]:
        for (chunk,) in table.scan([name]):
            if is_plain_number((array := as_arrow(chunk)).type):
                values = to_numpy(array)
                yield np.where(is_null(array), np.nan, values) if array.null_count else values
            else:
                encoded = array.dictionary_encode(null_encoding="encode")
                codes = np.array([*map(self._code, encoded.dictionary.to_pylist())])
                yield codes.take(to_numpy(encoded.indices))

    def compare(
        self, table: Table, name: str, reorder: Callable[[Iterator[Array]], Iterator[Array]]
    ) -> tuple[int, bool] | None:
        """Count the rows that differ, and say whether each label is as frequent in both.

        A column that holds other values than the labels do is no copy of them, and gives None.
        """
        ours, theirs = self._codes(self._labels, self._name), reorder(self._codes(table, name))
        surplus: dict[float, int] = {}
        differing = 0
        for left, right in side_by_side(ours, theirs):
            if (rows := np.flatnonzero((left != right) & (left == left) & (right == right))).size:
                differing += rows.size
                for sign, side in ((1, left), (-1, right)):
                    for value, count in zip(
                        *np.unique(side[rows], return_counts=True), strict=True
                    ):
                        surplus[float(value)] = surplus.get(float(value), 0) + sign * int(count)
        if differing:
            chunks = self._codes(self._labels, self._name)
            if not surplus.keys() <= {v for chunk in chunks for v in np.unique(chunk).tolist()}:
                return None
        return differing, not any(surplus.values())
