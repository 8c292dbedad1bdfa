"""Applying a `Filter` to a table. As in SQL, a comparison with null is not true."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import is_null, numpy_dtype, to_numpy
from ..errors import InputError, quoted
from ..rules import parse_number
from .filters import Filter, Logic, Node, Test
from .labels import as_boolean
from .table import Piece, Shard, Table, conformed, pieces_of
from .workspace import Spool, Workspace

_FUNCTIONS = {"==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal", ">": "greater"}
_FUNCTIONS |= {">=": "greater_equal", "and": "and_kleene", "or": "or_kleene"}


def filtered(table: Table, where: Filter, workspace: Workspace) -> Table:
    """Row groups that their statistics rule out are never read."""
    bound = where.rewritten(lambda test: _bound_to(table, test))
    pieces = [
        narrowed
        for piece in table.pieces
        for narrowed in pieces_of(
            piece.shard,
            [
                g
                for g in piece.groups
                if bound.may_match(functools.partial(_bounds, piece.shard, g))
            ],
        )
    ]
    table = replace(table, pieces=pieces)
    return table.select(passing_rows(table, where, workspace)) if pieces else table


def passing_rows(table: Table, where: Filter, workspace: Workspace) -> Spool:
    where = where.rewritten(lambda test: _bound_to(table, test))
    names = where.columns
    types = [_comparable_type(table.common_type(name)) for name in names]
    keep = Spool(workspace, table.rows, bool)

    def test_rows(placed: tuple[int, Piece]) -> None:
        start, piece = placed
        for chunks in piece.read(names):
            arrays = dict(zip(names, map(conformed, chunks, types), strict=True))
            try:
                passed = _evaluate(where.root, arrays)
            except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
                raise InputError(f"Cannot apply `where` to {piece.shard.name}: {error}") from None
            keep.write(start, to_numpy(passed) & ~is_null(passed))
            start += len(passed)

    workspace.map(test_rows, table.placed_pieces())
    return keep


def _comparable_type(type: pa.DataType) -> pa.DataType:
    return pa.float32() if pa.types.is_float16(type) else type


def _bounds(shard: Shard, group: int, name: str) -> tuple[Any, Any] | None:
    if name in shard.constants:
        value = shard.constants[name].as_py()
        return None if value is None else (value, value)
    return shard.bounds(group, shard.columns[name]) if name in shard.columns else None


def _bound_to(table: Table, test: Test) -> Node:
    """The test with its column's real name, and its values in that column's terms."""
    name = table.find(test.column)
    type = table.common_type(name)
    keys = [shard.constants.get(name) for shard in table.shards]
    textual = all(isinstance(value, str) for value in test.values)
    if type == pa.string() and not textual and all(key is not None for key in keys):
        return _among_keys(
            replace(test, column=name), {key.as_py() for key in keys if key is not None}
        )
    values = []
    for value in test.values:
        try:
            values.append(_converted(value, type))
        except (pa.ArrowException, ValueError, TypeError, ArithmeticError):
            raise InputError(
                f"`where` compares column {quoted(name)} of {table.name}, which holds {type}, "
                f"with {quoted(value)}. Use a value of that type; text and dates go in quotes."
            ) from None
    bound = Test(name, test.operator, tuple(values))
    return _within_integers(bound, type) if values and pa.types.is_integer(type) else bound


def _among_keys(test: Test, keys: set[str | None]) -> Test:
    """Hive keys such as month=01 or is_test=true are text, but are compared as what they spell."""
    flags = all(isinstance(value, bool) for value in test.values)
    meanings = {key: (as_boolean if flags else parse_number)(key) for key in keys if key}
    passing = (
        key
        for key, meaning in meanings.items()
        if meaning is not None and Filter(test).may_match(lambda _, m=meaning: (m, m))  # type: ignore[misc]
    )
    return Test(test.column, "in", tuple(passing))


def _within_integers(test: Test, type: pa.DataType) -> Node:
    """The same test with values that the column can hold, so that nothing is rounded or widened."""
    limits = np.iinfo(numpy_dtype(type))
    if test.operator in ("in", "==", "!="):
        held = tuple(v for v in test.values if isinstance(v, int) and limits.min <= v <= limits.max)
        member = Test(test.column, "in", held)
        return Logic("not", (member,)) if test.operator == "!=" else member
    value = min(max(test.values[0], limits.min - 1), limits.max + 1)
    last_below = math.floor(value) if test.operator in ("<=", ">") else math.ceil(value) - 1
    below = Test(test.column, "in")
    if last_below >= limits.min:
        below = Test(test.column, "<=", (min(last_below, limits.max),))
    return below if "<" in test.operator else Logic("not", (below,))


def _converted(value: Any, type: pa.DataType) -> Any:
    if pa.types.is_boolean(type):
        if (flag := as_boolean(value)) is None:
            raise ValueError(value)
        return flag
    if pa.types.is_floating(type):  # Rounded as thresholds are, so that a stored 0.7 equals 0.7.
        with np.errstate(over="ignore"):
            return float(numpy_dtype(type).type(value))
    if pa.types.is_integer(type):
        whole = not isinstance(value, float) or value.is_integer()
        return int(value) if whole else value
    if pa.types.is_decimal(type):
        return Decimal(str(value))
    if not isinstance(value, str):
        raise TypeError(value)
    if pa.types.is_timestamp(type) and type.tz and not datetime.fromisoformat(value).tzinfo:
        return pc.assume_timezone(pa.scalar(value).cast(pa.timestamp(type.unit)), type.tz).as_py()
    return pa.scalar(value).cast(type).as_py()


def _evaluate(node: Node, arrays: Mapping[str, pa.Array]) -> pa.Array:
    if isinstance(node, Logic):
        operands = (_evaluate(operand, arrays) for operand in node.operands)
        if node.operator == "not":
            return pc.invert(next(operands))
        return functools.reduce(getattr(pc, _FUNCTIONS[node.operator]), operands)
    array = arrays[node.column]
    if node.operator == "is null":
        return pc.is_null(array, nan_is_null=True)
    if node.operator == "in":
        values = list(node.values)
        if pa.types.is_floating(array.type) and 0 in values:  # A set tells the two zeros apart.
            values += [0.0, -0.0]
        found = pc.is_in(array, pa.array(values, _literal_type(array.type, not values)))
        return pc.if_else(pc.is_valid(array), found, None)
    literal = pa.scalar(node.values[0], _literal_type(array.type, False))
    return getattr(pc, _FUNCTIONS[node.operator])(array, literal)


def _literal_type(type: pa.DataType, required: bool) -> pa.DataType | None:
    """None lets pyarrow widen both sides, so that a decimal compares with a longer one."""
    return None if pa.types.is_decimal(type) and not required else type
