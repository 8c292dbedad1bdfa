"""Refusing to evaluate, as one test set, rows that belong to several splits or several models."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...errors import (
    AmbiguousInput,
    InputError,
    Remedy,
    counted,
    last_resort,
    listing,
    quoted,
    remedy,
)
from ...names import lookup, words_of
from ..dataset import RunInput
from ..files.finding import DATA_SUFFIX, below_common_folder, pattern_below
from ..join.faults import are_padding
from ..repeated_rows import CopySearch
from ..scores import number_type
from ..stored_rows import StoredRows
from ..table import FILE_COLUMN, Shard, Table
from .copies import Copies, Cut, Likeness, column_cut, names_rows, numbered, path_cuts
from .samples import UNREADABLE, are_distinct, codes, short_keys
from .score_columns import MOST_LISTED

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "validation")
_SPLIT_COLUMNS = {"split", "set", "subset", "dataset", "partition", "phase", "stage"}
_FLAG_WORDS = {"is", "in", "mask", "flag", *_SPLIT_COLUMNS}
_MODEL_COLUMNS = {("model",), ("model", "name"), ("model", "id"), ("checkpoint",), ("ckpt",)}
MOST_SHOWN = 4
MOST_PADDED_ROWS = 100_000  # In longer tables, a batch of padding is not worth a search.
_SIGNS = {
    "order": "with the same labels in the same order",
    "ids": "with the same ids",
    "counts": "with exactly as many rows of each label",
}


def require_one_test_set(given: RunInput) -> None:
    """Refuse input whose rows seem to come from several splits, models or copies of a test set."""
    is_wide = given.options.models is None and not given.roles.model
    tested = given.needs.where.columns if given.needs.where else ()
    settled = {*given.roles.names, *(lookup(name, given.table.columns) for name in tested)}
    for name in (name for name in given.table.columns if name not in settled):
        words = words_of(name)
        if words[-1:] and words[-1] in _SPLIT_COLUMNS:
            _require_one_split(given, name)
        if len(rest := [word for word in words if word not in _FLAG_WORDS]) == 1 and (
            rest[0] in _SPLITS
        ):
            _require_one_side(given, name, marks_training=_SPLITS[rest[0]] == "train")
        elif is_wide and words in _MODEL_COLUMNS:
            _require_one_model(given, name)
    keys = {key for shard in given.table.shards for key in shard.constants}
    if len(given.source.files) > 1 and not keys & settled and not _are_named(given):
        _require_files_of_one_split(given)
    if given.options.models is None:
        _require_rows_once(given, settled)
    if is_wide and not given.options.id:
        _require_no_padding(given)


def _are_named(given: RunInput) -> bool:
    """Return whether the user named every file, which shows that they are meant to be pooled."""
    named = {root.path for root in given.source.roots}
    return all(file.location.path in named for file in given.source.files)


def _values(table: Table, name: str) -> list[object]:
    """Return the first few distinct values of a column of text, integers or booleans."""
    found: dict[object, None] = {}
    if (type := table.columns[name].type) in (pa.string(), pa.bool_()) or pa.types.is_integer(type):
        with suppress(InputError, pa.ArrowException):  # An unused column cannot fail the run.
            for (chunk,) in table.scan_arrow([name]):
                found |= dict.fromkeys(chunk.unique().drop_null()[:1000].to_pylist())
                if len(found) >= 1000:
                    break
    return list(found)


def _splits_in(texts: Iterable[object]) -> Collection[str]:
    """Return the splits that the texts name. One that names two, like train_test, is ignored."""
    each = ({_SPLITS[word] for word in words_of(str(text)) if word in _SPLITS} for text in texts)
    return {split for own in each if len(own) == 1 for split in own}


def _only_rows(given: RunInput, name: str, value: object) -> Remedy:
    column = name if name.isidentifier() else f"`{name}`"
    test = f"{column} == {json.dumps(value, ensure_ascii=False)}"
    earlier = given.options.where
    return remedy("for those rows alone", where=f"({earlier}) and {test}" if earlier else test)


def _require_one_split(given: RunInput, name: str) -> None:
    if len(_splits_in(values := _values(given.table, name))) > 1:
        raise AmbiguousInput(
            f"Column {quoted(name)} of {given.table.name} holds {listing(values, len(values))}, "
            "and pooling them would mix the test set with other rows.",
            *(_only_rows(given, name, value) for value in values[:MOST_SHOWN]),
            remedy("for each split, and for all rows pooled", by=name),
        )


def _require_one_side(given: RunInput, name: str, marks_training: bool) -> None:
    """Refuse a flag such as is_train that is set in only some of the rows."""
    if set(values := _values(given.table, name)) == {0, 1}:
        held_out = next(value for value in values if value != marks_training)
        raise AmbiguousInput(
            f"Column {quoted(name)} of {given.table.name} marks some rows as a split of their own, "
            "and pooling them would mix the test set with other rows.",
            _only_rows(given, name, held_out)._replace(when="for the held-out rows alone"),
            remedy("for each split, and for all rows pooled", by=name),
        )


def _several_models(given: RunInput, name: str, sign: str) -> AmbiguousInput:
    by, model = given.options.by, given.options.model_columns
    return AmbiguousInput(
        f"Column {quoted(name)} of {given.table.name} {sign}, so the rows may belong to several "
        "models.",
        remedy("to rank them", model_column=[*model, name] if model else name),
        remedy("if it only describes the rows", by=[*by, name] if by else name),
    )


def _require_one_model(given: RunInput, name: str) -> None:
    if len(values := _values(given.table, name)) > 1:
        raise _several_models(given, name, f"holds {listing(values, len(values))}")


def _require_rows_once(given: RunInput, settled: Collection[str | None]) -> None:
    """Refuse copies of the same rows, unless a column that the run uses tells them apart."""
    roles, table = given.roles, given.table.holding(given.roles.labels)
    # Files that the options tell apart may well be copies, so only the first such set is searched.
    constants = table.shards[0].constants
    known = {k: v for k, v in constants.items() if k in settled and k not in roles.labels}
    pieces = [p for p in table.pieces if all(p.shard.constants.get(k) == known[k] for k in known)]
    table = replace(table, pieces=pieces)
    taken = *roles.labels, roles.weight, roles.value, *known
    keys = short_keys(table, (name for name in table.columns if name not in taken))
    cuts = [column_cut(name, name in constants) for name in keys if name not in settled]
    has_files = bool(given.source.files and table.shards[1:])
    globs = _globs_of_files(given, table) if has_files and not roles.ids else {}
    if not (cuts := [*cuts, *globs]):
        return
    numbers = {
        cut.name: dict(zip(own, numbered(own.values()), strict=True)) for cut, own in globs.items()
    }
    slices = [n for n in (*roles.by, *roles.ids, *roles.group) if n not in (*roles.bins, *known)]
    ids = [name for name in keys if names_rows(name) and not table.columns[name].is_index]
    model, found = [name for name in roles.model if name not in known], None
    with suppress(*UNREADABLE):  # The run itself will report labels that cannot be read.
        likeness, scores = Likeness(roles.label, slices, ids), _some_scores(given, table, settled)
        search = CopySearch(StoredRows(table, numbers), likeness, keys, model, scores)
        found = search.find(cuts)
        if found and found.cut in globs and found.sign == "ids":
            # Two models' shards share some ids too, so a model may be several of those parts.
            wider = search.find(cuts[cuts.index(found.cut) + 1 :])
            is_wider = wider and wider.sign == "ids" and wider.cut.names != "shards"
            found = wider if is_wider else found
    if found and found.cut in globs:
        _refuse_copied_files(given, found, globs[found.cut])
    elif found:
        raise _several_models(
            given, found.cut.name, f"splits the rows into parts {_SIGNS[found.sign]}"
        )


def _some_scores(given: RunInput, table: Table, settled: Collection[str | None]) -> str | None:
    """Return one column that may hold scores, going only by its name and type."""
    names = (n for n in table.columns if given.needs.names(n) or given.needs.guesses_scores)
    floats = (n for n in names if pa.types.is_floating(number_type(table.columns[n])))
    return next((name for name in floats if name not in settled), None)


def _globs_of_files(given: RunInput, table: Table) -> dict[Cut, dict[Shard, str]]:
    """Return the ways to group the table's files, each with the glob that a file falls under."""
    files = given.source.files
    paths = dict(
        zip(map(str, files), below_common_folder([f.location for f in files]), strict=True)
    )
    cuts = path_cuts([paths[shard.name] for shard in table.shards])
    return {cut: dict(zip(table.shards, globs, strict=True)) for cut, globs in cuts.items()}


