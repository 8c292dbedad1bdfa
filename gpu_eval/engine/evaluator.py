"""The story of one batch: read its scores, summarise them, and tabulate the summary."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..core.keys import codec_for
from ..core.query import Baseline, Query
from ..core.summary import Summary
from ..metrics.comparisons import pairing_table, unpaired
from ..metrics.operating_points import Choice
from ..metrics.questions import Cutoffs, model_query, slice_query
from ..metrics.sheet import ModelRows
from ..metrics.tabulation import Tabulation
from ..results.batch import BatchResults
from ..rules import THRESHOLD
from ..sources.columns import ScoreBatch, ScoreColumn
from .job import Job, Task
from .summarising import Summariser


@dataclass(frozen=True)
class Batch:
    """Open models of one task, with one truth and one type, that are worked on together."""

    names: Sequence[str]
    columns: Sequence[ScoreColumn]
    task: Task


class _Opponent(NamedTuple):
    """The baseline as a batch meets it: sorted, or else with the reason why they cannot pair."""

    baseline: Baseline | None = None
    problem: str | None = None


class Evaluator:
    """Turns batches into results, on one worker's backend. `recovery.py` deals with its errors."""

    def __init__(self, job: Job, summariser: Summariser) -> None:
        self.job, self.summariser, self._options = job, summariser, job.options
        self.models = {model.name: model for model in job.dataset.models}
        self.busy = threading.Lock()  # Held by the thread that is working with it.
        self._baselines: dict[str, tuple[str, Baseline | None]] = {}

    def evaluate(self, batch: Batch) -> BatchResults:
        scores = ScoreBatch(batch.columns)  # Read chunk by chunk, as the backend asks for them.
        summary = self.summariser.summarise(scores, self.prepare_query(batch))
        tables = {}
        if batch.task.evaluate:  # Else it is here only to be paired with the best.
            choice, sliced = self._choose_thresholds(batch, summary), None
            if self._options.by:  # Slices are judged at the thresholds of the whole.
                query = slice_query(self._options, choice.keys)
                sliced = self.summariser.summarise(scores, query, by_slice=True)
            tabulation = Tabulation(batch.names, batch.columns, self._options)
            tables = tabulation.tables(summary, choice, sliced)
        if batch.task.baseline is not None:
            tables["pairings"] = self._pairings(batch, summary)
        return BatchResults(batch.names, tables)

    def prepare_query(self, batch: Batch) -> Query:
        """What the backend is asked about the whole columns. A baseline is sorted on first use."""
        truth, options, query = batch.columns[0].truth, self._options, Query()
        if batch.task.evaluate:
            sizes = truth.slice_sizes.sum(axis=0)
            query = model_query(options, self._cutoffs(batch).keys, sizes, truth.totals)
        baseline = self._opponent(batch).baseline
        return replace(query, baseline=baseline, paired=options.delong) if baseline else query

    def _cutoffs(self, batch: Batch) -> Cutoffs:
        fixed = [rule.value for rule in self._options.at if rule.kind == THRESHOLD]
        given = self.job.given_thresholds
        thresholds = [*map(given.of, batch.names)] if given else [fixed]
        return Cutoffs(thresholds, len(batch.names), codec_for(batch.columns[0].dtype))

    def _choose_thresholds(self, batch: Batch, summary: Summary) -> Choice:
        if given := self.job.given_thresholds:
            return Choice.given(given.rules, self._cutoffs(batch), summary)
        codec = codec_for(batch.columns[0].dtype)
        return Choice.by_rules(self._options.at, self._cutoffs(batch), summary, codec)

    def _pairings(self, batch: Batch, summary: Summary) -> ModelRows:
        problem, models = self._opponent(batch).problem, len(batch.names)
        table = unpaired(models, problem) if problem else pairing_table(summary)
        return ModelRows.evenly(table, models)

    def _opponent(self, batch: Batch) -> _Opponent:
        if (name := batch.task.baseline) is None:
            return _Opponent()
        if name not in self._baselines:
            column = self.models[name].open()
            if self._options.missing == "drop":
                column = column.without_missing(True, self.job.workspace)
            baseline = self.summariser.baseline(column) if column.truth.totals.all() else None
            self._baselines[name] = column.truth.digest, baseline
        digest, baseline = self._baselines[name]
        if digest != batch.columns[0].truth.digest:
            return _Opponent(problem="the model and the baseline are not on the same rows")
        return _Opponent(baseline, None if baseline else "the rows have only one class")
