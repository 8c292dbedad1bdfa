"""One worker's job: from models to findings, with each failure kept to its own model."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..arrow import texts
from ..core.contract import Baseline, Query, Summary
from ..core.keys import codec_for
from ..errors import InputError
from ..metrics.comparisons import OTHER_ROWS, Findings, Pairing
from ..metrics.operating_points import Choice
from ..metrics.questions import Cutoffs, model_query, slice_query
from ..metrics.tabulation import Tabulation
from ..options import Options
from ..rules import THRESHOLD
from ..sources.columns import MissingScores, ScoreColumn
from ..sources.dataset import Model
from ..sources.workspace import Workspace
from .summarising import Summariser
from .thresholds import CarriedThresholds

_RECOVERABLE = InputError, MissingScores, MemoryError
Finish = Callable[[], list[Findings]]


@dataclass(frozen=True)
class Task:
    models: tuple[str, ...]
    evaluate: bool = True  # False if only the comparison is wanted.
    baseline: str | None = None


class Pending(NamedTuple):
    finish: Finish
    in_background: bool  # Whether a device is at work on it, so that the next task may start.


class _Open(NamedTuple):
    name: str
    column: ScoreColumn
    complete: bool = False  # Known to have no missing scores.


@dataclass
class Evaluator:
    summariser: Summariser
    models: Mapping[str, Model]
    options: Options
    carried: CarriedThresholds | None
    workspace: Workspace

    def __post_init__(self) -> None:
        self.busy = threading.Lock()  # Held by the worker that is working with it.
        self._baselines: dict[str | None, tuple[str, Baseline | None]] = {None: ("", None)}

    def start(self, task: Task) -> Pending:
        failed: list[Findings] = []
        groups: dict[tuple[object, str], list[_Open]] = {}
        for name in task.models:
            try:
                column = self.models[name].open()
                groups.setdefault((column.truth, column.dtype), []).append(_Open(name, column))
            except InputError as error:
                failed.append(Findings(name, error=str(error)))
        batches = [batch for group in groups.values() for batch in self._batches(group)]
        # Batches after the first wait their turn, so that no more than two are ever in memory.
        first = self._begin(batches[0], task) if batches else Pending(list, False)

        def finish() -> list[Findings]:
            done = first.finish()
            return [*failed, *done, *self._run(batches[1:], task)]

        return Pending(finish, first.in_background and len(batches) == 1)

    def _batches(self, group: list[_Open]) -> list[list[_Open]]:
        size = max(self.summariser.models_that_fit(group[0].column), 1)
        return [group[start : start + size] for start in range(0, len(group), size)]

    def _run(self, groups: Sequence[list[_Open]], task: Task) -> list[Findings]:
        batches = (batch for group in groups for batch in self._batches(group))
        return [found for batch in batches for found in self._begin(batch, task).finish()]

    def _begin(self, batch: list[_Open], task: Task) -> Pending:
        column = batch[0].column
        try:
            conclude = self._ask(batch, task)
        except _RECOVERABLE as error:
            problem = error.with_traceback(None)  # Its frames hold the batch's memory.
            return Pending(lambda: self._recover(batch, task, problem), False)

        def finish() -> list[Findings]:
            try:
                findings, incomplete = conclude()
            except _RECOVERABLE as error:
                problem = error.with_traceback(None)
            else:
                return findings + [
                    f for m in incomplete for f in self._recover([m], task, MissingScores())
                ]
            return self._recover(batch, task, problem)

        in_memory = self.summariser.models_that_fit(column) > 0 and not self.options.by
        return Pending(finish, in_memory and self.summariser.footprint(column).asynchronous)

    def _recover(self, batch: list[_Open], task: Task, error: Exception) -> list[Findings]:
        if isinstance(error, MemoryError):
            self.summariser.shrink([model.column for model in batch])
            return self._run([batch], task)
        if len(batch) > 1:  # Halve until the model at fault stands alone.
            return self._run([batch[: len(batch) // 2], batch[len(batch) // 2 :]], task)
        ((name, column, complete),) = batch
        if isinstance(error, MissingScores) and not complete:
            try:
                column = column.without_missing(self.options.missing == "drop", self.workspace)
            except InputError as refusal:
                return [Findings(name, error=str(refusal))]
            return self._run([[_Open(name, column, True)]], task)
        return [
            Findings(name, error=str(error) or f"{column.table.name} changed while it was read.")
        ]

    def _ask(
        self, batch: list[_Open], task: Task
    ) -> Callable[[], tuple[list[Findings], list[_Open]]]:
        """Start the backend. The function returned gives findings, and the models that had NaNs."""
        names, columns = [model.name for model in batch], [model.column for model in batch]
        truth, codec, options = columns[0].truth, codec_for(columns[0].dtype), self.options
        given = [rule.value for rule in options.at if rule.kind == THRESHOLD]
        cutoffs = Cutoffs([self.carried.of(n) if self.carried else given for n in names], codec)
        query = Query()
        if task.evaluate:
            query = model_query(options, cutoffs.keys, truth.slice_sizes.sum(axis=0), truth.totals)
        digest, baseline = self._baseline(task.baseline)
        unpaired = None
        if task.baseline is not None and digest != truth.digest:
            unpaired = OTHER_ROWS
        elif task.baseline is not None and not baseline:
            unpaired = "the rows have only one class"
        elif baseline:
            query = replace(query, baseline=baseline, paired=options.delong)
        wait = self.summariser.start(columns, query, sliced=False)

        def conclude() -> tuple[list[Findings], list[_Open]]:
            summary = wait()
            findings = [Findings(name) for name in names]
            has_nan = summary.holds_nan(codec)
            if task.evaluate and not has_nan.all():
                findings = self._tabulate(batch, summary, cutoffs)
            for index, found in enumerate(findings if task.baseline is not None else []):
                found.pairing = Pairing(unpaired) if unpaired else Pairing.of(summary, index)
            sound = [found for found, bad in zip(findings, has_nan, strict=True) if not bad]
            return sound, [batch[index] for index in np.flatnonzero(has_nan)]

        return conclude

    def _tabulate(self, batch: list[_Open], summary: Summary, cutoffs: Cutoffs) -> list[Findings]:
        names, columns = [model.name for model in batch], [model.column for model in batch]
        options, codec = self.options, codec_for(columns[0].dtype)
        if self.carried:
            choice = Choice.given(self.carried.rules, cutoffs, summary)
        else:
            choice = Choice.by_rules(options.at, cutoffs, summary, codec)
        sliced = None
        if options.by:
            sliced = self.summariser.start(
                columns, slice_query(options, choice.keys), sliced=True
            )()
        tabulation = Tabulation(options, columns[0].truth, codec, names)
        findings = tabulation.findings(summary, choice, sliced, [c.note for c in columns])
        for found, model in zip(findings, batch, strict=True):
            if model.complete or model.column.truth.id_digest:  # Its rows may be its own.
                found.tables["rows"] = pa.table([texts([model.column.truth.digest])], ["digest"])
            if model.column.origin:
                described = texts([json.dumps(asdict(model.column.origin))])
                found.tables["origin"] = pa.table([described], ["json"])
        return findings

    def _baseline(self, name: str | None) -> tuple[str, Baseline | None]:
        """The digest of its rows, and its ranking if those have both classes."""
        if name not in self._baselines:
            assert name is not None
            column = self.models[name].open()
            if self.options.missing == "drop":
                column = column.without_missing(True, self.workspace)
            ranking = self.summariser.baseline(column) if column.truth.totals.all() else None
            self._baselines[name] = column.truth.digest, ranking
        return self._baselines[name]
