"""Deciding which column is the label and which are models."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import pyarrow as pa

from ..errors import InputError, listing, quoted, suggestion
from ..names import lookup
from .chunks import as_arrow, plain_type
from .scores import is_list, list_lengths, stored_dtype
from .table import Table, is_spark_vector
from .workspace import Workspace

USUAL_LABELS = ("label", "labels", "y", "y_true", "target", "truth", "ground_truth", "class")
# Ids and times become floats when pandas meets a null, or when a clock is read as seconds.
_BOOKKEEPING = re.compile(
    r"(?i:(.*[_. ])?(id|idx|index|uuid|timestamp|ts|datetime)|(event_|unix_)?time|date"
    r"|(created|updated)_at|__index_level_\d+__|unnamed: \d+)|.*[a-z](Id|ID)"
)


def find_label(table: Table, label: str | None) -> str:
    if label is not None:
        return table.find(label)
    usual = [name for name in table.columns if name.strip().casefold() in USUAL_LABELS]
    keys = {key for shard in table.shards for key in shard.constants}
    usual = [name for name in usual if name not in keys] or usual  # A folder may be class=cat.
    if len(usual) != 1:
        names = usual or table.columns
        raise InputError(
            f"Cannot tell which column of {table.name} holds the labels. "
            f"Name it with `label`: {listing(names, len(names), 8) or 'it has no columns'}."
        )
    return usual[0]


def find_scores(
    table: Table, wanted: Sequence[str], taken: Collection[str], workspace: Workspace
) -> list[str]:
    """The columns that `wanted` names, or by default all that look like scores."""
    free = [name for name in table.columns if name not in taken]
    if wanted:
        return list(
            dict.fromkeys(n for item in wanted for n in _matching(table, item, free, workspace))
        )
    found = [name for name in free if _looks_like_scores(table, name)]
    if not found:
        others = f" Its other columns are {listing(free, len(free), 8)}." if free else ""
        raise InputError(
            f"{table.name} has no column of non-integer numbers to take as scores.{others} "
            "Name the scores with `scores`."
        )
    _tell_skipped(free, found, workspace)
    return found


def _tell_skipped(candidates: Sequence[str], chosen: Sequence[str], workspace: Workspace) -> None:
    taken = set(chosen)
    if skipped := [name for name in candidates if name not in taken]:
        workspace.tell(
            f"Not taken as scores: {listing(skipped, len(skipped), 12)}. "
            "To evaluate any of them, name it with `scores`."
        )


def _matching(table: Table, pattern: str, free: Sequence[str], workspace: Workspace) -> list[str]:
    if (exact := lookup(pattern, table.columns)) is not None:
        return [exact]
    for glob, fold in ((pattern, str), (f"{pattern}.*", str), (pattern.casefold(), str.casefold)):
        if found := [name for name in free if fnmatchcase(fold(name), glob)]:
            # A pattern may sweep up ids and text by accident; a name cannot.
            chosen = [name for name in found if _could_be_scores(table, name)] or found
            _tell_skipped(found, chosen, workspace)
            return chosen
    advice = suggestion(pattern, list(table.columns))
    raise InputError(f"{table.name} has no column {quoted(pattern)}. {advice}")


def _could_be_scores(table: Table, name: str) -> bool:
    column = table.columns[name]
    if column.is_index or _BOOKKEEPING.fullmatch(name):
        return False
    return bool(column.problem or stored_dtype(column))


def _looks_like_scores(table: Table, name: str) -> bool:
    if not _could_be_scores(table, name):
        return False
    for _, column in table.variants(name):
        type = plain_type(column.type.value_type) if is_list(column.type) else column.type
        fractional = pa.types.is_floating(type) or (pa.types.is_decimal(type) and type.scale > 0)
        if is_spark_vector(type) or (fractional and is_list(column.type)):
            return _is_short(table, name)
        mistyped = column.problem and pa.types.is_string(type)  # CSV numbers with a typo.
        if fractional or column.is_bfloat16 or mistyped:
            return True
    return False


def _is_short(table: Table, name: str) -> bool:
    """Tells probabilities from embeddings and feature vectors, by the first row."""
    first = as_arrow(next(table.scan([name]))[0]).drop_null()[:1]
    if len(first) and is_spark_vector(first.type):
        vector = first[0].as_py()
        return (vector["size"] or len(vector["values"])) <= 2
    return not len(first) or int(list_lengths(first)[0]) <= 2
