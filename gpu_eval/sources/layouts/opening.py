"""Opening a run's input, in whichever layout the options describe."""

from collections.abc import Mapping
from typing import Any

from ...options import Options
from .. import doubts
from ..dataset import Dataset, RunInput, apply_filter
from ..files.finding import Finder
from ..filters.parsing import Filter
from ..filters.partitions import may_match_partition
from ..formats.opening import Needs, open_table
from ..group_hints import hints_at_groups
from ..roles import Roles
from ..workspace import Workspace
from .wide import open_wide


def open_dataset(data: Any, options: Options, workspace: Workspace) -> Dataset:
    where = None if options.where is None else Filter.parse(options.where)

    def standing(keys: Mapping[str, str | None]) -> object:
        """A link such as model=best is a model of its own, and day=latest can be filtered for."""
        return keys.get(options.model_column or ""), not where or may_match_partition(where, keys)

    finder = Finder(workspace, standing)
    source = finder.source(data)
    keys = [*options.id, *options.by, *options.group, *filter(None, [options.model_column])]
    needs = Needs(where, keys)
    table = open_table(source, workspace, needs)
    roles = Roles.find(table, options)  # A misspelt name is worth telling before any rows are read.
    workspace.warnings.extend(doubts.about_the_label(table, roles, options))
    table = apply_filter(table, where, workspace)
    workspace.notices.extend(hints_at_groups(table, roles))
    given = RunInput(source, table, roles, options, needs, workspace)
    if options.model_column:
        from .long import open_long

        return open_long(given)
    if options.models is not None:
        from .per_model import open_per_model

        return open_per_model(given, finder)
    return open_wide(given)
