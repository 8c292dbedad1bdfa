"""Opening a run's input: a wide table here, the other layouts in modules of their own."""

import functools
from typing import Any

from ..errors import InputError
from ..options import Options
from .chunks import device_of
from .columns import ScoreColumn
from .dataset import Dataset, Model, apply_filter, role_columns, score_columns
from .filters import Filter
from .opening import Source
from .scores import score_bytes, score_dtype
from .table import Table
from .truth import Truth
from .workspace import Workspace


def open_dataset(source: Source, options: Options, workspace: Workspace) -> Dataset:
    where = None if options.where is None else Filter.parse(options.where)
    table = source.open(workspace, where)
    role_columns(table, options)  # A misspelt name is worth telling before any rows are read.
    table = apply_filter(table, where, workspace)
    if options.model_column:
        from .long import open_long

        return open_long(source, table, options, where, workspace)
    if options.models is not None:
        from .checkpoints import open_checkpoints

        return open_checkpoints(source, table, options, where, workspace)
    return _open_wide(source, table, options, where, workspace)


def _open_wide(
    source: Source, table: Table, options: Options, where: Filter | None, workspace: Workspace
) -> Dataset:
    roles = role_columns(table, options)
    names = score_columns(table, roles, options, where, workspace)
    dtypes: dict[str, Any] = {}
    for name in names:
        try:
            dtypes[name] = score_dtype(table, name)
        except InputError as error:
            dtypes[name] = error
    usable = [name for name in names if isinstance(dtypes[name], str)]
    if not usable:
        raise dtypes[names[0]]
    if options.id:
        from .alignment import Aligner

        table = Aligner(table, options.id, options.duplicates == "first", None, workspace).labels
    truth = Truth.read(table, options, workspace)
    counted_rows = truth.restrict(table)

    def open_column(name: str) -> ScoreColumn:
        if isinstance(dtypes[name], InputError):
            raise dtypes[name]
        return ScoreColumn(truth, counted_rows, name, dtypes[name])

    return Dataset(
        [Model(name, functools.partial(open_column, name)) for name in names],
        source,
        roles[0],
        len(truth),
        max(score_bytes(dtypes[name]) for name in usable),
        truth.positive_share,
        truth.slice_count,
        device=None if source.files else device_of(next(table.scan(usable[:1]))[0]),
    )
