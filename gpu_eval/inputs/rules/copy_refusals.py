"""Refusing a table that holds the same rows several times, with the options that settle it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from ...core.arrays import Array
from ...errors import AmbiguousInput, Remedy, quoted, remedy
from ...names import words_of
from ..chunks import Chunk
from ..columns import LONGEST_MARK, MARKED_ROWS, may_mark_parts
from ..dataset import RunInput
from ..files.finding import below_common_folder, pattern_below
from ..repeated_rows import CopySearch
from ..scores import number_type
from ..stored_rows import StoredRows
from ..table import FILE_COLUMN, Shard, Table, conformed
from .copies import (
    MANY_PARTS,
    Copies,
    Cut,
    Likeness,
    column_cut,
    names_rows,
    numbered,
    path_cuts,
)
from .samples import UNREADABLE, codes, first_rows, short_keys
from .score_columns import MOST_LISTED

MOST_OTHER_MARKS = 16


def _with(earlier: Sequence[str], name: str) -> str | list[str]:
    """Return an option's value with one more column."""
    return [*earlier, name] if earlier else name


def several_models(given: RunInput, name: str, sign: str, *more: Remedy) -> AmbiguousInput:
    options = given.options
    ranking = remedy("to rank them", model_column=_with(options.model_columns, name))
    return AmbiguousInput(
        f"Column {quoted(name)} of {given.table.name} {sign}, so the rows may belong to several "
        "models.",
        *[ranking] * (options.models is None),
        remedy("if it only describes the rows", by=_with(options.by, name)),
        *more,
    )


def require_rows_once(given: RunInput) -> None:
    """Refuse copies of the same rows, unless a column that the run uses tells them apart.

    Files that were named one by one are refused too, since a shell's glob names every checkpoint.
    """
    roles, table = given.roles, given.table.holding(given.roles.labels)
    # Files that the options tell apart may well be copies, so only the first such set is searched.
    constants = table.shards[0].constants
    known = {key: value for key, value in constants.items() if key in roles.others}
    pieces = [p for p in table.pieces if all(p.shard.constants.get(k) == known[k] for k in known)]
    table = replace(table, pieces=pieces)
    taken = {*roles.labels, roles.weight, roles.value, *known}
    keys = short_keys(table, (name for name in table.columns if name not in taken))
    marks = [*keys, *_other_marks(given, table, {*keys, *roles.names})]
    marks = [name for name in marks if name not in roles.names]
    globs = _globs_of_files(given, table) if given.source.files and table.shards[1:] else {}
    if not (cuts := [*(column_cut(name, name in constants) for name in marks), *globs]):
        return
    numbers = {c.name: dict(zip(g, numbered(g.values()), strict=True)) for c, g in globs.items()}
    slices = [n for n in (*roles.by, *roles.ids, *roles.group) if n not in (*roles.bins, *known)]
    ids = [name for name in keys if names_rows(name) and not table.columns[name].is_index]
    model, found = [name for name in roles.model if name not in known], None
    with suppress(*UNREADABLE):  # The run itself will report labels that cannot be read.
        likeness = Likeness(roles.label, slices, ids)
        scores = next(iter(some_scores(given, table, marks)), None)
        search = CopySearch(StoredRows(table, numbers), likeness, keys, model, scores)
        found = search.find(cuts)
        if found and found.cut in globs and found.sign == "ids":
            # Two models' shards share some ids too, so a model may be several of those parts.
            wider = search.find(cuts[cuts.index(found.cut) + 1 :])
            is_wider = wider and wider.sign == "ids" and wider.cut.names != "shards"
            found = wider if is_wider else found
    if found and found.cut in globs:
        raise _copies_in_files(given, found, globs[found.cut])
    if found:
        raise _copies_in_a_column(given, found)


def require_model_once(given: RunInput, model: Table) -> None:
    """Refuse copies among one model's rows of a long table, such as those of several seeds."""
    names, table = given.roles.model, given.table
    types = [table.common_type(name) for name in names]
    own = [codes(chunk[:1])[0] for chunk in next(model.scan_arrow(names))]

    def is_own(chunks: list[Chunk], shard: Shard, start: int) -> Array:
        found = np.column_stack(
            [codes(conformed(*pair)) for pair in zip(chunks, types, strict=True)]
        )
        return (found == own).all(axis=1)

    keep = table.row_values(names, is_own, bool, given.workspace)
    require_rows_once(replace(given, table=table.select(keep)))


def _other_marks(given: RunInput, table: Table, taken: set[str]) -> list[str]:
    """Return the columns of floats, flags, times or long text whose first values repeat."""
    names = [n for n, c in table.columns.items() if n not in taken and not c.problem]
    alike = Counter(map(words_of, names))  # Columns that differ only in numbers are scores.
    names = [n for n in names if alike[words_of(n)] == 1]
    flat = (n for n in names if not pa.types.is_nested(table.columns[n].type))
    flat = (n for n in flat if n in given.needs.tested or not given.needs.names(n))
    starts = first_rows(table, islice(flat, MOST_OTHER_MARKS), 8)
    short = (name for name, own in starts.items() if own.nbytes <= LONGEST_MARK * len(own))
    return [n for n, own in first_rows(table, short, MARKED_ROWS).items() if may_mark_parts(own)]


