"""Long tables, where a column or a Hive key says which model each row belongs to."""

import hashlib
import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import from_numpy, to_numpy
from ..errors import InputError, counted, quoted
from ..names import natural_key
from ..options import Options
from .alignment import id_types, repeated_ids
from .batches import BatchShard
from .columns import ScoreColumn
from .dataset import Dataset, Model, role_columns, score_columns
from .filters import Filter
from .id_index import IdIndex
from .labels import read_labels, read_weights
from .opening import Source
from .scores import score_bytes, score_dtype, stored_dtype
from .slicing import Groups, read_slices
from .table import Piece, Table
from .truth import Truth
from .workspace import BatchStore, Workspace

SORTING_BYTES = 128  # For each row of a model that is put in id order: two copies and an index.


def open_long(
    source: Source, table: Table, options: Options, where: Filter | None, workspace: Workspace
) -> Dataset:
    roles = role_columns(table, options)
    scores = score_columns(table, roles, options, where, workspace)
    if options.baseline is not None and not options.id:
        workspace.tell("Models' rows are paired by position. To match them by id, give `id`.", True)
    # Read whole, because a bad label or weight fails the run rather than one model.
    positive_share = read_labels(table, roles[0], options.positive, workspace).count() / table.rows
    if options.weight:
        read_weights(table, table.find(options.weight), workspace)
    by = [table.find(name) for name in options.by]
    needed = list(dict.fromkeys([*roles, *scores]))
    parts = _split(table, table.find(options.model_column or ""), needed, roles[1:], workspace)
    rows = max(part.rows for part in parts.values())
    held = SORTING_BYTES * rows if options.id else 0
    workspace.require_memory(held, "Putting each model's rows in id order")
    # Models on the same rows share one truth, and so can share a batch.
    truths: weakref.WeakValueDictionary[str, Truth] = weakref.WeakValueDictionary()

    def open_column(name: str, column: str) -> ScoreColumn:
        part, id_digest, note = parts[name], "", None
        dtype = score_dtype(part, column)
        if options.id:
            part, id_digest, note = _in_id_order(part, needed, options)
        truth = replace(Truth.read(part, options, workspace), id_digest=id_digest)
        if not options.by:
            truth = truths.setdefault(truth.digest, truth)
        return ScoreColumn(truth, truth.restrict(part), column, dtype, note)

    def model(name: str, column: str) -> Model:
        title = name if len(scores) == 1 else f"{name}/{column}"
        return Model(title, lambda: open_column(name, column))

    models = [model(name, column) for name in sorted(parts, key=natural_key) for column in scores]
    dtypes = {stored_dtype(column) for name in scores for _, column in table.variants(name)}
    if dtypes == {None}:
        score_dtype(table, scores[0])  # Raises, with the reason.
    width = max(score_bytes(dtype or "float32") for dtype in dtypes)
    slices = read_slices(table, by, workspace)[1].num_rows if by else 1
    return Dataset(
        models,
        source,
        roles[0],
        rows,
        width,
        positive_share,
        slices,
        shares_truth=False,
        opening_bytes=held,
    )


def _split(
    table: Table, key: str, needed: Sequence[str], alike: Sequence[str], workspace: Workspace
) -> dict[str, Table]:
    """The columns in `alike` get one type for all models."""
    pieces: dict[object, list[Piece]] = defaultdict(list)
    columns = table.columns
    if all(key in shard.constants for shard in table.shards):
        for piece in table.pieces:
            pieces[piece.shard.constants[key].as_py()].append(piece)
    else:
        for value, shard in _distribute(table, key, needed, workspace).items():
            pieces[value], columns = list(Table.of(table.name, [shard]).pieces), shard.columns
    if None in pieces:
        raise InputError(
            f"Column {quoted(key)} of {table.name} names no model in some rows. "
            "Fill it in, or leave them out with `where`."
        )
    shared = {name: table.common_type(name) for name in alike}
    names = {v: v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in pieces}
    return {
        name: Table(f"{table.name} (model {quoted(name)})", columns, pieces[value], shared)
        for value, name in names.items()
    }


def _empty_shard(table: Table, names: Sequence[str]) -> BatchShard:
    columns = {
        name: replace(table.columns[name], path=(name,), type=table.common_type(name))
        for name in names
    }
    return BatchShard(table.name, columns)


def _distribute(
    table: Table, key: str, needed: Sequence[str], workspace: Workspace
) -> dict[object, BatchShard]:
    """One pass over the table, however many models are mixed in it."""
    groups, store = Groups(table, [key]), BatchStore(workspace)
    shards: dict[int, BatchShard] = defaultdict(lambda: _empty_shard(table, needed))
    for arrays in table.scan_arrow(needed):
        numbers = groups.number([arrays[needed.index(key)]])
        order, batch = numbers.argsort(kind="stable"), pa.record_batch(arrays, list(needed))
        for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            shards[int(numbers[rows[0]])].add(rows.size, store.keep(batch.take(from_numpy(rows))))
    return {value: shards[number] for (value,), number in groups.numbers.items()}


def _in_id_order(
    part: Table, needed: Sequence[str], options: Options
) -> tuple[Table, str, str | None]:
    """So that models with the same ids line up. Also gives a digest of the ids, and a note."""
    names = [part.find(name) for name in options.id]
    id_types(part, names)
    batches = [pa.record_batch(arrays, list(needed)) for arrays in part.scan_arrow(needed)]
    whole = pa.Table.from_batches(batches)
    ids = [whole[name] for name in names]
    if any(column.null_count for column in ids):
        raise InputError(f"{part.name} has null ids. Fill them in, or leave them out with `where`.")
    is_first = IdIndex(ids).first_rows == np.arange(part.rows)
    if not is_first.all() and options.duplicates != "first":
        raise repeated_ids(part.name, ids, np.flatnonzero(~is_first))
    whole = whole.filter(from_numpy(is_first))
    keys = pa.table([whole[name] for name in names], [str(i) for i in range(len(names))])
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
    digest = hashlib.sha256()
    for column in keys.take(order).columns:
        _add_to_digest(digest, column.combine_chunks())
    shard = _empty_shard(part, needed)
    for batch in whole.take(order).to_batches():
        shard.add(batch.num_rows, lambda batch=batch: batch)  # type: ignore[misc]
    dropped = part.rows - whole.num_rows
    note = f"dropped {counted(dropped, 'row')} with a duplicate id" if dropped else None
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
