"""Opening a run's input: a wide table here, the other layouts in modules of their own."""

import functools
from collections.abc import Mapping
from typing import Any

from ..errors import InputError
from ..options import Options
from . import doubts
from .chunks import device_of
from .columns import ScoreColumn
from .dataset import Dataset, Model, apply_filter
from .files.finding import Finder, Source
from .filters import Filter
from .opening import Needs, open_table
from .partitions import may_match_partition
from .roles import Roles, find_scores
from .scores import score_bytes, score_dtype
from .table import Table
from .truth import Truth
from .workspace import Workspace


def open_dataset(data: Any, options: Options, workspace: Workspace) -> Dataset:
    where = None if options.where is None else Filter.parse(options.where)

    def standing(keys: Mapping[str, str | None]) -> object:
        """A link such as model=best is a model of its own, and day=latest can be filtered for."""
        return keys.get(options.model_column or ""), not where or may_match_partition(where, keys)

    finder = Finder(workspace, standing)
    source = finder.source(data)
    needs = Needs(where, keys=[*options.id, *options.by, *filter(None, [options.model_column])])
    table = open_table(source, workspace, needs)
    roles = Roles.find(table, options)  # A misspelt name is worth telling before any rows are read.
    workspace.warnings.extend(doubts.about_the_label(table, roles, options))
    table = apply_filter(table, where, workspace)
    if options.model_column:
        from .long import open_long

        return open_long(source, table, roles, options, where, workspace)
    if options.models is not None:
        from .checkpoints import open_checkpoints

        return open_checkpoints(source, table, roles, options, needs, finder)
    return _open_wide(source, table, roles, options, where, workspace)


def _open_wide(
    source: Source,
    table: Table,
    roles: Roles,
    options: Options,
    where: Filter | None,
    workspace: Workspace,
) -> Dataset:
    names = find_scores(table, roles.names, options, where, workspace)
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
    truth = Truth.read(table, roles, options, workspace)
    workspace.warnings.extend(doubts.about_pooling(table, names, roles))
    workspace.warnings.extend(doubts.about_the_scores(table, usable, roles, truth.classes, options))
    workspace.warnings.extend(
        doubts.about_pandas_indexes(table.pandas_indexes([*roles.names, *usable]))
    )
    counted_rows = truth.restrict(table)

    def open_column(name: str) -> ScoreColumn:
        if isinstance(dtypes[name], InputError):
            raise dtypes[name]
        return ScoreColumn(truth, counted_rows, name, dtypes[name])

    return Dataset(
        models=[Model(name, functools.partial(open_column, name), name) for name in names],
        source=source,
        roles=roles,
        classes=truth.classes,
        rows=len(truth),
        score_bytes=max(score_bytes(dtypes[name]) for name in usable),
        positive_share=truth.positive_share,
        slice_count=truth.slice_count,
        slice_bytes=truth.slice_bytes,
        device=None if source.files else device_of(next(table.scan(usable[:1]))[0]),
    )