def some_scores(given: RunInput, table: Table, marks: Sequence[str]) -> list[str]:
    """Return a few columns that may hold scores, going only by their names and types."""
    names = (n for n in table.columns if given.needs.names(n) or given.needs.guesses_scores)
    floats = (n for n in names if pa.types.is_floating(number_type(table.columns[n])))
    return [name for name in floats if name not in (*given.roles.names, *marks)][:MOST_LISTED]


def _as_separate_rows(given: RunInput, found: Copies) -> list[Remedy]:
    """Return the remedy that takes an id column's word that the parts' rows differ, if any."""
    when = "if every row is a case of its own"
    return [remedy(when, id=found.row_name)] if found.row_name and not given.roles.ids else []


def _copies_in_a_column(given: RunInput, found: Copies) -> AmbiguousInput:
    signs = {
        "order": "the same labels in the same order",
        "ids": f"the same values of {quoted(found.id)}, each with the same label",
        "counts": "exactly as many rows of each label",
    }
    name, more = found.cut.name, _as_separate_rows(given, found)
    if len(found.sizes) >= MANY_PARTS and not (found.cut.is_likely or given.roles.group):
        more.append(remedy("if its rows belong together, as one query's do", group=name))
    return several_models(
        given, name, f"splits the rows into parts with {signs[found.sign]}", *more
    )


def _globs_of_files(given: RunInput, table: Table) -> dict[Cut, dict[Shard, str]]:
    """Return the ways to group the table's files, each with the glob that a file falls under."""
    files = given.source.files
    below = below_common_folder([file.location for file in files])
    paths = dict(zip(map(str, files), below, strict=True))
    cuts = path_cuts([paths[shard.name] for shard in table.shards])
    return {cut: dict(zip(table.shards, globs, strict=True)) for cut, globs in cuts.items()}


def _copies_in_files(given: RunInput, found: Copies, globs: Mapping[Shard, str]) -> AmbiguousInput:
    folder, parts = pattern_below(given.source.files)[0], list(dict.fromkeys(globs.values()))
    if are_files := len(parts) == len(globs):
        parts = [shard.name.removeprefix(folder) for shard in globs]
    both = " and ".join(folder + parts[value] for value in found.values)
    fact = f"{both} hold the same rows, so they are not parts of one test set."
    if found.sign == "counts":
        fact = f"{both} have as many rows of each label, and may hold the same rows, shuffled."
        fact += " To rank them as models, store an id for each row." * (not are_files)
    return AmbiguousInput(
        fact,
        _as_models(given, found, folder, parts, are_files),
        remedy("for each file, and for all rows pooled", by=_with(given.options.by, FILE_COLUMN)),
        *_as_separate_rows(given, found),
    )


def _as_models(
    given: RunInput, found: Copies, folder: str, parts: Sequence[str], are_files: bool
) -> Remedy:
    """Return the remedy that takes each part as a model, or else just one of the parts."""
    options, is_even = given.options, len(set(found.sizes.values())) == 1
    longest = folder + parts[max(found.sizes, key=found.sizes.__getitem__)]
    ids = {"id": found.id} if found.id and not options.id else {}
    can_pair = found.sign != "counts" and not options.model_columns
    # A glob might match more files than were named.
    fits_a_glob = can_pair and is_even and not given.source.are_files_named
    if options.models is None and are_files and not fits_a_glob:
        shared = {"missing": "shared"} if found.id and not is_even else {}
        column = _with(options.model_columns, FILE_COLUMN)
        return remedy("if each file is a model's", model_column=column, **ids, **shared)
    models = "".join(pattern_below(given.source.files)) if are_files else _globs(folder, parts)
    if options.models is None and can_pair and models:
        when = f"in place of the present data, if each {'file ' * are_files}is a model's"
        return remedy(when, data=longest, models=models, **ids)
    return remedy("in place of the present data, for one of them alone", data=longest)


def _globs(folder: str, parts: Sequence[str]) -> str | list[str] | None:
    """Return a value for `models` that makes a model of each glob, unless it would be too long."""
    tops = {glob.partition("/")[0] for glob in parts if "/" in glob}
    if len(tops) == len(parts) and not any("*" in top for top in tops):
        return folder + "*"
    stems = (re.sub(r"(\.[a-z]\w*)+$", "", glob) for glob in parts)
    names = (re.sub(r"[\W_]*\*[\W_]*|[/=]", "_", stem).strip("_") for stem in stems)
    named = [f"{name}={folder}{glob}" for name, glob in zip(names, parts, strict=True)]
    return named if len(named) <= MOST_LISTED else None
