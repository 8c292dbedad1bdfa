"""Runs with several labels or classes, in each of the three layouts."""

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...core.arrays import Array
from ...errors import InputError, listing, quoted
from ...names import lookup, natural_key
from ..classes import class_name
from ..columns import Origin, ScoreColumn
from ..dataset import Dataset, LabelOutline, Model, RunInput
from ..files.finding import Finder, Source
from ..ids.alignment import Aligner
from ..label_set import LabelSet, label_names
from ..labelled_scores import decode
from ..labels import Classes, is_same_value
from ..matching import Match, NoScoresFit, find_matches
from ..matrix import matrix_dtype
from ..table import Table
from . import long
from .model_files import ModelFiles
from .model_inputs import named_inputs

ONLY_MODEL = "model"  # The name of one whose columns give none.


@dataclass(frozen=True)
class _Reading:
    """How a run's labels and scores are read."""

    given: RunInput
    classes: Sequence[Any]
    only_matrices: bool  # The classes are a guess, which nothing else would bear out.

    @functools.cached_property
    def names(self) -> list[str]:
        return label_names(self.given.table, self.given.roles, self.classes)

    @functools.cached_property
    def only_label(self) -> int | None:
        """Where the run has one binary label after all, its place."""
        positive = self.given.options.positive
        if len(self.classes) != 2 or positive is None:
            return (
                len(self.names) - 1
                if len(self.classes or self.names) <= 1 + bool(self.classes)
                else None
            )
        for place, value in enumerate(self.classes):
            if is_same_value(value, positive) or is_same_value(positive, value):
                return place
        raise InputError(f"`positive` must be one of the `classes`, not {quoted(positive)}.")

    def labels(self, table: Table) -> LabelSet:
        given = self.given
        if len(self.classes) > 2 and given.options.positive is not None:
            raise InputError(
                "With more than two classes, each is positive in turn. Leave `positive` out."
            )
        return LabelSet.read(table, given.roles, self.classes, given.options, given.workspace)

    def matches(self, table: Table, taken: Sequence[str]) -> dict[str, Match]:
        given = self.given
        found = find_matches(
            table, taken, self.names, given.roles.patterns, given.options, given.workspace
        )
        if self.only_matrices and any(len(match.columns) > 1 for match in found.values()):
            raise NoScoresFit("The scores are not one matrix.")
        return found

    def open(
        self, table: Table, match: Match, labels: LabelSet, sources: Array | None = None
    ) -> ScoreColumn:
        scores = decode(table, match, labels, self.given.options, sources)
        if self.only_label is None:
            return scores
        return scores.of_label(self.only_label, self._only_truth(labels))

    @functools.cached_property
    def _truths(self) -> "weakref.WeakKeyDictionary[LabelSet, Any]":
        return weakref.WeakKeyDictionary()

    def _only_truth(self, labels: LabelSet) -> Any:
        if labels not in self._truths:
            assert self.only_label is not None
            self._truths[labels] = replace(
                labels.truth(self.only_label), unit_ids=None, sliced_unit_ids=None
            )
        return self._truths[labels]

    def dataset(self, labels: LabelSet, models: list[Model], table: Table, match: Match) -> Dataset:
        """`table` and `match` are those of any one model."""
        is_softmax = bool(self.classes) and self.given.options.logits
        width = 8 if is_softmax else matrix_dtype(table, match.columns).itemsize
        dataset = Dataset.of(self.given, labels.densest, models, width)
        if self.only_label is None:
            return replace(dataset, labels=LabelOutline(self.names, bool(self.classes), match.by))
        values = labels.labels[self.only_label].values
        if self.classes:
            values = Classes(
                *map(class_name, (self.classes[self.only_label], self.classes[1 - self.only_label]))
            )
        return replace(dataset, classes=values)


def open_several(
    given: RunInput, finder: Finder, classes: Sequence[Any], only_matrices: bool = False
) -> Dataset:
    reading = _Reading(replace(given, table=given.table.with_matrices()), classes, only_matrices)
    if given.options.model_column:
        return _open_long(reading)
    return _open_wide(reading) if given.options.models is None else _open_per_model(reading, finder)


def _title(match: Match) -> str:
    return match.columns[0] + "..." * (len(match.columns) > 1)


