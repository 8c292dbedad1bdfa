"""A whole run: open the input, evaluate what is not yet known, compare, rank and store."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import listing
from ..metrics.comparisons import Findings
from ..metrics.leaderboard import ranked, result_tables
from ..names import require
from ..options import Options
from ..results import folder
from ..results.result import Result
from ..sources.layouts import open_dataset
from ..sources.opening import Source
from ..sources.workspace import Workspace
from .campaign import Campaign
from .manifest import describe_run
from .progress import Progress, Watcher
from .thresholds import CarriedThresholds
from .workers import LocalWorkers, Workers, make_workspace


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
            campaign = Campaign(dataset, options, workers, ledger, progress, watcher, findings)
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


def _warn_of_differences(
    metrics: pa.Table, models: Sequence[Findings], workspace: Workspace
) -> None:
    rows = metrics.select(["model", "positives", "negatives", "notes"]).to_pylist()
    kinds = {
        (row["positives"], row["negatives"], model.rows_digest)
        for row, model in zip(rows, models, strict=True)
        if not model.error
    }
    if len(kinds) > 1:
        workspace.tell("The models are on different rows, so they are not comparable.", True)
    if dropped := [row["model"] for row in rows if "dropped " in (row["notes"] or "")]:
        workspace.tell(
            f"Rows were dropped for {listing(dropped, len(dropped))}; see their notes.", True
        )
