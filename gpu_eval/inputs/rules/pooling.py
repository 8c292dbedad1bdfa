"""Refusing to evaluate, as one test set, rows that belong to several splits or several models."""

import json
import math
from collections.abc import Collection, Iterable
from contextlib import suppress

import pyarrow as pa

from ...errors import (
    AmbiguousInput,
    InputError,
    Remedy,
    last_resort,
    listing,
    quoted,
    remedy,
)
from ...names import lookup, words_of
from ..dataset import RunInput
from ..files.finding import below_common_folder
from ..table import FILE_COLUMN, Table
from .copy_refusals import require_rows_once, several_models

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "validation")
_SPLIT_COLUMNS = {"split", "set", "subset", "dataset", "partition", "phase", "stage"}
_FLAG_WORDS = {"is", "in", "mask", "flag", *_SPLIT_COLUMNS}
_MODEL_COLUMNS = {("model",), ("model", "name"), ("model", "id"), ("checkpoint",), ("ckpt",)}
MOST_SHOWN = 4
MOST_VALUES = 1000


def require_one_test_set(given: RunInput) -> None:
    """Refuse input whose rows seem to come from several splits, models or copies of a test set."""
    is_wide = given.options.is_wide
    tested = given.needs.where.columns if given.needs.where else ()
    settled = {*given.roles.names, *(lookup(name, given.table.columns) for name in tested)}
    for name in (name for name in given.table.columns if name not in given.roles.names):
        words = words_of(name)
        if is_wide and words in _MODEL_COLUMNS:  # A filter may well leave several.
            _require_one_model(given, name)
        if name in settled:
            continue
        if words[-1:] and words[-1] in _SPLIT_COLUMNS:
            _require_one_split(given, name)
        rest = [word for word in words if word not in _FLAG_WORDS]
        if len(rest) == 1 and rest[0] in _SPLITS:
            _require_one_side(given, name, marks_training=_SPLITS[rest[0]] == "train")
    keys = {key for shard in given.table.shards for key in shard.constants}
    if len(given.source.files) > 1 and not keys & settled and not given.source.are_files_named:
        _require_files_of_one_split(given)
    require_rows_once(given)
    if is_wide:
        _require_one_epoch(given)


def _values(table: Table, name: str) -> list[object]:
    """Return the first few distinct values of a column of text, integers or booleans."""
    found: dict[object, None] = {}
    if (type := table.columns[name].type) in (pa.string(), pa.bool_()) or pa.types.is_integer(type):
        with suppress(InputError, pa.ArrowException):  # An unused column cannot fail the run.
            for (chunk,) in table.scan_arrow([name]):
                found |= dict.fromkeys(chunk.unique().drop_null()[:MOST_VALUES].to_pylist())
                if len(found) >= MOST_VALUES:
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


def _require_one_model(given: RunInput, name: str) -> None:
    if len(values := _values(given.table, name)) > 1:
        raise several_models(given, name, f"holds {listing(values, len(values))}")


def _require_one_epoch(given: RunInput) -> None:
    """Refuse several epochs, even if their rows cannot be shown to be the same.

    Recordings are cut into epochs too, and times are counted from one. Those have many values.
    """
    name = lookup("epoch", given.table.columns)
    if name and name not in given.roles.names:
        values = _values(given.table, name)
        if 1 < len(values) < min(math.isqrt(given.table.rows), MOST_VALUES):
            raise several_models(given, name, f"holds {listing(values, len(values))}")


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
