"""Opening each model's own table, and aligning its rows with the labels."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...core.arrays import Array
from ...errors import AmbiguousInput, InputError, quoted, remedy
from ...names import lookup
from ..budget import RowValues
from ..dataset import Dataset, RunInput, apply_filter
from ..files.finding import Source, pattern_below
from ..files.locations import Location, redact
from ..formats.opening import TableNeeds, open_table
from ..join.alignment import Aligner, Alignment
from ..rules import pairing
from ..rules.matching import Match
from ..rules.roles import usual_labels
from ..rules.row_keys import RowKey, require_one_order, row_keys
from ..table import FILE_COLUMN, Table


def _row_counts(rows: int, unfiltered: Callable[[], Table] | None) -> Iterator[int]:
    """Yield the labels' row count after `where`, and then before it."""
    yield rows
    if unfiltered:
        yield unfiltered().rows


class ModelFiles:
    """The labels and settings with which every model's table is opened, aligned and checked."""

    def __init__(self, given: RunInput, models: int) -> None:
        self._given, self._options, self._workspace = given, given.options, given.workspace
        self._where, self._models = given.needs.where, models
        self._shared: RowValues | None = None
        whole = replace(given.needs, where=None)
        self._unfiltered = functools.cache(lambda: open_table(given.source, given.workspace, whole))
        self._match_with(given.table, self._where is not None)
        self._all_rows = self.labels.rows
        unfiltered = self._unfiltered if self._where else None
        label_rows = functools.partial(_row_counts, self._all_rows, unfiltered)
        ids, text_ids = self._options.id, self.aligner.text_ids if self.aligner else ()
        self._needs = TableNeeds(
            self._where,
            ids,
            text_ids,
            [*given.needs.others, *(self._where.columns if self._where else ())],
            guesses_scores=not self._options.scores,
            label_rows=None if ids else label_rows,
            keeps_all=not ids,
        )

    def _match_with(self, labels: Table, is_a_subset: bool) -> None:
        self.labels, self.aligner = labels, None
        if self._options.id:
            every, names = self._unfiltered if is_a_subset else None, self._given.roles.labels
            self.aligner = Aligner(
                labels, names, self._options, self._workspace, self._models, every
            )
            self.labels = self.aligner.labels

    def keep_only(self, rows: RowValues) -> None:
        """Leave out some rows of the labels, and with them those rows of every model."""
        self._shared = rows
        self._match_with(self.labels.select(rows), is_a_subset=True)

    def outline(self, source: Source) -> Table:
        """Open a model's table without reading any rows for the filter."""
        return open_table(source, self._workspace, replace(self._needs, where=None))

    def open(self, source: Source) -> Table:
        """Open a model's table, and apply `where` if the table has the columns that it tests."""
        table, where = open_table(source, self._workspace, self._needs), self._where
        self._refuse_a_folder_of_models(source, table)
        filterable = where and all(lookup(name, table.columns) for name in where.columns)
        return apply_filter(table, where if filterable else None, self._workspace)

    def _refuse_a_folder_of_models(self, source: Source, table: Table) -> None:
        """Refuse a model of several files that each have as many rows as the labels."""
        sizes = {sum(shard.group_rows) for shard in table.shards}
        if len(table.shards) < 2 or len(sizes) > 1 or self._all_rows < 2:
            return
        if sizes != {self._unfiltered().rows if self._where else self._given.table.rows}:
            return
        folder, varying = pattern_below(source.files)
        shared = folder.removeprefix(str(source.roots[0]))
        given = self._options.models
        given = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
        top = source.name if isinstance(given, Mapping | list | tuple) else redact(str(given))
        raise AmbiguousInput(
            f"Each of the {len(table.shards):,} files of {table.name} has as many rows as the "
            "labels, so each seems to be a model of its own.",
            remedy("in place of the present pattern", models=f"{top.rstrip('/')}{shared}{varying}"),
        )

    def line_up(self, table: Table) -> tuple[Table, Alignment]:
        """Pair a model's rows with the labels by id or by position, or raise if that fails."""
        if self.aligner:
            return table, self.aligner.align(table)
        # A model may have scored every row of the labels, before `where` chose some.
        if table.rows != self._all_rows and self._where and table.rows == self._unfiltered().rows:
            from ..filters.applying import passing_rows

            table = table.select(passing_rows(self._unfiltered(), self._where, self._workspace))
        if table.rows == self._all_rows:
            return table.select(self._shared) if self._shared else table, Alignment()
        advice = "Give `id`."
        if table.rows % self._all_rows == 0:
            shape = self._all_rows, table.rows // self._all_rows
            advice = f"If it has {shape[1]} scores for each row, reshape it to {shape}."
        raise InputError(
            f"{table.name} has {table.rows:,} rows, but {self.labels.name} has "
            f"{self._all_rows:,}, so they cannot be paired by position. {advice}"
        )

    def require_right_pairing(
        self, source: Source, table: Table, match: Match, alignment: Alignment
    ) -> None:
        """Refuse the pairing if other columns, indexes or the order of the files contradict it."""
        labels_agree = self._require_equal_labels(table, match, alignment)
        if self.aligner:
            return
        ours = self.labels.pandas_indexes([self._given.roles.label])
        if theirs := table.pandas_indexes(match.columns[:1]):
            pairing.require_equal_indexes(ours | {table.name: theirs[match.columns[0]]})
        is_confirmed = self._require_equal_columns(table, match, labels_agree)
        if labels_agree:
            return
        if keys := row_keys(table, match.columns[0], match.columns, implied=False):
            require_one_order(self._row_keys, keys)
        if not is_confirmed:
            _require_one_order_of_files(self._given.source, source)

    @functools.cached_property
    def _row_keys(self) -> list[RowKey]:
        roles = self._given.roles
        return row_keys(self.labels, roles.label, roles.labels, implied=True)

    def _shared_columns(self, table: Table, match: Match) -> dict[str, str]:
        """Map the labels' columns to the model's of the same name, apart from labels and scores."""
        skipped = {*self._given.roles.labels, *match.columns, FILE_COLUMN}
        theirs, ours = table.with_matrices().columns, self.labels.with_matrices().columns
        found = ((lookup(name, ours), name) for name in theirs if name not in skipped)
        return {own: name for own, name in found if own and own not in skipped}

    def _refusal(self, table: Table, match: Match, column: str) -> AmbiguousInput:
        ids = pairing.id_like_columns(self.labels, self._given.roles.labels)
        shared = [name for name in self._shared_columns(table, match) if name in ids]
        shared.sort(key=lambda name: name != column)
        return pairing.row_order_error(self.labels, table, column, shared)

    def _require_equal_columns(self, table: Table, match: Match, labels_agree: bool) -> bool:
        """Refuse shared columns that disagree, and return whether any confirmed the pairing.

        Once the labels agree, each score has its right label. Only ids and the columns that the run
        uses are then compared, since the rest may be the model's own, such as its predictions.
        """
        ours, theirs, is_confirmed = self.labels.with_matrices(), table.with_matrices(), False
        for own, name in self._shared_columns(table, match).items():
            if labels_agree and own not in (*self._given.roles.others, *self._id_like_columns):
                continue
            with suppress(pa.ArrowException):
                if (agrees := pairing.columns_agree(ours, own, theirs, name)) is None:
                    continue
                if not pa.types.is_nested(theirs.columns[name].type) and (
                    pairing.is_constant(theirs, name) or pairing.is_constant(ours, own)
                ):
                    continue  # It describes the file, as a step or a date does.
                if not agrees:
                    raise self._refusal(table, match, own)
                is_confirmed = True
        return is_confirmed

    @functools.cached_property
    def _id_like_columns(self) -> list[str]:
        return pairing.id_like_columns(self.labels, ())

    def _require_equal_labels(self, table: Table, match: Match, alignment: Alignment) -> bool:
        """Return whether the model's table has a copy of the labels that agrees with them."""

        def reorder(chunks: Iterator[Array]) -> Iterator[Array]:
            moving = alignment.reordering
            return moving.apply(chunks, float).chunks() if moving else chunks

        agree = False
        for label, copy in self._copies_of_labels(table, match):
            found = None
            if pa.types.is_nested(self.labels.holding([label]).columns[label].type):
                tables = self.labels.with_matrices(), label, table.with_matrices(), copy
                same = None if alignment.reordering else pairing.columns_agree(*tables)
                found = None if same is None else (int(not same), False)
            else:
                with suppress(InputError, pa.ArrowException):  # The run does not use that column.
                    found = pairing.LabelCopies(self.labels, label).compare(table, copy, reorder)
            if found and found[0]:
                self._report_differing_labels(table, match, label, copy, *found)
            agree |= bool(found and not found[0])
        return agree

    def _copies_of_labels(self, table: Table, match: Match) -> list[tuple[str, str]]:
        """Return each label column with the model's column that should be a copy of it."""
        labels, columns = self._given.roles.labels, table.with_matrices().columns
        copies = [(label, copy) for label in labels if (copy := lookup(label, columns))]
        if not copies and len(labels) == len(usual := usual_labels(table)) == 1:
            copies = [(labels[0], usual[0])] * (not lookup(usual[0], self.labels.columns))
        return [(label, copy) for label, copy in copies if copy not in match.columns]

    def _report_differing_labels(
        self, table: Table, match: Match, label: str, copy: str, rows: int, is_a_shuffle: bool
    ) -> None:
        """Refuse a model whose copy of the labels differs, or only add a notice.

        A notice is enough if `id`, `label` and `scores` are all given, and the copy is not a
        shuffle.
        """
        if not self.aligner:
            error = self._refusal(table, match, copy)
            if is_a_shuffle and not error.remedies and not table.shards[0].is_in_memory:
                raise AmbiguousInput(
                    f"{error.fact} Or evaluate each file on its own labels: give the models' files "
                    f"as the data, and {FILE_COLUMN} as `model_column`."
                )
            raise error
        fact = (
            f"Column {quoted(copy)} of {table.name} contradicts column {quoted(label)} of "
            f"{self.labels.name} in {rows:,} of {self.labels.rows:,} rows."
        )
        if is_a_shuffle:
            raise AmbiguousInput(
                f"{fact} It holds the same labels in another order, so the ids do not name the "
                "same rows in both tables. Check `id`."
            )
        if not (self._options.scores and self._options.label):
            scores = list(match.columns) if len(match.columns) > 1 else match.columns[0]
            named = {
                "label": self._options.label or label,
                "scores": self._options.scores or scores,
            }
            raise AmbiguousInput(
                f"{fact} Check that `id` names the same rows in both tables.",
                remedy("if it does, and that column holds predictions or outdated labels", **named),
            )
        self._workspace.notices.add(f"{fact} It is not used.", kind="other labels")

    def describe(self, dataset: Dataset, places: Mapping[str, Any]) -> Dataset:
        """Add to the dataset the memory that joining takes, and where each model's input is."""
        return replace(
            dataset,
            opening_bytes=self.aligner.bytes_for_each_model if self.aligner else 0,
            matching_bytes=self.aligner.bytes_for_all_models if self.aligner else 0,
            model_inputs={n: p.uri if isinstance(p, Location) else p for n, p in places.items()},
        )


def _require_one_order_of_files(labels: Source, model: Source) -> None:
    """Refuse files whose order is ambiguous, unless both tables' files are numbered alike."""

    def numbers(source: Source) -> list[list[str]]:
        return [re.findall(r"\d+", path)[:1] for path in source.disputed_order]

    for source in [] if numbers(labels) == numbers(model) else [labels, model]:
        if ours := source.disputed_order:
            theirs = sorted(ours)
            start = next((at for at, path in enumerate(ours) if path != theirs[at]), 0)
            shown = slice(max(start - 1, 0), start + 2)
            raise AmbiguousInput(
                f"The files of {source.name} have one order by their numbers "
                f"({', '.join(ours[shown])}) and another by their letters "
                f"({', '.join(theirs[shown])}), which pyarrow follows. So their rows cannot be "
                "paired by position. Give `id`, or list the files one by one in the right order."
            )
