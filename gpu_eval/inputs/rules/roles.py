"""The one place that decides which columns hold the labels, weights, slices, groups and ids."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from ...errors import AmbiguousInput, InputError, listing, quoted, remedy, suggestion
from ...names import lookup
from ...options import Options
from ..scores import is_list, width
from ..table import FILE_COLUMN, ONLY_ARRAY, Table
from ..times import CALENDAR_UNITS
from .samples import two_valued
from .usual_names import is_usual_label

if TYPE_CHECKING:
    from ..quantiles import QuantileBins

MOST_BINS = 1000


@dataclass(frozen=True)
class Roles:
    """The columns of the labels' table that the options refer to, as that table spells them."""

    label: str  # With several labels, this is the first.
    weight: str | None
    model: Sequence[str]  # These columns of a long table say which model a row belongs to.
    by: Sequence[str]
    ids: Sequence[str]
    group: Sequence[str]
    value: str | None = None
    labels: Sequence[str] = ()
    # These are the patterns of each label's scores, if they were given.
    patterns: Mapping[str, str] = field(default_factory=dict)
    has_several_labels: bool = False
    # Each binned column of `by` has its number of quantile bins here, or its calendar unit.
    bins: Mapping[str, int | str] = field(default_factory=dict)
    # These are the quantile bins themselves, once `slicing.with_quantiles` has found them.
    quantiles: Mapping[str, "QuantileBins"] = field(default_factory=dict)

    @classmethod
    def find(cls, table: Table, options: Options) -> "Roles":
        named = *options.by, *options.group, *options.model_columns, options.label
        if FILE_COLUMN in named and not lookup(FILE_COLUMN, table.columns):
            raise InputError(f"{FILE_COLUMN} names each row's file, but {table.name} is in memory.")
        by = _find_slices(table, options.by)
        roles = cls(
            "",
            table.find(options.weight) if options.weight else None,
            [*map(table.find, options.model_columns)],
            list(by),
            [*map(table.find, options.id)],
            [*map(table.find, options.group)],
            table.find(options.value) if options.value else None,
            bins={name: how for name, how in by.items() if how},
        )
        labels = _find_labels(table, options, roles.others)
        return replace(
            roles,
            label=next(iter(labels)),
            labels=list(labels),
            patterns=labels if any(labels.values()) else {},
            has_several_labels=_are_several(table, labels),
        )

    @property
    def others(self) -> list[str]:
        """The columns that have a role other than label."""
        names = self.weight, self.value, *self.model, *self.by, *self.ids, *self.group
        return list(dict.fromkeys(filter(None, names)))

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.labels, *self.others]))


def _find_slices(table: Table, items: Sequence[str]) -> dict[str, int | str | None]:
    """Return the columns that `by` names, each with its number of bins, its unit or None."""
    found: dict[str, int | str | None] = {}
    for name, how in (_slice_column(table, item) for item in items):
        if name in found:
            raise InputError(f"`by` names the column {quoted(name)} twice. Give it once.")
        found[name] = how
    return found


def _slice_column(table: Table, item: str) -> tuple[str, int | str | None]:
    """Read one item of `by`. A column of that very name comes before a column and its bins."""
    stem, _, how = item.rpartition(":")
    if not stem or lookup(item, table.columns) is not None:
        return table.find(item), None
    if (how := how.strip().lower()) in CALENDAR_UNITS:
        return table.find(stem), how
    if re.fullmatch("[0-9]{1,9}", how) and 2 <= int(how) <= MOST_BINS:
        return table.find(stem), int(how)
    if lookup(stem, table.columns) is None:
        return table.find(item), None
    raise InputError(
        f"Cannot slice by {quoted(item)}. After the colon, give a number of quantile bins from 2 "
        f"to {MOST_BINS:,}, or one of the calendar units {', '.join(CALENDAR_UNITS)}."
    )


def usual_labels(table: Table) -> list[str]:
    usual = [name for name in table.columns if is_usual_label(name)]
    keys = {key for shard in table.shards for key in shard.constants}
    return [name for name in usual if name not in keys] or usual  # A folder may be class=cat.


def _label_columns(table: Table, wanted: str, others: Collection[str]) -> dict[str, str]:
    """Return the columns that one item of `label` names, each with its scores' pattern or ""."""
    if (exact := lookup(wanted, table.columns)) is not None:
        return {exact: ""}
    for at in (found.start() for found in re.finditer("=", wanted)):
        if (name := lookup(wanted[:at], table.columns)) is not None and wanted[at + 1 :]:
            return {name: wanted[at + 1 :]}
    free = (n for n, column in table.columns.items() if n not in others and not column.is_index)
    if found := [name for name in free if fnmatchcase(name, wanted)]:
        return dict.fromkeys(found, "")
    advice = suggestion(wanted.partition("=")[0] or wanted, list(table.columns))
    raise InputError(f"{table.name} has no column {quoted(wanted)}. {advice}")


def _find_labels(table: Table, options: Options, others: Collection[str]) -> dict[str, str]:
    """Return the label columns, each with its scores' pattern or "".

    A 2-D array counts as one column, unless one of its own columns is named.
    """
    whole = table.with_matrices()
    if options.label is not None:
        wanted = [options.label] if isinstance(options.label, str) else options.label
        tables = (table if lookup(item, table.columns) else whole for item in wanted)
        found = map(_label_columns, tables, wanted, [others] * len(wanted))
        labels = {name: pattern for each in found for name, pattern in each.items()}
        if any(labels.values()) and not all(labels.values()):
            raise InputError(
                "Only some values of `label` name their scores, as LABEL=PATTERN does. Give a "
                "pattern for every label, or for none."
            )
        return labels
    only = [ONLY_ARRAY] if list(whole.columns) == [ONLY_ARRAY] else []
    usual = usual_labels(table) or usual_labels(whole) or only
    if len(usual := usual or [name for name in whole.columns if name == "label_ids"]) == 1:
        return {usual[0]: ""}
    names = [name for name, column in table.columns.items() if not column.is_index]
    fact = f"Cannot tell which column of {table.name} holds the labels."
    binary = list(two_valued(table, (name for name in names if name not in others)))
    remedies = [remedy("", label=name) for name in usual] + [
        remedy("if this column of two values is the label", label=name)
        for name in binary
        if name not in usual
    ]
    if usual:
        raise AmbiguousInput(fact, *remedies)
    if len(binary) > 1:
        remedies.append(remedy("if all of them are labels (multi-label)", label=binary))
    listed = f"Its columns are {listing(names, len(names), 8)}" if names else "It has no columns"
    raise AmbiguousInput(f"{fact} Name it with `label`. {listed}.", *remedies)


def _are_several(table: Table, labels: Mapping[str, str]) -> bool:
    """Return whether there are several labels, either as columns or as one matrix."""
    name, *more = labels
    whole = table.with_matrices()
    is_matrix = (
        name in whole.columns and is_list(whole.columns[name].type) and width(whole, name) > 1
    )
    if is_matrix and table.shards and name in table.shards[0].unsure_of_rows:
        raise InputError(
            f"{quoted(name)} has two dimensions, and its rows may not be on the first. If it is a "
            "list of batches, join them first, as with numpy.concatenate or torch.cat. For several "
            "labels, make it one array of (rows, labels)."
        )
    return bool(more or is_matrix)
