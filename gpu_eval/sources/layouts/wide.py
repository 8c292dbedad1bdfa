"""One table, with a column for each model."""

import functools
from dataclasses import replace
from typing import Any

from ...errors import InputError
from .. import doubts
from ..chunks import device_of
from ..columns import ScoreColumn
from ..dataset import Dataset, Model, RunInput
from ..scores import holds_two_logits, score_dtype, score_width


def open_wide(given: RunInput) -> Dataset:
    table, roles, options, workspace = given.table, given.roles, given.options, given.workspace
    names = given.find_scores(table, roles.names)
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

        table = Aligner(table, options, workspace).labels
    truth = given.read_truth(table)
    workspace.warnings.extend(doubts.about_pooling(table, names, roles))
    workspace.warnings.extend(doubts.about_the_scores(table, usable, roles, truth.classes, options))
    indexes = table.pandas_indexes([*roles.names, *usable])
    workspace.warnings.extend(doubts.about_pandas_indexes(indexes))
    counted_rows = truth.restrict(table)

    def open_column(name: str) -> ScoreColumn:
        if isinstance(dtypes[name], InputError):
            raise dtypes[name]
        return ScoreColumn(
            truth,
            counted_rows,
            name,
            dtypes[name],
            two_logits=holds_two_logits(table, name, options.logits),
        )

    models = [Model(name, functools.partial(open_column, name), name) for name in names]
    width = max(score_width(dtypes[name]) for name in usable)
    device = None if given.source.files else device_of(next(table.scan(usable[:1]))[0])
    return replace(Dataset.of(given, truth, models, width), device=device)
