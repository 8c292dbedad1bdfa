"""The models of a run, whatever the layout that they come in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import InputError
from .columns import ScoreColumn
from .files.finding import Source
from .filters.parsing import Filter
from .labels import Classes
from .roles import Roles
from .table import Table
from .workspace import Workspace


class Model(NamedTuple):
    """One column of scores to evaluate, not yet opened."""

    name: str
    open: Callable[[], ScoreColumn]  # Raises InputError if this model cannot be read.
    column: str | None  # None if only opening its files will tell.
    owner: str = ""  # The checkpoint, or the long table's model, that it is a column of.
    source: Callable[[], Source] | None = None  # Finds its own files, if it has any.


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A run's models, and what planning must know before any of them is opened."""

    models: Sequence[Model]
    source: Source
    roles: Roles
    classes: Classes
    rows: int  # Of the model that has most.
    score_width: int  # As far as can be told without opening every model.
    positive_share: float
    slice_count: int
    slice_bytes: float  # Of one slice's values, on average.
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
    from .filters.applying import filtered

    table = filtered(table, where, workspace)
    if not table.rows:
        raise InputError(f"No row of {table.name} passes `where`. Check its values and their case.")
    return table