def _open_wide(reading: _Reading) -> Dataset:
    given, table = reading.given, reading.given.table
    matches = reading.matches(table, given.roles.names)
    if given.options.id:
        table = Aligner(table, given.options, given.workspace).labels
    labels = reading.labels(table)
    models = [
        Model(
            name or ONLY_MODEL, functools.partial(reading.open, table, match, labels), _title(match)
        )
        for name, match in matches.items()
    ]
    return reading.dataset(labels, models, table, next(iter(matches.values())))


def _open_per_model(reading: _Reading, finder: Finder) -> Dataset:
    given = reading.given
    inputs = named_inputs(given.options.models, given.source, finder)
    files = ModelFiles(given, len(inputs))
    sources = {
        name: functools.cache(functools.partial(finder.source, inputs[name].data, name))
        for name in sorted(inputs, key=natural_key)
        if not inputs[name].holds_the_labels
    }
    if not sources:
        raise InputError("`models` names no file or folder of scores. Check the pattern.")

    def matches(table: Table) -> dict[str, Match]:
        """A model's scores may have its labels' own names."""
        taken = [own for name in given.roles.others if (own := lookup(name, table.columns))]
        found = reading.matches(table, taken)
        if len(found) > 1 and "" in found:  # Then those are copies of the labels.
            del found[""]
        if len(found) > 1 and not (given.options.scores or given.roles.patterns):
            raise InputError(
                f"{table.name} has the scores of several models: {listing(found, len(found))}. "
                "Choose with `scores`."
            )
        return found

    def survey() -> tuple[Table, dict[str, Match]]:
        errors = []
        for find in sources.values():
            try:
                return (table := files.open(find()).with_matrices()), matches(table)
            except InputError as error:
                errors.append(error)
        raise errors[0]

    first, found = survey()
    labels = reading.labels(files.labels)

    def open_model(find: Callable[[], Source], own: str | None) -> ScoreColumn:
        table = files.open(source := find()).with_matrices()
        present = matches(table)
        if len(present) > 1 if own is None else own not in present:
            raise InputError(
                f"Unlike {first.name}, {table.name} has {listing(present, len(present))}."
            )
        table, alignment = files.line_up(table)
        match = next(iter(present.values())) if own is None else present[own]
        rows = alignment.reordering.sources() if alignment.reordering else None
        scores = reading.open(table, match, labels, rows)
        doubts = [
            *(scores.origin.doubts if scores.origin else ()),
            *files.doubts_on_the_order(source),
        ]
        dropped = "; ".join(filter(None, (alignment.note, scores.dropped))) or None
        return replace(
            scores, origin=Origin(_title(match), len(source.files), doubts), dropped=dropped
        )

    models = [
        Model(
            name if own is None else f"{name}/{own}",
            functools.partial(open_model, find, own),
            None,
            name,
            find,
        )
        for name, find in sources.items()
        for own in (found if len(found) > 1 else [None])
    ]
    dataset = reading.dataset(labels, models, first, next(iter(found.values())))
    return files.describe(dataset, {name: inputs[name].data for name in sources})


def _open_long(reading: _Reading) -> Dataset:
    given = reading.given
    matches = reading.matches(given.table, given.roles.names)
    whole = reading.labels(given.table)  # A bad label or weight fails the run, not one model.
    parts = long.ModelParts(given, [name for match in matches.values() for name in match.columns])
    shared: weakref.WeakValueDictionary[str, LabelSet] = weakref.WeakValueDictionary()

    def open_model(name: str, match: Match) -> ScoreColumn:
        part, id_digest, note = parts.in_order(name)
        labels = reading.labels(part)
        labels = replace(labels, rows=replace(labels.rows, id_digest=id_digest))
        if not given.options.by:
            labels = shared.setdefault(labels.digest, labels)
        scores = reading.open(part, match, labels)
        return replace(scores, dropped="; ".join(filter(None, (note, scores.dropped))) or None)

    models = [
        Model(
            name if len(matches) == 1 else f"{name}/{own or ONLY_MODEL}",
            functools.partial(open_model, name, match),
            _title(match),
            name,
        )
        for name in parts.names
        for own, match in matches.items()
    ]
    dataset = reading.dataset(whole, models, given.table, next(iter(matches.values())))
    groups = min(dataset.group_count, parts.most_rows)
    sizes = {"rows": parts.most_rows, "group_count": groups, "opening_bytes": parts.sorting_bytes}
    return replace(dataset, shares_truth=False, **sizes)  # type: ignore[arg-type]
