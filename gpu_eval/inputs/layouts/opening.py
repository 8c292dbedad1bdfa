"""Opening a run's input, in whichever layout the options describe."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...errors import AmbiguousInput, BadValues, InputError, listing, quoted, remedy
from ...fields import COUNTERS, as_glob
from ...options import Options
from ..classes import distinct_labels, is_one_hot
from ..dataset import Dataset, RunInput, apply_filter
from ..files.finding import Finder, Source
from ..filters.parsing import Filter
from ..filters.partitions import may_match_partition
from ..formats.opening import TableNeeds, open_table
from ..label_set import label_names
from ..labels import rows_to_ignore
from ..readings import BinaryReading, MatrixReading, Reading
from ..rules.group_guessing import guess_group
from ..rules.matching import NoScoresFit
from ..rules.pooling import require_one_test_set
from ..rules.roles import Roles
from ..rules.unmarked_copies import require_no_unmarked_copies
from ..rules.usual_names import USUAL_LABELS
from ..table import FILE_COLUMN
from ..workspace import Workspace
from .wide import open_wide


def open_dataset(data: Any, options: Options, workspace: Workspace) -> Dataset:
    try:
        return _open_dataset(data, options, workspace)
    except BadValues as error:
        if not error.choices:
            raise
        raise AmbiguousInput(str(error), *error.choices) from None


def _open_dataset(data: Any, options: Options, workspace: Workspace) -> Dataset:
    where = None if options.where is None else Filter.parse(options.where)

    def partition_key(keys: Mapping[str, str | None]) -> object:
        """Keep links apart if they name another model (model=best) or pass `where` (day=latest)."""
        model = tuple(map(keys.get, options.model_columns))
        return model, not where or may_match_partition(where, keys)

    finder = Finder(workspace, partition_key)
    given = _open_labels(finder.source(data), options, where, workspace)
    require_one_test_set(given)
    may_guess = options.guesses_group and not options.group
    if may_guess and (name := guess_group(given.table, given.roles, options, workspace)):
        options, roles = replace(options, group=(name,)), replace(given.roles, group=[name])
        given = replace(given, options=options, roles=roles)
        if given.table.shards[0].is_text:  # Its keys are parsed as such, to keep 1.1 from 1.10.
            given = _open_labels(given.source, options, where, workspace)
    if options.is_wide:  # This follows the guess, since a group may tell apart repeated labels.
        require_no_unmarked_copies(given)
    if given.roles.bins:
        from ..slicing import with_quantiles

        given = replace(given, roles=with_quantiles(given.table, given.roles, workspace))
    if len(options.classes) > 2 or (given.roles.has_several_labels and not options.classes):
        _require_one_reading_of_logits(given)
        return _open_layout(MatrixReading(given, options.classes), finder)
    try:
        return _open_layout(BinaryReading(given), finder)
    except InputError as error:
        if options.classes or options.positive is not None:
            raise
        return _open_as_classes(given, finder, error)


def _require_one_reading_of_logits(given: RunInput) -> None:
    """Refuse logits beside one-hot labels, unless the options say which they are.

    Classes share a softmax, whereas labels have a sigmoid each. Only labels take `positive`.
    """
    options, roles, table = given.options, given.roles, given.table.with_matrices()
    is_said = options.classes or options.positive is not None or roles.patterns
    if options.logits and not is_said and is_one_hot(table, roles.labels):
        names = label_names(table, roles, ())
        raise AmbiguousInput(
            f"Each row of {table.name} has exactly one of its {len(names):,} labels, so they may "
            "be classes, whose logits are read differently.",
            remedy(
                "if they are classes, with a softmax over them",
                classes=names if len(roles.labels) > 1 else [*range(len(names))],
            ),
            remedy("if they are separate labels, with a sigmoid each", positive=1),
        )


def _open_labels(
    source: Source, options: Options, where: Filter | None, workspace: Workspace
) -> RunInput:
    """Open the table that holds the labels, find its columns' roles, and apply `where`."""
    keys = [*options.id, *options.by, *options.group, *options.model_columns]
    keys += [FILE_COLUMN] * (options.label == FILE_COLUMN)
    labels = [options.label] if isinstance(options.label, str) else options.label or USUAL_LABELS
    others = [
        *labels,
        *options.scores,
        *map(as_glob, options.scores),
        *filter(None, [options.weight, options.value]),
    ]
    settings = [
        name for name in options.model_columns if name in options.fields and name not in COUNTERS
    ]
    needs = TableNeeds(where, keys, settings, others, not options.scores and options.models is None)
    binned = [item.rpartition(":")[0] for item in options.by if ":" in item]
    pairs_rows = options.models is not None or (options.model_columns and options.pairs_rows)
    needs = replace(needs, binned=binned, keeps_all=bool(pairs_rows and not options.id))
    table = open_table(source, workspace, needs)
    roles = Roles.find(table, options)  # A misspelt name is worth telling before any rows are read.
    return RunInput(source, apply_filter(table, where, workspace), roles, options, needs, workspace)


def _open_layout(reading: Reading[Any], finder: Finder) -> Dataset:
    if reading.given.options.model_column:
        from .long import open_long

        return open_long(reading)
    if reading.given.options.models is not None:
        from .per_model import open_per_model

        return open_per_model(reading, finder)
    return open_wide(reading)


def _open_as_classes(given: RunInput, finder: Finder, error: InputError) -> Dataset:
    """Read a label of more than two values as classes, with a score for each from every model.

    If it has no more than two, raise `error`, which came from reading it as binary.
    """
    with suppress(InputError, pa.ArrowException):
        classes = distinct_labels(given.table, given.roles.label, given.options.ignore_label)
        if len(classes) > 2:
            given.workspace.notices.drop("skipped columns")
            try:
                return _open_layout(MatrixReading(given, classes), finder)
            except NoScoresFit as misfit:
                error = _more_than_two(given, classes, misfit)
            except InputError as other:
                error = other
    raise error


def _more_than_two(given: RunInput, classes: Sequence[Any], misfit: NoScoresFit) -> InputError:
    """Return the error for a label of more than two values whose scores do not fit its classes."""
    shown = listing(classes[:5], min(len(classes), 5)) + ", ..." * (len(classes) > 5)
    subject = f"Column {quoted(given.roles.label)} of {given.table.name}"
    fact = f"{subject} holds more than two labels: {shown}."
    remedies = rows_to_ignore(classes)
    if misfit.would_fit is not None:
        columns = listing(misfit.would_fit, len(misfit.would_fit))
        kind, more = ("logits", {"logits": True}) if misfit.needs_logits else ("scores", {})
        when = f"if {columns} are the {kind} of those classes"
        remedies.append(remedy(when, classes=list(classes), **more))
        fact += (
            " If they are classes, list them in `classes`. If there should be two, choose rows "
            "with `where`, or another column with `label`."
        )
    if remedies:
        return AmbiguousInput(fact, *remedies)
    advice = "Make it binary, keep two of them with `where`, or choose another column with `label`."
    as_classes = (
        misfit if misfit.is_about_a_matrix else "If they are classes, list them in `classes`."
    )
    return BadValues(fact, f"{advice} {as_classes}")
