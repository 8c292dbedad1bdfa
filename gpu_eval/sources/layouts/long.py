"""Long tables, where a column or a Hive key says which model each row belongs to."""

import hashlib
import math
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrow import from_numpy, python_values, to_numpy
from ...errors import InputError, quoted
from ...names import natural_key
from ...options import Options
from .. import doubts
from ..columns import ScoreColumn
from ..dataset import Dataset, Model, RunInput
from ..formats.record_batches import BatchShard
from ..grouping import read_groups
from ..ids.alignment import id_types
from ..ids.faults import FaultyRows, note_on_duplicates, refuse_duplicates
from ..ids.index import IdIndex
from ..ids.values import comparable
from ..labels import read_labels, read_weights
from ..roles import Roles
from ..scores import holds_two_logits, score_dtype, score_width, stored_dtype
from ..slicing import Numbering, ascending_order, read_slices
from ..table import PIECE_ROWS, Column, Piece, Table
from ..truth import Truth
from ..workspace import Workspace

SORTING_BYTES = 128  # For each row of a model that is put in id order: two copies and an index.
DEALING_SHARE = 0.1  # Of the memory limit: rows that are dealt out to their models at a time.
MOST_DEALT_BYTES = 256 << 20


class ModelParts:
    """Each model's rows of a long table."""

    def __init__(self, given: RunInput, scores: Sequence[str]) -> None:
        table, self._options, workspace = given.table, given.options, given.workspace
        if self._options.baseline is not None and not self._options.id:
            workspace.warnings.add(
                "Models' rows are paired by position. To match them by id, give `id`."
            )
        self._needed = list(dict.fromkeys([*given.roles.names, *scores]))
        self._parts = _split(table, given.roles, self._needed, workspace)
        self.names = sorted(self._parts, key=natural_key)
        self.most_rows = max(part.rows for part in self._parts.values())
        per_row = _sorting_bytes(table, self._needed) if self._options.id else 0
        self.sorting_bytes = int(per_row * self.most_rows)
        workspace.memory.require(self.sorting_bytes, "Putting each model's rows in id order")

    def in_order(self, name: str) -> tuple[Table, str, str | None]:
        """As `_in_id_order`, if there are ids."""
        if self._options.id:
            return _in_id_order(self._parts[name], self._needed, self._options)
        return self._parts[name], "", None


def open_long(given: RunInput) -> Dataset:
    table, roles, options, workspace = given.table, given.roles, given.options, given.workspace
    scores = given.find_scores(table, roles.names)
    # Read whole, because a bad label or weight fails the run rather than one model.
    is_positive, classes, _ = read_labels(
        table, roles.label, options.positive, workspace, options.ignore_label
    )
    positive_share = is_positive.count() / table.rows
    del is_positive
    if roles.weight:
        read_weights(table, roles.weight, workspace)
    groups = read_groups(table, roles.group, workspace).distinct if roles.group else 0
    needed = list(dict.fromkeys([*roles.names, *scores]))
    workspace.warnings.extend(doubts.about_the_scores(table, scores, roles, classes, options))
    workspace.warnings.extend(doubts.about_pandas_indexes(table.pandas_indexes(needed)))
    parts = ModelParts(given, scores)
    rows = parts.most_rows
    # Models on the same rows share one truth, and so can share a batch.
    truths: weakref.WeakValueDictionary[str, Truth] = weakref.WeakValueDictionary()

    def open_column(name: str, column: str) -> ScoreColumn:
        part, id_digest, note = parts.in_order(name)
        dtype, two_logits = (
            score_dtype(part, column),
            holds_two_logits(table, column, options.logits),
        )
        truth = replace(given.read_truth(part), id_digest=id_digest, classes=classes)
        if not options.by:
            truth = truths.setdefault(truth.digest, truth)
        part, order = truth.restrict(part), " of this model, in order of id" * bool(options.id)
        return ScoreColumn(truth, part, column, dtype, note, two_logits=two_logits, row_order=order)

    def model(name: str, column: str) -> Model:
        title = name if len(scores) == 1 else f"{name}/{column}"
        return Model(title, lambda: open_column(name, column), column, owner=name)

    models = [model(name, column) for name in parts.names for column in scores]
    dtypes = {stored_dtype(column) for name in scores for _, column in table.variants(name)}
    if dtypes == {None}:
        score_dtype(table, scores[0])  # Raises, with the reason.
    width = max(score_width(dtype or "float32") for dtype in dtypes)
    slices = read_slices(table, roles.by, workspace)[1] if roles.by else None
    return Dataset(
        models=models,
        source=given.source,
        roles=roles,
        classes=classes,
        rows=rows,
        score_width=width,
        positive_share=positive_share,
        slice_count=1 if slices is None else len(slices),
        slice_bytes=0 if slices is None else slices.nbytes / len(slices),
        group_count=min(groups, rows),
        shares_truth=False,
        opening_bytes=parts.sorting_bytes,
    )


