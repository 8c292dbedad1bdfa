"""The seam between a run and whatever carries out its tasks, and the workers of this machine."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ...errors import InputError
from ...metrics.comparisons import Findings
from ...options import Options
from ...sources.dataset import Dataset
from ...sources.workspace import Workspace
from ..backends import choose_backend
from ..evaluator import Evaluator, Task
from ..memory import machine, plan
from ..progress import Progress
from ..summarising import SharedRows, Summariser
from ..thresholds import CarriedThresholds
from .threads import run_tasks


class Workers(Protocol):
    @property
    def batch_models(self) -> int:
        """How many models a task should hold."""

    def run(self, tasks: Sequence[Task]) -> Iterator[list[Findings]]:
        """Yield findings in any order, and an empty list now and then while waiting."""

    def describe(self) -> dict[str, Any]:
        """For the manifest."""

    def close(self) -> None: ...


def make_workspace(options: Options) -> Workspace:
    limit = options.memory_limit or machine.default_memory_limit()
    threads = plan.usable_threads(options.threads or machine.usable_cores(), limit)
    if options.scratch:
        try:
            os.makedirs(options.scratch, exist_ok=True)
            tempfile.TemporaryFile(dir=options.scratch).close()
        except OSError as error:
            raise InputError(
                f"Cannot use {options.scratch} as `scratch`: {error.strerror}."
            ) from None
    return Workspace(limit, options.scratch, threads)


@dataclass
class LocalWorkers:
    dataset: Dataset
    options: Options
    carried: CarriedThresholds | None
    workspace: Workspace
    progress: Progress
    models: int  # How many there are to work on.
    own_device: int | None = None  # A GPU that a cluster has set aside for this process.

    def __post_init__(self) -> None:
        dataset, options, limit = self.dataset, self.options, self.workspace.memory.limit
        threads = self.workspace.threads.size
        # By the whole job, so that a resumed run uses the same arithmetic as the first.
        work = dataset.rows * len(dataset.models) * (1 + options.bootstrap)
        self._choice = choice = choose_backend(
            options.backend, options.devices, work, dataset.device, threads, limit, self.own_device
        )
        footprint = choice.footprint(max(dataset.score_width, 2), plan.is_ordered(options))
        devices = len(choice.devices)
        self._plan = plan.make_plan(
            options, dataset, self.models, footprint, devices, threads, limit
        )
        rows, by_name = SharedRows(options.bootstrap > 0), {m.name: m for m in dataset.models}
        self._evaluators = [
            Evaluator(
                Summariser(
                    choice.create(worker, self._plan.threads),
                    options,
                    self._plan,
                    rows,
                    self.progress,
                ),
                by_name,
                options,
                self.carried,
                self.workspace,
            )
            for worker in range(self._plan.workers)
        ]

    @property
    def batch_models(self) -> int:
        return self._plan.batch_models

    def run(self, tasks: Sequence[Task]) -> Iterator[list[Findings]]:
        return run_tasks(self._evaluators, tasks, self.progress)

    def describe(self) -> dict[str, Any]:
        resources = {
            "threads": self.workspace.threads.size,
            "memory_limit": self.workspace.memory.limit,
        }
        return self._choice.describe() | resources

    def close(self) -> None:
        self.progress.stop.set()
        for evaluator in self._evaluators:
            # An interrupted worker stops at its next chunk, and the collector frees its own.
            if evaluator.busy.acquire(blocking=False):
                evaluator.summariser.backend.close()
        self._evaluators.clear()
        self.workspace.open_files.close()
