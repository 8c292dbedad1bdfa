"""Finding the column that says which rows belong together, when no option names one."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...names import lookup
from ...options import Options
from ..scores import sampled_scores
from ..table import Table
from ..workspace import Workspace
from .roles import Roles
from .usual_names import SUBJECTS, subject_of

SAMPLED_ROWS = 20_000


def guess_group(table: Table, roles: Roles, options: Options, workspace: Workspace) -> str | None:
    """Return the unused column that is named like a user, patient or session, and repeats."""
    named_scores = (lookup(name, table.columns) for name in options.scores)
    used = {*roles.labels, *roles.by, roles.weight, roles.value, *roles.model, *named_scores}
    used.update(roles.ids if len(roles.ids) == 1 else ())  # A part of an id may well repeat.
    subjects = {name: subject_of(name) for name in table.columns if name not in used}
    ranked = sorted((SUBJECTS.index(each), name) for name, each in subjects.items() if each)
    for _, name in ranked:
        with suppress(InputError, pa.ArrowException):  # An unused column cannot fail the run.
            if _holds_ids(table, name) and _repeats(table, name, roles.model, workspace):
                return name
    return None


def _holds_ids(table: Table, name: str) -> bool:
    """Return whether the column's values can be ids.

    Floats count if they are whole, since pandas stores integers with nulls that way.
    """
    column = table.columns[name]
    if column.problem or pa.types.is_nested(column.type) or pa.types.is_boolean(column.type):
        return False
    if not pa.types.is_floating(column.type):
        return True
    values = sampled_scores(table, name)
    return values is not None and not (np.abs(values - values.round()) > 0).any()


def _repeats(table: Table, name: str, model: Sequence[str], workspace: Workspace) -> bool:
    """Return whether the column has repeated values, and more than the two values of a flag.

    In a long table, they must repeat within a model.
    """
    from ..grouping import read_groups

    if not model and (sample := table.sample([name], SAMPLED_ROWS)):
        values = sample[0].drop_null()
        if 2 < len(values.unique()) < len(values) and not pa.types.is_floating(values.type):
            return True
    groups = read_groups(table, [name], workspace)
    if groups.distinct - groups.alone <= 2:
        return False
    return (
        read_groups(table, [name, *model], workspace) if model else groups
    ).distinct < table.rows