def _refuse_copied_files(given: RunInput, found: Copies, globs: Mapping[Shard, str]) -> None:
    """Refuse files that hold the same rows, or only warn if the user has named each of them."""
    folder, pattern = pattern_below(given.source.files)
    parts = list(dict.fromkeys(globs.values()))
    if are_files := len(parts) == len(globs):
        parts = [shard.name.removeprefix(folder) for shard in globs]
    first, second = (folder + parts[value] for value in found.values)
    fact = f"{first} and {second} hold the same rows"
    if found.sign == "counts":
        fact = f"{first} and {second} have as many rows of each label, and may hold the same rows"
    if _are_named(given):
        given.workspace.warnings.add(
            f"{fact}, so intervals {'may be' if found.sign == 'counts' else 'are'} too narrow. If "
            "each file holds one model's scores, give `model_column` as _file."
        )
        return
    remedies = []
    if found.sign != "counts" and not given.roles.model:
        models = folder + pattern if are_files else _as_models(folder, parts)
        ids = {"id": found.id} if found.id else {}
        when = f"in place of the present data, if each {'file ' * are_files}is a model's"
        remedies += [remedy(when, data=first, models=models, **ids)] if models else []
    if are_files and not remedies:
        columns = [*given.options.model_columns, FILE_COLUMN]
        remedies.append(
            remedy("if each file is a model's", model_column=columns if columns[1:] else columns[0])
        )
    if not remedies:
        remedies.append(remedy("in place of the present data, for one of them alone", data=first))
    by = [*given.options.by, FILE_COLUMN] if given.options.by else FILE_COLUMN
    end = (
        " in another order" if found.sign == "counts" else ", so they are not parts of one test set"
    )
    raise AmbiguousInput(
        f"{fact}{end}.", *remedies, remedy("for each file, and for all rows pooled", by=by)
    )


