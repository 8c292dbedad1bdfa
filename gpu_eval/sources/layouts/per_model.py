"""One file or folder for each model, with the labels in a table of their own."""

import functools
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import InputError, listing, quoted
from ...messages import Message
from ...names import lookup, natural_key
from .. import doubts
from ..budget import RowValues
from ..columns import IN_THE_LABELS_ORDER, Origin, ScoreColumn
from ..dataset import Dataset, Model, RunInput
from ..files.finding import Finder, Source
from ..ids.alignment import Alignment
from ..ids.reordering import Reordering
from ..labels import read_labels
from ..roles import guess_scores, holds_fractions, sounds_like_scores, usual_labels
from ..scores import holds_two_logits, score_dtype, score_width
from ..table import ONLY_ARRAY, Table
from .model_files import ModelFiles
from .model_inputs import named_inputs

KEPT_SHARE = 0.25  # Of the scratch folder's free space, for scores that have been put in order.


def open_per_model(given: RunInput, finder: Finder) -> Dataset:
    inputs = named_inputs(given.options.models, given.source, finder)
    reader, notices = _Reader(given, len(inputs)), given.workspace.notices
    sources = {
        name: functools.cache(functools.partial(finder.source, inputs[name].data, name))
        for name in sorted(inputs, key=natural_key)
    }
    with_labels = [name for name in sources if inputs[name].holds_the_labels]
    survey = reader.survey(find for name, find in sources.items() if name not in with_labels)
    for name in with_labels:
        if not reader.labels_hold_a_model(survey):
            notices.add(f"{inputs[name].data} holds the labels, and is not a model.")
            del sources[name]
    if not sources:
        raise InputError("`models` names no file or folder of scores. Check the pattern.")
    if not survey.columns:
        survey = reader.survey(sources.values())

    def model(name: str, column: str | None) -> Model:
        find, title = sources[name], name if column is None else f"{name}/{column}"
        return Model(title, lambda: reader.open(find(), column, survey), column, name, source=find)

    columns = survey.columns if len(survey.columns) > 1 else [None]
    places = {name: inputs[name].data for name in sources}
    models = [model(name, column) for name in sources for column in columns]
    dataset = Dataset.of(given, reader.truth, models, survey.score_width)
    return reader.files.describe(dataset, places)


class _Survey(NamedTuple):
    """The score columns of the first model that can be read."""

    columns: list[str]
    score_width: int = 4


