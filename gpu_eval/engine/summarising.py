"""Getting a backend's summary of some columns, in memory or through the disk."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from ..core.contract import Backend, Footprint
from ..core.keys import codec_for
from ..core.query import Baseline, Query
from ..core.rows import Rows
from ..core.summary import Summary
from ..errors import InputError, RunError
from ..options import Options
from ..sources.columns import MissingScores, ScoreBatch, ScoreColumn
from ..sources.truth import Truth
from .memory import plan
from .progress import Progress


class SharedRows:
    """One copy of each truth's rows in memory, for all workers."""

    def __init__(self, numbered: bool) -> None:
        self._numbered = numbered
        self._rows: WeakKeyDictionary[Truth, dict[bool, Rows]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def get(self, truth: Truth, sliced: bool) -> Rows:
        with self._lock:
            known = self._rows.setdefault(truth, {})
            if sliced not in known:
                numbers = truth.row_numbers() if self._numbered else None
                count = truth.slice_count if sliced else 1
                known[sliced] = Rows(*truth.block(0, len(truth), sliced), count, numbers)
            return known[sliced]


@dataclass
class Summariser:
    """One worker's backend, with the worker's share of the memory."""

    backend: Backend
    _options: Options
    _share: plan.Plan
    _rows: SharedRows
    _progress: Progress

    def __post_init__(self) -> None:
        self._footprints: dict[int, Footprint] = {}
        self._started: dict[ScoreColumn, Callable[[], Summary]] = {}  # By their first column.
        self._ceiling = 2**63  # Scores at a time; falls whenever memory runs out all the same.

    def footprint(self, column: ScoreColumn) -> Footprint:
        width = codec_for(column.dtype).key.itemsize
        if width not in self._footprints:
            self._footprints[width] = self.backend.footprint(width, plan.is_ordered(self._options))
        return self._footprints[width]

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
        tried = len(columns) * len(columns[0].truth)
        if not self.models_that_fit(columns[0]):
            tried = self._capacity(columns[0])
        self._ceiling = min(self._ceiling, tried // 2)
        if self._ceiling < min(plan.LEAST_CAPACITY, len(columns[0].truth)):
            raise RunError(
                "Out of memory, even for the smallest batch. Free some, or use another backend."
            )

    def works_in_background(self, column: ScoreColumn) -> bool:
        """Whether another batch may start before such a one is finished."""
        in_one_pass = self.models_that_fit(column) > 0 and not self._options.by
        return in_one_pass and self.footprint(column).asynchronous

    def start_early(self, scores: ScoreBatch, query: Query) -> None:
        """Begin what `summarise` will be asked for."""
        self._started[scores.columns[0]] = self._start(scores, query, by_slice=False)

    def summarise(self, scores: ScoreBatch, query: Query, by_slice: bool = False) -> Summary:
        """Raises `MissingScores` if any score is NaN or null."""
        wait = self._started.pop(scores.columns[0], None) or self._start(scores, query, by_slice)
        summary = wait()
        has_nan = summary.holds_nan(codec_for(scores.dtype)).reshape(scores.models, -1).any(axis=1)
        if has_nan.any():
            raise MissingScores(np.flatnonzero(has_nan).tolist())
        return summary

    def _start(self, scores: ScoreBatch, query: Query, by_slice: bool) -> Callable[[], Summary]:
        scores, column = replace(scores, on_read=self._progress.read), scores.columns[0]
        if self.models_that_fit(column):
            return self.backend.start(self._rows.get(column.truth, by_slice), scores, query)
        self._refuse_to_spill(column)
        from .memory.spilling import Spill

        settings = self._capacity(column), self._options.scratch, self._progress.check_stop
        return Spill(self.backend, scores, query, by_slice, *settings).summarise

    def baseline(self, column: ScoreColumn) -> Baseline:
        if not self.models_that_fit(column):
            self._refuse_to_spill(column)
        rows = self._rows.get(column.truth, False)
        scores = ScoreBatch([column], self._progress.read)
        return self.backend.baseline(rows, scores, self._options.delong)

    def _capacity(self, column: ScoreColumn) -> int:
        footprint, width = self.footprint(column), codec_for(column.dtype).key.itemsize
        on_host = self._share.worker_bytes // plan.spilled_bytes(self._options, footprint, width)
        most = min(on_host, footprint.most_scores, self._ceiling, len(column.truth))
        return int(max(most, plan.LEAST_CAPACITY))

    def _refuse_to_spill(self, column: ScoreColumn) -> None:
        if plan.needs_whole_columns(self._options):
            raise InputError(
                f"With `baseline` or `bootstrap`, a whole column must fit in memory, and the "
                f"{len(column.truth):,} {column.dtype} scores of {column.table.name} do not. "
                "Raise `memory_limit`, or free the GPU's memory."
            )