def _sorting_bytes(table: Table, needed: Sequence[str]) -> float:
    """For each row, going by the first ones. Long text takes more than the usual allowance."""
    arrays = next(table.scan_arrow(needed))
    return max(SORTING_BYTES, 4 * sum(array.nbytes for array in arrays) / len(arrays[0]))


def _split(
    table: Table, roles: Roles, needed: Sequence[str], workspace: Workspace
) -> dict[str, Table]:
    """Each model's rows. The columns with roles get one type for all models."""
    pieces: dict[object, list[Piece]] = defaultdict(list)
    key, columns = roles.model or "", table.columns
    if all(key in shard.constants for shard in table.shards):
        for piece in table.pieces:
            pieces[piece.shard.constants[key].as_py()].append(piece)
    else:
        for value, shard in _deal(table, key, needed, workspace).items():
            pieces[value], columns = list(Table.of(table.name, [shard]).pieces), shard.columns
    if None in pieces:
        raise InputError(
            f"Column {quoted(key)} of {table.name} names no model in some rows. "
            "Fill it in, or leave them out with `where`."
        )
    shared = {name: table.common_type(name) for name in roles.others}
    names = {v: v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in pieces}
    return {
        name: Table(f"{table.name} (model {quoted(name)})", columns, pieces[value], shared)
        for value, name in names.items()
    }


def _flat_columns(table: Table, names: Sequence[str]) -> dict[str, Column]:
    """The columns as `_gathered` gives them: none inside a struct, and each of one type."""
    return {n: replace(table.columns[n], path=(n,), type=table.common_type(n)) for n in names}


def _gathered(table: Table, needed: Sequence[str], most_bytes: float) -> Iterator[pa.Table]:
    """The rows, as Arrow tables of about that size."""
    batches, size = [], 0
    for arrays in table.scan_arrow(needed):
        batches.append(pa.record_batch(arrays, list(needed)))
        if (size := size + batches[-1].nbytes + 16 * batches[-1].num_rows) >= most_bytes:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches)


def _deal(
    table: Table, key: str, needed: Sequence[str], workspace: Workspace
) -> dict[object, BatchShard]:
    """One pass over the table, in large parts, so that even mixed models get few, long batches."""
    groups, columns = Numbering(table, [key], workspace), _flat_columns(table, needed)
    shards: dict[int, BatchShard] = defaultdict(lambda: BatchShard(table.name, columns))
    most_bytes = min(DEALING_SHARE * workspace.memory.limit, MOST_DEALT_BYTES)
    for part in _gathered(table, needed, most_bytes):
        numbers = np.concatenate([groups.number([chunk]) for chunk in part[key].chunks])
        # The narrowest type, because NumPy's stable sort is a radix sort up to 16 bits.
        order = numbers.astype(np.min_scalar_type(numbers.max())).argsort(kind="stable")
        (batch,) = part.combine_chunks().to_batches()
        for number, rows in enumerate(np.split(order, np.bincount(numbers).cumsum()[:-1])):
            for start in range(0, rows.size, PIECE_ROWS):
                own = batch.take(from_numpy(rows[start : start + PIECE_ROWS]))
                shards[number].add(own, workspace.memory)
    values = python_values(groups.values()[key])
    return {value: shards[number] for number, value in enumerate(values)}


def _in_id_order(
    part: Table, needed: Sequence[str], options: Options
) -> tuple[Table, str, str | None]:
    """So that models with the same ids line up. Also gives a digest of the ids, and a note."""
    names = [part.find(name) for name in options.id]
    id_types(part, names)
    (whole,) = _gathered(part, needed, math.inf)
    ids = [whole[name] for name in names]
    if any(column.null_count for column in ids):
        raise InputError(f"{part.name} has null ids. Fill them in, or leave them out with `where`.")
    index = IdIndex([pa.chunked_array([*map(comparable, column.chunks)]) for column in ids])
    is_first = index.first_rows == np.arange(part.rows)
    if options.duplicates != "first":
        refuse_duplicates(part, names, FaultyRows.of([~is_first]))
    whole = whole.filter(from_numpy(is_first))
    whole = whole.take(ascending_order([whole[name] for name in names]))
    digest = hashlib.sha256()
    for name in names:
        _add_to_digest(digest, whole[name].combine_chunks())
    shard = BatchShard(part.name, _flat_columns(part, needed))
    for batch in whole.to_batches():
        shard.add(batch)
    note = note_on_duplicates(part.rows - whole.num_rows)
    return Table.of(part.name, [shard]), digest.hexdigest(), note


def _add_to_digest(digest: "hashlib._Hash", ids: pa.Array) -> None:
    if pa.types.is_integer(ids.type):
        digest.update(to_numpy(ids).astype(np.int64).data)
        return
    binary = pa.types.is_binary(ids.type) or pa.types.is_fixed_size_binary(ids.type)
    text = ids.cast(pa.large_binary() if binary else pa.large_string())
    lengths = to_numpy(pc.binary_length(text))
    digest.update(lengths.data)
    digest.update(text.buffers()[2][: int(lengths.sum())])
