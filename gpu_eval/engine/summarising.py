"""Getting a backend's summary of some columns, in memory or through the disk."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.contract import Backend, Footprint
from ..core.keys import codec_for
from ..core.query import Baseline, Query
from ..core.summary import Summary
from ..errors import InputError, OutOfMemory
from ..options import Options
from ..sources.columns import MissingScores, ScoreBatch, ScoreColumn
from ..sources.dataset import Model
from .feeding import Feeder
from .held import Held, HeldInMemory
from .memory import plan
from .progress import Progress
from .shared_rows import SharedRows

if TYPE_CHECKING:
    from .memory.spilling import Room


class Summarised(NamedTuple):
    """A backend's answer, and with `Query.keep_sorted`, the batch to ask more of."""

    summary: Summary
    held: Held | None


@dataclass
class Summariser:
    """One worker's backend, with the worker's share of the memory."""

    backend: Backend
    _options: Options
    _share: plan.Plan
    _rows: SharedRows
    _progress: Progress
    feeder: Feeder | None = None  # Of a backend on a device.

    def __post_init__(self) -> None:
        self._footprints: dict[tuple[int, bool], Footprint] = {}
        self._started: dict[ScoreColumn, Callable[[], Summarised]] = {}  # By their first column.
        self._ceiling = 2**63  # Scores at a time; falls whenever memory runs out all the same.

    def footprint(self, column: ScoreColumn, spilled: bool = False) -> Footprint:
        width, truth = self._width(column, spilled), column.truth
        if (width, spilled) not in self._footprints:
            shape = plan.Shape(
                len(truth), truth.positive_share, truth.slice_count, truth.group_count
            )
            needs = plan.needs_of(self._options, shape, spilled)
            self._footprints[width, spilled] = self.backend.footprint(width, needs)
        return self._footprints[width, spilled]

    def _width(self, column: ScoreColumn, spilled: bool) -> int:
        """Columns that are paired on disk need equal blocks, whatever their types."""
        is_paired = spilled and self._options.baseline is not None
        return 8 if is_paired else codec_for(column.dtype).key.itemsize

    def block_rows(self, column: ScoreColumn) -> int:
        """How many of its rows are in memory at a time if it spills, and otherwise 0."""
        return 0 if self.models_that_fit(column) else self._capacity(column)

    def hold_alike(self, baseline: ScoreColumn, column: ScoreColumn) -> int:
        """Two columns are paired both in memory or both on disk. Returns their `block_rows`."""
        if self.block_rows(baseline) != self.block_rows(column):
            raise MemoryError  # So that the batch is cut up again.
        return self.block_rows(column)

    def models_that_fit(self, column: ScoreColumn) -> int:
        """How many such columns can be in memory at once; 0 if this one must spill."""
        footprint, rows = self.footprint(column), len(column.truth)
        positive_share = column.truth.positive_share
        for_rows = rows * plan.row_bytes(self._options, positive_share) / self._share.sharing
        each = rows * plan.working_bytes(self._options, footprint, positive_share)
        on_host = (self._share.worker_bytes - for_rows) // max(each, 1)
        return int(max(min(on_host, min(footprint.most_scores, self._ceiling) // rows), 0))

    def shrink(self, columns: Sequence[ScoreColumn]) -> None:
        """After `columns` ran out of memory."""
        for wait in self._started.values():  # What began under the old plan must begin again.
            wait()
        self._started.clear()
        if self.feeder and self.feeder.let_go():  # That may be enough.
            return
        tried = len(columns) * len(columns[0].truth)
        if not self.models_that_fit(columns[0]):
            tried = self._capacity(columns[0])
        self._ceiling = min(self._ceiling, tried // 2)
        if self._ceiling < min(plan.LEAST_CAPACITY, len(columns[0].truth)):
            raise OutOfMemory(
                "Out of memory, even for the smallest batch. Free some, or use another backend."
            )

    def works_in_background(self, column: ScoreColumn) -> bool:
        """Whether another batch may start before such a one is finished."""
        in_one_pass = self.models_that_fit(column) > 0 and not self._options.by
        return in_one_pass and self.footprint(column).asynchronous

    def open(self, model: Model) -> ScoreColumn:
        return self.feeder.open(model) if self.feeder else model.open()

    def start_early(self, scores: ScoreBatch, query: Query) -> None:
        """Begin what `summarise` will be asked for."""
        self._started[scores.columns[0]] = self._start(scores, query, by_slice=False)

    def summarise(self, scores: ScoreBatch, query: Query, by_slice: bool = False) -> Summarised:
        """Raises `MissingScores` if any score is NaN or null."""
        wait = self._started.pop(scores.columns[0], None) or self._start(scores, query, by_slice)
        summary, held = wait()
        has_nan = summary.holds_nan(codec_for(scores.dtype)).reshape(scores.models, -1).any(axis=1)
        if has_nan.any():
            raise MissingScores(np.flatnonzero(has_nan).tolist())
        return Summarised(summary, held)

    def _start(self, scores: ScoreBatch, query: Query, by_slice: bool) -> Callable[[], Summarised]:
        scores, column = replace(scores, on_read=self._progress.read), scores.columns[0]
        if not self.models_that_fit(column):
            if scores.models > 1:  # It was cut before the memory last shrank.
                raise MemoryError
            return functools.partial(self._spill, scores, query, by_slice)
        rows = self._rows.get(column.truth, by_slice)
        wait = self.backend.start(rows, scores, query)

        def finish() -> Summarised:
            summary = wait()
            held = (
                HeldInMemory(summary.sorted, column.truth.units(slice(0, len(rows)), by_slice))
                if query.keep_sorted
                else None
            )
            vars(summary).pop("sorted", None)  # The summary outlives the batch's memory.
            return Summarised(summary, held)

        return finish

    def _spill(self, scores: ScoreBatch, query: Query, by_slice: bool) -> Summarised:
        from .memory.held_on_disk import HeldOnDisk
        from .memory.spilling import Spill

        truth, room = scores.columns[0].truth, self._room(scores.columns[0])
        spill = Spill(room, truth, scores, query, by_slice)
        summary = spill.summarise()
        if not query.keep_sorted:
            return Summarised(summary, None)
        return Summarised(summary, HeldOnDisk(spill, self._rows.in_blocks(truth, room.capacity)))

    def baseline(self, column: ScoreColumn) -> Baseline:
        scores, truth = ScoreBatch([column], self._progress.read), column.truth
        if self.models_that_fit(column):
            return self.backend.baseline(self._rows.get(truth, False), scores, self._options.delong)
        from .memory.spilling import Spill
        from .memory.stored_curves import StoredCurve

        curve = StoredCurve(self._options.scratch)
        Spill(self._room(column), truth, scores, Query(), False, curve).summarise()
        return Baseline(curve, float(truth.totals[1]), None)

    def _room(self, column: ScoreColumn) -> "Room":
        from .memory.spilling import Room

        if self._options.bootstrap:
            raise InputError(
                f"With `bootstrap`, a whole column must fit in memory, and the "
                f"{len(column.truth):,} {column.dtype} scores of {column.table.name} do not. "
                "Raise `memory_limit`, or free the GPU's memory."
            )
        places = self._rows.memory, self._options.scratch
        return Room(self.backend, self._capacity(column), *places, self._progress.check_stop)

    def _capacity(self, column: ScoreColumn) -> int:
        footprint, width = self.footprint(column, True), self._width(column, True)
        on_host = self._share.worker_bytes // plan.spilled_bytes(self._options, footprint, width)
        most = min(on_host, footprint.most_scores, self._ceiling, len(column.truth))
        return int(max(most, plan.LEAST_CAPACITY))
