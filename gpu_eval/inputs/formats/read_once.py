"""Choosing the columns to keep of input that is read only once: a stream, or a lazy frame."""

import sys
from contextlib import suppress
from typing import Any

import pyarrow as pa

from ...errors import InputError
from ..chunks import as_arrow
from ..columns import (
    LONGEST_KEY,
    MARKED_ROWS,
    Column,
    chunks_of,
    columns_of,
    is_spark_vector,
    may_mark_parts,
)
from ..scores import is_list, number_type
from .needs import TableNeeds


def spared_columns(first: pa.RecordBatch, needs: TableNeeds) -> set[str]:
    """Return the columns of which the run will read at most the first rows, going by those."""
    first, columns = first[:MARKED_ROWS], columns_of(first.schema).values()
    read = {column.path[0] for column in columns if _may_be_read(column, first, needs)}
    return {*first.schema.names} - read if read else set()


def _may_be_read(column: Column, first: pa.RecordBatch, needs: TableNeeds) -> bool:
    if needs.keeps_all or needs.wants(column.name):
        return True
    is_fractional = pa.types.is_floating(number_type(column)) or is_spark_vector(column.type)
    if needs.guesses_scores and (is_fractional or is_list(column.type)):
        return True
    values = as_arrow(chunks_of(first, [column])[0])
    if is_list(column.type) and not is_fractional:  # Unlike tokens, a row's classes never repeat.
        rows = [[*map(str, row)] for row in values[:8].to_pylist() if row]
        return all(len(set(row)) == len(row) for row in rows)
    is_short = values.nbytes <= LONGEST_KEY * len(values)
    return (is_short and not is_fractional) or may_mark_parts(values)


def collected(frame: Any, name: str, needs: TableNeeds) -> tuple[Any, list[str]]:
    """Compute a Polars `LazyFrame`, and name the columns that were left out.

    All that is kept comes from one computation, since the next may order the rows otherwise.
    """
    polars = sys.modules["polars"]
    named, failure = polars.selectors.by_name, polars.exceptions.PolarsError
    try:
        schema = frame.collect_schema()
        types = {key: getattr(own, "inner", own) for key, own in schema.items()}
        floats = [key for key, own in types.items() if own.is_float()]
        needed = [
            key for key in schema if needs.wants(key) or (needs.guesses_scores and key in floats)
        ]
        others = [key for key in schema if key not in needed]
        large = [key for key in others if key in floats or types[key] == polars.String]
        with suppress(failure):  # The run does without an unused column that fails.
            spared: set[str] = set()
            if large and needed and not needs.keeps_all:
                first = frame.select(named(*needed, *large)).head(MARKED_ROWS).collect()
                batches = first.rechunk().to_arrow().to_batches()
                spared = spared_columns(batches[0], needs) if batches else spared
            return frame.drop(named(*spared)).collect(), [key for key in schema if key in spared]
        kept = [key for key in others if _can_be_computed(frame.select(named(key)), failure)]
        return frame.select(named(*needed, *kept)).collect(), [k for k in others if k not in kept]
    except failure as error:
        raise InputError(f"Polars cannot compute {name}: {error}") from None


def _can_be_computed(frame: Any, failure: type[Exception]) -> bool:
    with suppress(failure):
        return frame.collect() is not None
    return False
