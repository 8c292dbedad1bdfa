"""A whole run: open the input, evaluate what is not yet known, compare, rank and store."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..errors import listing
from ..metrics.comparisons import Findings
from ..metrics.leaderboard import ranked, result_tables
from ..names import require
from ..options import Options
from ..results import folder
from ..results.result import Result
from ..sources.dataset import Dataset
from ..sources.layouts import open_dataset
from ..sources.opening import Source
from ..sources.workspace import Workspace
from .evaluator import Task
from .manifest import describe_run
from .progress import Progress, Watcher
from .thresholds import CarriedThresholds
from .workers import LocalWorkers, Workers, make_workspace

if TYPE_CHECKING:
    from .resuming import Ledger


def run(data: Any, options: Options, watcher: Watcher) -> Result:
    started = time.perf_counter()
    workspace, progress = make_workspace(options), Progress()
    carried = None
    if options.thresholds_from is not None:
        carried = CarriedThresholds.read(options.thresholds_from)
    source = Source.find(data, workspace)
    with ExitStack() as stack:
        out = Path(options.out) if options.out else None
        if out:
            stack.enter_context(folder.locked(out))
        # Taken before any reading, so that a file which changes meanwhile counts as changed.
        identity = source.identity(workspace) if out else None
        dataset = open_dataset(source, options, workspace)
        names = [model.name for model in dataset.models]
        if carried:
            carried.check_cover(names, workspace)
        named = _named_baseline(options, names)
        ledger = None
        if out:
            from .resuming import Ledger

            ledger = Ledger(out, identity, dataset, options, carried)
        findings = ledger.finished() if ledger else {}
        reused, opened = len(findings), time.perf_counter()

        workers: Workers
        if options.scheduler is None:
            to_do = len(names) if options.baseline is not None else len(names) - reused
            workers = LocalWorkers(dataset, options, carried, workspace, progress, to_do)
        else:
            from .cluster import ClusterWorkers

            workers = ClusterWorkers(data, dataset, options, carried, workspace)
        with closing(workers):
            campaign = _Campaign(dataset, options, workers, ledger, progress, watcher, findings)
            baseline = campaign.complete(named)
        models = ranked(findings.values(), options.rank_by)
        tables = result_tables(models, None if baseline is None else findings[baseline], options)
        _warn_of_differences(tables["metrics"], models, workspace)
        manifest = describe_run(dataset, options, carried, models) | workers.describe()
        manifest |= {
            "baseline": baseline,
            "models_evaluated": len(names) - reused,
            "models_reused": reused,
            "seconds": {"opening": opened - started, "evaluating": time.perf_counter() - opened},
            "notices": workspace.notices,
            "warnings": workspace.warnings,
        }
        if out and ledger:
            folder.write(out, manifest, tables)
            ledger.tidy()
        return Result(**tables, manifest=manifest)


def _named_baseline(options: Options, names: Sequence[str]) -> str | None:
    if options.baseline is None or options.baseline == "best":
        return None
    return require(options.baseline, names, "For `baseline`, there is no model")


@dataclass
class _Campaign:
    """Hands out tasks until every model has its findings and its comparison."""

    dataset: Dataset
    options: Options
    workers: Workers
    ledger: "Ledger | None"
    progress: Progress
    watcher: Watcher
    findings: dict[str, Findings] = field(default_factory=dict)

    def complete(self, baseline: str | None) -> str | None:
        """Returns the baseline's name. A named one is compared with in the same pass."""
        if baseline is not None and baseline not in self.findings:
            self._work("Evaluating the baseline", [baseline], True, None)
        sound = baseline is not None and not self.findings[baseline].error
        missing = [model.name for model in self.dataset.models if model.name not in self.findings]
        self._work("Evaluating", missing, True, baseline if sound else None)
        if self.options.baseline == "best":
            best = ranked(self.findings.values(), self.options.rank_by)[0]
            sound = not best.error and best.tables["metrics"][self.options.rank_by][0].is_valid
            baseline = best.name if sound else None
        if sound and baseline is not None:
            others = [m for m in self.findings.values() if m.name != baseline and not m.error]
            for model in others:
                if self.ledger and not model.pairing:
                    model.pairing = self.ledger.pairing(model.name, baseline)
            self._work("Comparing", [m.name for m in others if not m.pairing], False, baseline)
        return baseline

    def _work(self, stage: str, names: Sequence[str], evaluate: bool, baseline: str | None) -> None:
        size = self.workers.batch_models
        tasks = [
            Task(tuple(names[i : i + size]), evaluate, baseline) for i in range(0, len(names), size)
        ]
        scores = len(names) * self.dataset.rows * (2 if evaluate and self.options.by else 1)
        done, self.progress.scores_read = 0, 0
        for batch in self.workers.run(tasks):
            if self.ledger:
                self.ledger.record(batch, baseline)
            for found in batch:
                if evaluate or found.error:
                    self.findings[found.name] = found
                else:
                    self.findings[found.name].pairing = found.pairing
            done += len(batch)
            # Reading is about half of the work on a model, and the only part that can be watched.
            share = max(
                done / len(names),
                min(self.progress.scores_read / scores, 1) / 2 + done / len(names) / 2,
            )
            self.watcher(stage, done, len(names), share)


def _warn_of_differences(
    metrics: pa.Table, models: Sequence[Findings], workspace: Workspace
) -> None:
    rows = metrics.select(["model", "positives", "negatives", "notes"]).to_pylist()
    kinds = {
        (
            row["positives"],
            row["negatives"],
            *(model.tables["rows"]["digest"].to_pylist() if "rows" in model.tables else []),
        )
        for row, model in zip(rows, models, strict=True)
        if not model.error
    }
    if len(kinds) > 1:
        workspace.tell("The models are on different rows, so they are not comparable.", True)
    if dropped := [row["model"] for row in rows if "dropped " in (row["notes"] or "")]:
        workspace.tell(
            f"Rows were dropped for {listing(dropped, len(dropped))}; see their notes.", True
        )