def _as_models(folder: str, globs: Sequence[str]) -> str | list[str] | None:
    """Return a value for `models` that makes a model of each glob, unless it would be too long."""
    tops = {glob.partition("/")[0] for glob in globs if "/" in glob}
    if len(tops) == len(globs) and not any("*" in top for top in tops):
        return folder + "*"
    names = (re.sub(r"[\W_]*\*[\W_]*|[/=]", "_", DATA_SUFFIX.sub("", g)).strip("_") for g in globs)
    named = [f"{name}={folder}{glob}" for name, glob in zip(names, globs, strict=True)]
    return named if len(named) <= MOST_LISTED else None


def _require_no_padding(given: RunInput) -> None:
    """Refuse a column called id in which a few rows come again with the same label."""
    table, label = given.table.holding(given.roles.labels), given.roles.label
    name, stored = lookup("id", table.columns), sum(sum(s.group_rows) for s in table.shards)
    if not name or name in given.roles.names or stored > MOST_PADDED_ROWS:
        return
    repeats = 0
    with suppress(*UNREADABLE):
        if short_keys(table, [name]) and not are_distinct(
            StoredRows(table).read([name], range(stored))[name]
        ):
            chunks = list(zip(*table.scan_arrow([name, label]), strict=True))
            ids, labels = (np.concatenate([*map(codes, own)]).tolist() for own in chunks)
            is_whole = not any(chunk.null_count for chunk in chunks[0])
            if is_whole and len(set(ids)) == len(set(zip(ids, labels, strict=True))):
                repeats = table.rows - len(set(ids))
    if repeats and are_padding(repeats, table.rows):
        raise AmbiguousInput(
            f"Column {quoted(name)} of {table.name} has {counted(repeats, 'duplicate id')} with "
            "the same label, as when a distributed sampler pads its last batch.",
            remedy("to count each id once", id=name, duplicates="first"),
            remedy("if they are separate rows that belong together", group=name),
        )


def _require_files_of_one_split(given: RunInput) -> None:
    files = given.source.files
    paths = below_common_folder([file.location for file in files])
    if len(splits := _splits_in(paths)) > 1:
        named = [path for path in paths if _splits_in([path])]
        split = "test" if "test" in splits else "validation"
        own = [file for file, p in zip(files, paths, strict=True) if split in _splits_in([p])]
        data = [str(file) for file in own]
        instead = remedy(f"as the data, for the {split} set", data=data if data[1:] else data[0])
        raise AmbiguousInput(
            f"{given.table.name} has files of several splits ({listing(named, len(named))}), and "
            "pooling them would mix the test set with other rows. Name the files to evaluate.",
            *[instead] * (len(data) <= 4 * MOST_SHOWN),
            last_resort("all are test sets: for each file, and for all pooled", by=FILE_COLUMN),
        )
