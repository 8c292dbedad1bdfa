"""One file or folder for each model, with the labels in a table of their own."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, listing, quoted
from ..names import lookup, natural_key
from ..options import Options
from .alignment import Aligner
from .columns import ScoreColumn
from .dataset import Dataset, Model, apply_filter, role_columns, score_columns
from .filters import Filter
from .locations import DATA_SUFFIX, Location, is_data, matches, redact
from .opening import Source, is_path
from .scores import score_bytes, score_dtype
from .table import Table
from .truth import Truth
from .workspace import Workspace


def open_checkpoints(
    source: Source, labels: Table, options: Options, where: Filter | None, workspace: Workspace
) -> Dataset:
    found = _named_inputs(options.models, source, workspace)
    reader = _Reader(source, labels, options, where, workspace)
    finders = {
        name: functools.cache(functools.partial(Source.find, found[name], workspace, name))
        for name in sorted(found, key=natural_key)
    }
    columns, width = reader.survey(list(finders.values()))

    def model(name: str, column: str | None) -> Model:
        find = finders[name]
        return Model(
            name if column is None else f"{name}/{column}",
            lambda: reader.open(find(), column),
            lambda: find().identity(workspace),
        )

    models = [model(name, column) for name in finders for column in columns]
    held = reader.aligner.bytes_out_of_order if reader.aligner else 0
    truth = reader.truth
    facts = reader.roles[0], len(truth), width, truth.positive_share, truth.slice_count
    inputs = {
        name: data.uri if isinstance(data, Location) else data for name, data in found.items()
    }
    return Dataset(models, source, *facts, opening_bytes=2 * held, model_inputs=inputs)


def _named_inputs(models: Any, labels: Source, workspace: Workspace) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = [(str(name), data) for name, data in models.items()]
    else:
        patterns = list(models) if isinstance(models, list | tuple) else [models]
        if not all(map(is_path, patterns)):
            raise InputError("`models` must be paths or globs, or a dict from names to inputs.")
        own = {str(file) for file in labels.files}
        named = [item for pattern in patterns for item in _expand(str(pattern), own, workspace)]
    found: dict[str, Any] = {}
    for name, data in named:
        if name in found and str(found[name]) != str(data):
            raise InputError(
                f"Both {redact(str(found[name]))} and {redact(str(data))} would be called "
                f"{quoted(name)}. Name them yourself, as in `models` NAME=PATH."
            )
        found[name] = data
    if not found:
        raise InputError("`models` names no file or folder of scores. Check the pattern.")
    return found


def _expand(pattern: str, label_files: set[str], workspace: Workspace) -> list[tuple[str, Any]]:
    name, equals, path = pattern.partition("=")
    try:
        found = matches(Location.parse(pattern))
    except InputError:
        if not (name and equals and path) or "/" in name:
            raise
        return [(name, path)]
    return [
        (DATA_SUFFIX.sub("", "/".join(parts or location.path.split("/")[-1:])), location)
        for location, parts in found
        if not parts
        or (str(location) not in label_files and is_data(location, location.info(), workspace))
    ]


@dataclass
class _Reader:
    source: Source
    labels: Table
    options: Options
    where: Filter | None
    workspace: Workspace

    def __post_init__(self) -> None:
        options, workspace = self.options, self.workspace
        self.roles = role_columns(self.labels, options)
        self._unfiltered = functools.cache(lambda: self.source.open(workspace))
        self._usual_column: str | None = None
        self.aligner = None
        if options.id:
            unfiltered = self._unfiltered if self.where else None
            keep_first = options.duplicates == "first"
            self.aligner = Aligner(self.labels, options.id, keep_first, unfiltered, workspace)
            self.labels = self.aligner.labels
        else:
            workspace.tell(
                "Scores are paired with labels by position. To match them by id, give `id`.",
                warning=True,
            )
        self.truth = Truth.read(self.labels, options, workspace)

    def _scores(self, table: Table) -> list[str]:
        taken = [found for name in self.roles if (found := lookup(name, table.columns))]
        names = score_columns(table, taken, self.options, self.where, self.workspace)
        if len(names) > 1 and not self.options.scores:  # A guess could rename every model later.
            raise InputError(
                f"{table.name} has several columns that could be scores: "
                f"{listing(names, len(names))}. Choose with `scores`."
            )
        return names

    def survey(self, finders: list[Callable[[], Source]]) -> tuple[list[str | None], int]:
        """From the first readable model: its score columns, or None for one, and their width."""
        errors = []
        for find in finders:
            try:
                table = find().open(self.workspace)
            except InputError:
                continue
            try:
                names = self._scores(table) if table.rows else []
                for name in self.options.id:
                    table.find(name)
                widths = [score_bytes(score_dtype(table, name)) for name in names]
            except InputError as error:
                errors.append(error)
                continue
            if names:
                self._usual_column = names[0]
                return ([None] if len(names) == 1 else [*names]), max(widths)
        if errors:
            raise errors[0]
        return [None], 4

    def open(self, source: Source, column: str | None) -> ScoreColumn:
        table = source.open(self.workspace, self.where)
        filterable = self.where and all(lookup(name, table.columns) for name in self.where.columns)
        table = apply_filter(table, self.where if filterable else None, self.workspace)
        names = self._scores(table) if column is None else [table.find(column)]
        if len(names) > 1:
            raise InputError(f"{table.name} has several columns of scores. Name one with `scores`.")
        if column is None and self._usual_column not in (None, names[0]):
            self.workspace.tell(
                f"The scores of {table.name} are taken from {quoted(names[0])}, but those of "
                f"other models from {quoted(self._usual_column)}.",
                warning=True,
            )
        dtype, note = score_dtype(table, names[0]), None
        if self.aligner:
            table, note = self.aligner.align(table, names[0], dtype)
        elif table.rows != self.labels.rows:
            table = self._by_position(table)
        return ScoreColumn(self.truth, self.truth.restrict(table), names[0], dtype, note)

    def _by_position(self, table: Table) -> Table:
        """A model may have scored every row of the labels, before `where` chose some."""
        if self.where and table.rows == self._unfiltered().rows:
            from .filtering import passing_rows

            return table.select(passing_rows(self._unfiltered(), self.where, self.workspace))
        raise InputError(
            f"{table.name} has {table.rows:,} rows, but {self.labels.name} has "
            f"{self.labels.rows:,}, so they cannot be paired by position. Give `id`."
        )
