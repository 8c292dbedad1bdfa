"""A whole run: open the input, evaluate what is not yet known, compare, rank and store."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ..metrics.leaderboard import ranked, result_tables
from ..names import require
from ..options import Options
from ..results import store
from ..results.result import Result
from ..sources.layouts.opening import open_dataset
from .campaign import Campaign
from .executors.local import LocalWorkers, Workers, make_workspace
from .manifest import describe_run
from .progress import Progress, Watcher
from .review import review
from .thresholds import CarriedThresholds


def run(data: Any, options: Options, watcher: Watcher, warnings: Sequence[str] = ()) -> Result:
    """`warnings` are the caller's, to be stored with the run's own."""
    started = time.perf_counter()
    workspace, progress = make_workspace(options), Progress()
    for warning in (*warnings, *options.without_effect()):
        workspace.warnings.add(warning)
    carried = None
    if options.thresholds_from is not None:
        carried = CarriedThresholds.read(options.thresholds_from)
    with ExitStack() as stack:
        stack.callback(workspace.open_files.close)
        out = Path(options.out) if options.out else None
        if out:
            stack.enter_context(store.locked(out))
        dataset = open_dataset(data, options, workspace)
        names = [model.name for model in dataset.models]
        if carried:
            carried.check_cover(names, workspace)
        named = _named_baseline(options, names)
        ledger = None
        if out:
            from .resuming import Ledger

            ledger = Ledger(out, workspace, dataset, options, carried)
        findings = ledger.finished() if ledger else {}
        reused, opened = len(findings), time.perf_counter()

        workers: Workers
        if options.scheduler is None:
            to_do = len(names) if options.baseline is not None else len(names) - reused
            workers = LocalWorkers(dataset, options, carried, workspace, progress, to_do)
        else:
            from .executors.cluster import ClusterWorkers

            workers = ClusterWorkers(data, dataset, options, carried, workspace)
        with closing(workers):
            campaign = Campaign(dataset, options, workers, ledger, progress, watcher, findings)
            baseline = campaign.complete(named)
        models = ranked(findings.values(), options.rank_by)
        if options.scheduler is not None or any(model.error for model in models):
            # Each worker checks only what it read itself; and a change to the labels' table is
            # no single model's fault.
            dataset.source.require_unchanged()
        tables = result_tables(models, None if baseline is None else findings[baseline], options)
        manifest = describe_run(dataset, options, carried, models) | workers.describe()
        workspace.warnings.extend(review(dataset, options, models, tables))
        if carried:
            workspace.warnings.extend(carried.doubts(manifest, tables["operating_points"]))
        manifest |= {
            "baseline": baseline,
            "models_evaluated": len(names) - reused,
            "models_reused": reused,
            "seconds": {"opening": opened - started, "evaluating": time.perf_counter() - opened},
            "notices": workspace.notices.summary(),
            "warnings": workspace.warnings.summary(),
        }
        if out and ledger:
            store.write(out, manifest, tables)
            ledger.tidy()
        return Result(**tables, manifest=manifest)


def _named_baseline(options: Options, names: Sequence[str]) -> str | None:
    if options.baseline is None or options.baseline == "best":
        return None
    return require(options.baseline, names, "For `baseline`, there is no model")
