"""Handing out tasks until every model has its findings and its comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..metrics.comparisons import Findings
from ..metrics.leaderboard import ranked
from ..options import Options
from ..sources.dataset import Dataset
from .evaluator import Task
from .executors.local import Workers
from .progress import Progress, Watcher

if TYPE_CHECKING:
    from .resuming import Ledger


@dataclass
class Campaign:
    dataset: Dataset
    options: Options
    workers: Workers
    ledger: "Ledger | None"
    progress: Progress
    watcher: Watcher
    findings: dict[str, Findings]  # Those reused at first; all in the end.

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
