"""Refusing copies of the same rows that no column or file name tells apart."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from ...core.arrays import Array
from ...core.draws import mix
from ...errors import AmbiguousInput, counted, last_resort, quoted, remedy
from ...names import lookup
from .. import repeated_rows
from ..chunks import CHUNK_ROWS, on_own_device
from ..dataset import RunInput
from ..join.faults import are_padding
from ..repeated_rows import agreeing_repeats, count_values, first_scores, rows_to_compare
from ..stored_rows import StoredRows
from ..table import Table
from .copies import are_irregular, counts_rows, names_rows, repeated_places
from .copy_refusals import some_scores
from .roles import Roles
from .samples import UNREADABLE, are_distinct, short_keys

MOST_COMPARED_IDS = 100_000  # In larger tables, a batch of padding is not worth a search.
MOST_ID_COLUMNS = 3
LEAST_APPENDED_ROWS = 100
_ID_COLUMNS = "id", "row_id", "sample_id", "example_id"
_APPENDED = (
    "as when several models or epochs append to one table. To rank those, add a column that names "
    "them, and give it as `model_column`."
)
_GROUPS = "separate rows that belong together"


def require_no_unmarked_copies(given: RunInput) -> None:
    """Refuse a table whose ids come again with the same labels, or whose labels start over."""
    roles, table = given.roles, given.table.holding(given.roles.labels)
    if roles.ids:
        return
    stored, usual, period = StoredRows(table), usual_id(table, roles), 0
    with suppress(*UNREADABLE):  # The run itself will report labels that cannot be read.
        period = _period(stored, roles.label)
    others = [name for name in _unused(table, roles) if names_rows(name)][:MOST_ID_COLUMNS]
    for name in (names := usual or short_keys(table, others)):
        _require_distinct_ids(given, stored, name, bool(usual), bool(period))
    if period and given.options.guesses_group:
        _refuse_restart(given, stored, period, names)


def usual_id(table: Table, roles: Roles) -> list[str]:
    """Return the unused column with a usual name for ids, as a list that is empty without one."""
    unused = _unused(table, roles)
    return short_keys(table, filter(None, (lookup(each, unused) for each in _ID_COLUMNS)))[:1]


def _unused(table: Table, roles: Roles) -> list[str]:
    return [n for n, c in table.columns.items() if n not in roles.names and not c.is_index]


def _period(stored: StoredRows, label: str) -> int:
    """Return the number of rows after which the labels start over, or 0 if they do not.

    If equal copies lie end to end and a prime p divides their number, one starts 1/p of the way in.
    """

    @cache
    def labels_in(rows: range) -> Array:
        return stored.read([label], rows)[label]

    for length in (stored.count // parts for parts in _prime_factors(stored.count)):
        if length < LEAST_APPENDED_ROWS or _differ_on_a_gpu(stored, label, length):
            continue
        # Most labels differ at once. Rare positives need a longer stretch to show that they do not.
        for size in (min(length, most) for most in (repeated_rows.PROBED_ROWS, CHUNK_ROWS)):
            ours, theirs = (labels_in(range(start, start + size)) for start in (0, length))
            if (ours != theirs).any():
                break
            if are_irregular(ours, is_certain=True):
                return 0 if _classes_take_turns(ours) else length
    return 0


def _prime_factors(number: int) -> Iterator[int]:
    small = np.arange(2, math.isqrt(number) + 1)
    for factor in small[number % small == 0].tolist():
        if number % factor == 0:
            yield factor
        while number % factor == 0:
            number //= factor
    if number > 1:
        yield number


def _differ_on_a_gpu(stored: StoredRows, label: str, length: int) -> bool:
    """Return whether labels on a GPU differ `length` rows on, without moving them to the host."""
    if label not in stored.table.shards[0].on_a_gpu:
        return False
    size = min(length, CHUNK_ROWS)
    stretches = range(size), range(length, length + size)
    ours, theirs = (next(stored.chunks([label], rows, lambda c: c))[label] for rows in stretches)
    with on_own_device(ours):  # CuPy's `any` would spend seconds compiling CUB.
        return bool((ours[: len(theirs)] != theirs[: len(ours)]).sum())


def _classes_take_turns(labels: Array) -> bool:
    """Return whether the classes come round in a fixed order, as in stratified batches or folds."""
    turns = labels[np.flatnonzero(np.diff(labels))]
    classes = count_values(turns)
    # Two classes take turns in any order of the rows.
    return classes > 2 and bool((turns[classes:] == turns[:-classes]).all())


def _refuse_restart(given: RunInput, stored: StoredRows, period: int, ids: Sequence[str]) -> None:
    """Refuse labels that start over with other scores, unless a column tells the rows apart."""
    roles, size, are_copies = given.roles, min(period, repeated_rows.PROBED_ROWS), False
    stretches = range(size), range(period, period + size)
    tested, columns = given.needs.where.columns if given.needs.where else (), stored.table.columns
    with suppress(*UNREADABLE):
        # One model's rows of a long table are filtered already, and may lack the filter's columns.
        used = [*roles.by, *roles.group, *filter(None, (lookup(n, columns) for n in tested))]
        names = list(dict.fromkeys([*used, *ids]))
        ours, theirs = (stored.read(names, rows) if names else {} for rows in stretches)
        # Rows may have been numbered after they were appended.
        telling = (name for name in names if name in used or not counts_rows(ours[name]))
        if all(np.array_equal(ours[n], theirs[n]) for n in telling):
            names = some_scores(given, stored.table, ())
            ours, theirs = (stored.read(names, r, first_scores) if names else {} for r in stretches)
            are_copies = not all(np.array_equal(ours[n], theirs[n], equal_nan=True) for n in names)
    if are_copies:
        when = f"they are {_GROUPS}" if roles.group else "every row is a case of its own"
        raise AmbiguousInput(
            f"The labels of {stored.table.name} start over after {period:,} rows, in the same "
            f"order but with other scores, {_APPENDED}",
            last_resort(when, group=list(roles.group)),
        )


def _require_distinct_ids(
    given: RunInput, stored: StoredRows, name: str, is_usual: bool, starts_over: bool
) -> None:
    """Refuse an unused column whose values come again, always with the same label.

    Unless it has one of the usual names, it may well name groups, such as a video's frames. Its
    values must then come in rounds, as they do if the table was appended to.
    """
    label, table, repeats, rows, are_appended = given.roles.label, stored.table, 0, 0, False
    with suppress(*UNREADABLE):
        if starts_over or _may_repeat(stored, name, label, is_usual):
            ids, labels = _sampled_ids(given, stored, name)
            (earlier, later), rows = repeated_places(ids), ids.size
            are_alike = earlier.size and (labels[earlier] == labels[later]).all()
            are_appended = bool(are_alike) and _are_appended(ids, labels)
            if are_appended or (are_alike and is_usual):
                has_nulls = any(chunk.null_count for (chunk,) in table.scan_arrow([name]))
                repeats = earlier.size * (not has_nulls)
    fact = f"Column {quoted(name)} of {table.name} has"
    if is_usual and repeats and are_padding(repeats, rows) and rows == table.rows:
        raise AmbiguousInput(
            f"{fact} {counted(repeats, 'duplicate id')} with the same label, as when a distributed "
            "sampler pads its last batch.",
            remedy("to count each id once", id=name, duplicates="first"),
            remedy(f"if they are {_GROUPS}", group=name),
        )
    is_grouped = given.roles.group and not given.options.guesses_group
    if not are_padding(repeats, rows) and (not is_grouped or (is_usual and are_appended)):
        raise AmbiguousInput(
            f"{fact} most ids several times with the same label, {_APPENDED}",
            last_resort(f"they are {_GROUPS}", group=name),
        )


def _are_appended(ids: Array, labels: Array) -> bool:
    """Return whether half of many ids come before any comes again. Ids of classes do not count."""
    count, least = count_values(ids), max(LEAST_APPENDED_ROWS, 2 * count_values(labels))
    return count >= least and are_distinct(ids[: count // 2])


def _may_repeat(stored: StoredRows, name: str, label: str, is_usual: bool) -> bool:
    """Return whether some ids may come again, judging a large table by its two ends."""
    count, size = stored.count, rows_to_compare(stored)
    is_short = count <= max(2 * size, MOST_COMPARED_IDS * is_usual)
    head = stored.read([label, name], range(count if is_short else size))
    if is_short:
        return not are_distinct(head[name])
    if not (is_usual or _are_appended(head[name], head[label])):
        return False
    tail = stored.read([label, name], range(count - size, count))
    ids, labels = (np.concatenate([head[key], tail[key]]) for key in (name, label))
    # Numbers that ascend at both ends have been used up if they span fewer values than rows.
    ascend = all((np.diff(own[name]) > 0).all() for own in (head, tail))
    is_used_up = ascend and int(ids.max()) - int(ids.min()) + 1 < count
    return is_used_up or agreeing_repeats(ids, labels) is not None


def _sampled_ids(given: RunInput, stored: StoredRows, name: str) -> tuple[Array, Array]:
    """Sample the ids, and return the hashed id and the label of every row that has one of them.

    Each slice and each group has ids of its own.
    """
    roles, label = given.roles, given.roles.label
    slices = [n for n in dict.fromkeys([*roles.by, *roles.group]) if n not in roles.bins]
    step, pairs = np.uint64(-(-stored.table.rows // MOST_COMPARED_IDS)), []
    for rows in stored.scan([name, label, *slices]):
        ids = mix(rows[name].view(np.uint64))
        for each in slices:
            ids = mix(ids + rows[each].view(np.uint64))
        pairs.append(np.column_stack([ids.view(np.int64), rows[label]])[ids % step == 0])
    ids, labels = np.concatenate(pairs).T
    return ids, labels
