"""Applying a `Filter` to a table. As in SQL, a comparison with null is not true."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import is_null, numpy_dtype, to_numpy
from ..errors import InputError, quoted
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


def _bound_to(table: Table, test: Test) -> Test:
    """The test with its column's real name, and its values in that column's terms."""
    name = table.find(test.column)
    type = table.common_type(name)
    values = []
    for value in test.values:
        try:
            values.append(_converted(value, type))
        except (pa.ArrowException, ValueError, TypeError, ArithmeticError):
            raise InputError(
                f"`where` compares column {quoted(name)} of {table.name}, which holds {type}, "
                f"with {quoted(value)}. Use a value of that type; text and dates go in quotes."
            ) from None
    return Test(name, test.operator, tuple(values))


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
    if pa.types.is_timestamp(type) and type.tz and not value.endswith("Z") and "+" not in value:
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
        whole = pa.types.is_integer(array.type)
        values = [value for value in node.values if not (whole and isinstance(value, float))]
        found = pc.is_in(array, pa.array(values, _literal_type(array.type, not values)))
        return pc.if_else(pc.is_valid(array), found, None)
    literal = pa.scalar(node.values[0], _literal_type(array.type, False))
    return getattr(pc, _FUNCTIONS[node.operator])(array, literal)


def _literal_type(type: pa.DataType, required: bool) -> pa.DataType | None:
    """None lets pyarrow widen both sides, so that `small_int < 1000` works."""
    widens = pa.types.is_decimal(type) or (pa.types.is_integer(type) and type != pa.uint64())
    return None if widens and not required else type
