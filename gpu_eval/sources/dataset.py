"""The models of a run, whatever the layout that they come in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError
from ..options import Options
from .columns import ScoreColumn
from .filters import Filter
from .opening import Source
from .roles import find_label, find_scores
from .table import Table
from .workspace import Workspace


@dataclass(frozen=True)
class Model:
    name: str
    open: Callable[[], ScoreColumn]  # Raises InputError if this model cannot be read.
    identity: Callable[[], object] = list  # Of its own files, as `Source.identity`.


@dataclass(frozen=True)
class Dataset:
    models: Sequence[Model]
    source: Source
    label: str
    rows: int  # Of the model that has most.
    score_bytes: int  # As far as can be told without opening every model.
    positive_share: float
    slice_count: int
    device: int | None = None  # The GPU that holds the scores, if one does.
    shares_truth: bool = True
    opening_bytes: int = 0  # What each open model may hold, besides its truth.
    model_inputs: Mapping[str, Any] = field(default_factory=dict)  # `models`, by name.


def apply_filter(table: Table, where: Filter | None, workspace: Workspace) -> Table:
    """Also refuses a table with no rows."""
    if not table.rows:
        raise InputError(f"{table.name} has no rows. Check the job that wrote it.")
    if where is None:
        return table
    from .filtering import filtered

    table = filtered(table, where, workspace)
    if not table.rows:
        raise InputError(f"No row of {table.name} passes `where`. Check its values and their case.")
    return table


def role_columns(table: Table, options: Options) -> list[str]:
    """The columns that hold the label, first, then weights, slices, ids or model names."""
    named = filter(None, (options.weight, options.model_column, *options.by, *options.id))
    return list(dict.fromkeys([find_label(table, options.label), *map(table.find, named)]))


def score_columns(
    table: Table, taken: Sequence[str], options: Options, where: Filter | None, workspace: Workspace
) -> list[str]:
    """A column that the filter tests is not a model by default, unless there is no other."""
    found = find_scores(table, options.scores, taken, workspace)
    tested = {name.casefold() for name in where.columns} if where and not options.scores else set()
    untested = [name for name in found if name.casefold() not in tested]
    if untested and len(untested) < len(found):
        workspace.tell(
            "Columns that `where` tests are not taken as scores unless `scores` names them."
        )
    return untested or found
