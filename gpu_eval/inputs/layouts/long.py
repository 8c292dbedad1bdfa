"""Opening a long table, in which a column or a Hive key says which model each row belongs to."""

import functools
import hashlib
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrow import from_numpy, to_numpy
from ...errors import InputError
from ...names import natural_key
from ...options import Options
from ..dataset import Dataset, Located, Model, RunInput
from ..formats.record_batches import BatchShard
from ..join.alignment import id_types
from ..join.faults import FaultyRows, Repeats, note_on_duplicates
from ..join.index import IdIndex
from ..join.values import comparable
from ..matrix import lists_of_classes
from ..open_models import ScoreColumn
from ..readings import Reading, refuse_the_label_as_scores, widest_score
from ..row_names import RowNames
from ..rules import pairing
from ..rules.copy_refusals import require_model_once
from ..rules.matching import ONLY_MODEL, Match
from ..rules.unmarked_copies import require_no_unmarked_copies, usual_id
from ..slicing import ascending_order
from ..table import Table
from .shared_rows import RowsInCommon, has_scores
from .splitting import flat_columns, record_batches, split_by_model

SORTING_BYTES = 128  # For each row of a model that is put in id order: two copies and an index.


class _OrderedRows(NamedTuple):
    """One model's rows, in the order of their ids if there are any."""

    table: Table
    id_digest: str = ""
    note: str | None = None  # Tells the user which rows were dropped.


class _RowsByModel:
    """Each model's rows of a long table."""

    def __init__(self, given: RunInput, scores: Sequence[str]) -> None:
        table, self._given, workspace = given.table.holding(scores), given, given.workspace
        table, self._options = table.holding(given.roles.labels), given.options
        self._naming: Sequence[str] = ()  # These columns name the rows, and travel with them.
        if self._options.flips_to:
            table, self._naming = given.namer.named(table)
        self._needed = list(dict.fromkeys([*given.roles.names, *scores, *self._naming]))
        self._possible_ids = []
        if not self._options.id:
            # A column with a usual name for ids is checked for repeats, even if nothing pairs rows.
            wanted = table.columns if self._options.pairs_rows else usual_id(table, given.roles)
            flat = pairing.flat_columns(table, {*self._needed, *table.columns.keys() - wanted})
            self._possible_ids = [name for name in flat if pairing.can_be_read(table, name)]
        titles, needed = self._options.model_columns, self._needed + self._possible_ids
        models = split_by_model(table, given.roles, titles, needed, workspace)
        self._parts = {name: own.rows for name, own in models.items()}
        self.fields = {name: own.fields for name, own in models.items()}
        self.names = sorted(self._parts, key=natural_key)
        first = next(iter(self._parts.values()))
        longest = max(self._parts.values(), key=lambda part: part.rows)
        self.most_rows = longest.rows
        if longest is not first:  # The first was searched as the table was opened.
            require_model_once(given, longest)
        require_no_unmarked_copies(replace(given, table=longest))
        per_row = _sorting_bytes(table, self._needed) if self._options.id else 0
        self.sorting_bytes = int(per_row * self.most_rows)
        workspace.memory.require(self.sorting_bytes, "Putting each model's rows in id order")
        self._shared_ids: list[pa.ChunkedArray] | None = None

    def require_one_order(self) -> None:
        """Refuse models with the same ids in other orders, as a paired test goes by position."""
        first, *others = (self._parts[name] for name in self.names)
        ids = set(pairing.id_like_columns(first, self._needed)) if self._possible_ids else ()
        for name in (name for name in self._possible_ids if name in ids):
            own = pairing.sum_of_hashes(first, name)
            for part in (part for part in others if part.rows == first.rows):
                is_reordered = pairing.columns_agree(first, name, part, name) is False
                if is_reordered and pairing.sum_of_hashes(part, name) == own:
                    raise pairing.row_order_error(first, part, name, [name])

    def in_order(self, name: str) -> _OrderedRows:
        """Return one model's rows, sorted by id if `id` is given."""
        if self._options.id:
            return _in_id_order(self._parts[name], self._needed, self._given, self._shared_ids)
        return _OrderedRows(self._parts[name])

    def row_names(self, name: str) -> RowNames:
        return RowNames(self.in_order(name).table, self._naming)

    def keep_shared_rows(self, matches: Iterable[Match]) -> str:
        """Leave out the rows that some model lacks, and return a digest of the others."""
        sizes = {part.rows for part in self._parts.values()}
        if not self._options.id and len(sizes) > 1:
            raise InputError(
                f"The models of {self._given.table.name} have from {min(sizes):,} to "
                f"{max(sizes):,} rows. To find those that they share, give `id`."
            )
        largest = max(self.names, key=lambda name: self._parts[name].rows)
        ids = _ids_of(self.in_order(largest).table, self._options)
        index = IdIndex(ids) if ids else None
        shared = RowsInCommon(len(ids[0]) if ids else self.most_rows, self._given)
        for name, match in product(self.names, matches):
            with shared.skipping_failures():
                part = self.in_order(name).table
                if index:
                    shared.add_at(
                        [index.rows(_ids_of(part, self._options))], has_scores(part, match)
                    )
                else:
                    shared.add(has_scores(part, match))
        keep = shared.mask()
        if ids:
            self._shared_ids = [column.filter(from_numpy(shared.flags)) for column in ids]
        elif keep:
            self._parts = {name: part.select(keep) for name, part in self._parts.items()}
        return shared.digest