class _Reader:
    """The reader of a run's models: it opens their tables, and lines them up with the labels."""

    def __init__(self, given: RunInput, models: int) -> None:
        self.given, self.roles, self.files = given, given.roles, ModelFiles(given, models)
        self._kept: dict[tuple[int, str | None], ScoreColumn] = {}
        self.options, self.workspace = given.options, given.workspace
        self.labels, self.aligner = self.files.labels, self.files.aligner
        self.truth = given.read_truth(self.labels)

    @functools.cached_property
    def _all_labels(self) -> RowValues:
        return self._is_positive(self.labels, self.roles.label)

    def _is_positive(self, table: Table, name: str) -> RowValues:
        positive, ignored = self.options.positive, self.options.ignore_label
        return read_labels(table, name, positive, self.workspace, ignored).is_positive

    def _namesake(self, table: Table) -> str | None:
        """A model's column that is named as the label is, yet holds scores: Edema for Edema."""
        name = lookup(self.roles.label, table.columns)
        if name is None or self.options.scores or not holds_fractions(table, name):
            return None
        values = doubts.sampled_scores(table, name)
        return name if values is not None and (np.abs(values - values.round()) > 0).any() else None

    def _scores(self, table: Table) -> list[str]:
        taken = [found for name in self.roles.names if (found := lookup(name, table.columns))]
        if table.shards and table.shards[0].has_plain_pairs:  # The labels' array has that name too.
            taken = [name for name in taken if name != ONLY_ARRAY]
        if namesake := self._namesake(table):
            rivals = guess_scores(table, [name for name in table.columns if name not in taken])
            if all(lookup(name, self.labels.columns) for name in rivals):  # Other labels' scores.
                return [namesake]
        names = self.given.find_scores(table, taken)
        if len(names) > 1 and not self.options.scores:  # A guess could rename every model later.
            raise InputError(
                f"{table.name} has several columns that could be scores: "
                f"{listing(names, len(names))}. Choose with `scores`, or if they are one "
                "model's classes, give `classes`."
            )
        return names

    def survey(self, sources: Iterable[Callable[[], Source]]) -> _Survey:
        errors = []
        for find in sources:
            try:
                table = self.files.outline(find())
            except InputError:
                continue
            try:
                names = self._scores(table) if table.rows else []
                for name in self.options.id:
                    table.find(name)
                widths = [score_width(score_dtype(table, name)) for name in names]
            except InputError as error:
                errors.append(error)
                continue
            if names:
                return _Survey(names, max(widths))
        if errors:
            raise errors[0]
        return _Survey([])

    def labels_hold_a_model(self, survey: _Survey) -> bool:
        """Whether the table of labels has scores too, as when every model's file has the labels."""
        free = [name for name in self.labels.columns if name not in self.roles.names]
        if survey.columns and all(lookup(name, free) for name in survey.columns):
            return True
        if self.options.scores:
            return not survey.columns and any(lookup(name, free) for name in self.options.scores)
        return any(map(sounds_like_scores, guess_scores(self.labels, free)))

    def open(self, source: Source, column: str | None, survey: _Survey) -> ScoreColumn:
        if kept := self._kept.get(key := (id(source), column)):
            return kept
        table = self.files.open(source)
        name, *more = self._scores(table) if column is None else [table.find(column)]
        if more:
            raise InputError(f"{table.name} has several columns of scores. Name one with `scores`.")
        dtype, classes = score_dtype(table, name), self.truth.classes
        table, alignment = self.files.line_up(table)
        found = [
            *self._doubts_on_the_column(table, name, survey),
            *doubts.about_the_scores(table, [name], self.roles, classes, self.options),
            *self._doubts_on_the_pairing(source, table, name),
            *self._doubts_on_its_labels(table, name, alignment),
        ]
        origin, two_logits = (
            Origin(name, len(source.files), found),
            holds_two_logits(table, name, self.options.logits),
        )
        scores = ScoreColumn(self.truth, table, name, dtype, alignment.note, origin, two_logits)
        if alignment.reordering:
            scores = alignment.reordering.of_scores(scores)
            scores.row_order = IN_THE_LABELS_ORDER
        scores = replace(scores, table=self.truth.restrict(scores.table))
        if isinstance(alignment.reordering, Reordering) and self._has_room_to_keep(scores):
            self._kept[key] = scores
        return scores

    def _has_room_to_keep(self, scores: ScoreColumn) -> bool:
        """The best is known only after all are evaluated, and ids are slow to match again."""
        if self.options.baseline != "best":
            return False
        size = (len(self._kept) + 1) * self.labels.rows * score_width(scores.dtype)
        free = shutil.disk_usage(self.options.scratch or tempfile.gettempdir()).free
        return size <= KEPT_SHARE * free

    def _doubts_on_the_column(self, table: Table, name: str, survey: _Survey) -> Iterator[Message]:
        taken = f"The scores of {table.name} are taken from {quoted(name)}"
        if survey.columns and name not in survey.columns:
            usual = quoted(survey.columns[0])
            yield Message(f"{taken}, but those of other models from {usual}.", "other columns")
        if (namesake := self._namesake(table)) not in (None, name):
            doubt = f"{taken}, but its {quoted(namesake)} may hold them."
            yield Message(f"{doubt} Name the right one with `scores`.", "namesakes")

    def _doubts_on_the_pairing(self, source: Source, table: Table, name: str) -> Iterator[Message]:
        if self.aligner:
            return
        indexes = self.labels.pandas_indexes([self.roles.label])
        if theirs := table.pandas_indexes([name]):
            yield from doubts.about_pandas_indexes(indexes | {table.name: theirs[name]})
        yield from self.files.doubts_on_the_order(source)

    def _doubts_on_its_labels(self, table: Table, name: str, order: Alignment) -> Iterator[Message]:
        """Where a model's file has the labels too, they test the pairing."""
        same = lookup(self.roles.label, table.columns)
        copies = [copy for copy in ([same] if same else usual_labels(table)) if copy != name]
        if len(copies) != 1 or (not same and lookup(copies[0], self.labels.columns)):
            return
        with suppress(InputError):  # Then it is no copy, and a column that the run does not use.
            theirs = self._is_positive(table, copies[0])
            ours = self._all_labels if self.truth.masks else self.truth.positive
            if order.reordering:
                theirs = order.reordering.apply(theirs.chunks(), bool)
            pairs = zip(theirs.chunks(), ours.chunks(), strict=True)
            if differing := sum(np.count_nonzero(a != b) for a, b in pairs):
                yield Message(
                    f"Column {quoted(copies[0])} of {table.name} contradicts column "
                    f"{quoted(self.roles.label)} of {self.labels.name} in {differing:,} of "
                    f"{ours.length:,} rows. Unless it holds predictions, the rows are paired "
                    f"wrongly: {'check' if self.aligner else 'give'} `id`.",
                    "contradicted labels",
                )
