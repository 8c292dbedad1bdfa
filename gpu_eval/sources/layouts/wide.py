"""One table, with a column for each model."""

import functools
from typing import Any

from ...errors import InputError
from ...options import Options
from .. import doubts
from ..chunks import device_of
from ..columns import ScoreColumn
from ..dataset import Dataset, Model
from ..files.finding import Source
from ..filters.parsing import Filter
from ..roles import Roles, find_scores
from ..scores import score_dtype, score_width
from ..table import Table
from ..truth import Truth
from ..workspace import Workspace


def open_wide(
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
        from ..ids.alignment import Aligner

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
        score_width=max(score_width(dtypes[name]) for name in usable),
        positive_share=truth.positive_share,
        slice_count=truth.slice_count,
        slice_bytes=truth.slice_bytes,
        device=None if source.files else device_of(next(table.scan(usable[:1]))[0]),
    )