def open_long(reading: Reading[Any]) -> Dataset:
    given, table = reading.given, reading.given.table
    matches = reading.find_models(table, given.roles.names)
    refuse_the_label_as_scores(given)
    columns = [name for match in matches.values() for name in match.columns]
    pairing.require_equal_indexes(table.pandas_indexes([*given.roles.names, *columns]))
    # Each model may have files of its own, with types of their own.
    kinds = {str([p.shard.columns.get(name) for name in columns]): p for p in table.pieces}
    width = widest_score(reading, map(table.of_piece, kinds.values()), matches)
    # All labels are read now, because a bad label or weight fails the run rather than one model.
    dataset = reading.dataset(reading.read_truth(table), [], width, next(iter(matches.values())))
    parts = _RowsByModel(given, columns + lists_of_classes(table, max(dataset.label_count, 2)))
    if given.options.pairs_rows:
        parts.require_one_order()
    shared = parts.keep_shared_rows(matches.values()) if given.options.missing == "shared" else ""
    # Models on the same rows share one truth, and so can share a batch.
    truths: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    def open_model(name: str, match: Match) -> ScoreColumn:
        part, id_digest, note = parts.in_order(name)
        truth = reading.read_truth(part, id_digest)
        truth = truth if given.options.by else truths.setdefault(truth.digest, truth)
        scores = reading.open(part, match, truth)
        dropped = "; ".join(filter(None, (note, scores.dropped))) or None
        order = " of this model, in order of id" * bool(given.options.id)
        return replace(scores, dropped=dropped, row_order=order)

    models = [
        Model(
            name if len(matches) == 1 else f"{name}/{own or ONLY_MODEL}",
            functools.partial(open_model, name, match),
            functools.partial(Located, table, match),
            functools.partial(parts.row_names, name),
            match.title,
            name,
            fields=parts.fields[name],
        )
        for name in parts.names
        for own, match in matches.items()
    ]
    return replace(
        dataset,
        models=models,
        rows=parts.most_rows,
        group_count=min(dataset.group_count, parts.most_rows),
        shared_rows=shared,
        row_sample=None,  # It would change with each model that is added.
        shares_truth=False,
        opening_bytes=parts.sorting_bytes,
    )


def _sorting_bytes(table: Table, needed: Sequence[str]) -> float:
    """Estimate the bytes for each row that sorting takes. Long text raises the usual allowance."""
    arrays = next(table.scan_arrow(needed))
    return max(SORTING_BYTES, 4 * sum(array.nbytes for array in arrays) / len(arrays[0]))


def _ids_of(part: Table, options: Options) -> list[pa.ChunkedArray]:
    """Return the `comparable` ids of a model's rows, or an empty list if `id` is not given."""
    names = [part.find(name) for name in options.id]
    chunks = [[*map(comparable, arrays)] for arrays in part.scan_arrow(names)] if names else []
    return [*map(pa.chunked_array, zip(*chunks, strict=True))]


def _in_id_order(
    part: Table, needed: Sequence[str], given: RunInput, only: list[pa.ChunkedArray] | None
) -> _OrderedRows:
    """Sort a model's rows by id, so that models line up.

    If `only` is given, keep just those ids.
    """
    names = [part.find(name) for name in given.options.id]
    id_types(part, names)
    whole = pa.Table.from_batches(list(record_batches(part, needed)))
    if any(whole[name].null_count for name in names):
        raise InputError(f"{part.name} has null ids. Fill them in, or leave them out with `where`.")
    ids = [pa.chunked_array([*map(comparable, whole[name].chunks)]) for name in names]
    is_first = (repeats := Repeats(part.rows)).add(IdIndex(ids).first_rows)
    faulty, may_drop = FaultyRows.of([~is_first]), given.options.duplicates == "first"
    repeats.require_padding(part, names, given.roles.labels, faulty, may_drop)
    keep = is_first if only is None else is_first & (IdIndex(only).rows(ids) >= 0)
    if not keep.any():
        raise InputError(f"{part.name} has none of the rows that the other models share.")
    whole = whole.filter(from_numpy(keep))
    whole = whole.take(ascending_order([whole[name] for name in names]))
    digest = hashlib.sha256()
    for name in names:
        _add_to_digest(digest, whole[name].combine_chunks())
    shard = BatchShard(part.name, flat_columns(part, needed))
    for batch in whole.to_batches():
        shard.add(batch)
    return _OrderedRows(
        Table.of(part.name, [shard]), digest.hexdigest(), note_on_duplicates(faulty.count)
    )


def _add_to_digest(digest: "hashlib._Hash", ids: pa.Array) -> None:
    if pa.types.is_integer(ids.type):
        digest.update(to_numpy(ids).astype(np.int64).data)
        return
    binary = pa.types.is_binary(ids.type) or pa.types.is_fixed_size_binary(ids.type)
    text = ids.cast(pa.large_binary() if binary else pa.large_string())
    lengths = to_numpy(pc.binary_length(text))
    digest.update(lengths.data)
    digest.update(text.buffers()[2][: int(lengths.sum())])
