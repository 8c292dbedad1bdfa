"""Workers elsewhere, behind a `concurrent.futures.Executor`. They read the data themselves."""

import os
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InputError, RunError
from ..metrics.comparisons import Findings
from ..options import Options
from ..sources.dataset import Dataset
from ..sources.layouts import open_dataset
from ..sources.locations import redact
from ..sources.opening import Source, is_path
from ..sources.workspace import Workspace
from .evaluator import Task
from .lanes import POLL_SECONDS
from .progress import Progress
from .thresholds import CarriedThresholds
from .workers import LocalWorkers, make_workspace

TASK_SCORES = 1 << 24  # Enough to dwarf a task's overhead, and little to lose with a worker.
LEAST_TASKS = 64
CONNECT_SECONDS = 30


@dataclass(frozen=True, repr=False)  # No repr: a URI may hold credentials, and Dask logs arguments.
class Job:
    token: str
    data: Any
    options: Options
    carried: CarriedThresholds | None
    on_dask: bool


_open_jobs: dict[str, LocalWorkers] = {}  # In a worker's process: at most one, reused by its tasks.
_one_task_at_a_time = threading.Lock()


def run_task(job: Job, task: Task) -> tuple[list[Findings], dict[str, Any], list[str]]:
    """What a remote worker runs. It uses all its cores and its GPU for one task at a time."""
    with _one_task_at_a_time:
        if job.token not in _open_jobs:
            _close_jobs()
            options = _within_dask_worker(job.options) if job.on_dask else job.options
            workspace = make_workspace(options)
            dataset = open_dataset(Source.find(job.data, workspace), options, workspace)
            _open_jobs[job.token] = LocalWorkers(
                dataset, options, job.carried, workspace, Progress(), 1
            )
        workers = _open_jobs[job.token]
        findings = [found for batch in workers.run([task]) for found in batch]
        return findings, workers.describe(), workers.workspace.warnings


def _close_jobs(token: str | None = None) -> None:
    for key in [key for key in _open_jobs if token in (None, key)]:
        _open_jobs.pop(key).close()


def _within_dask_worker(options: Options) -> Options:
    """Keep to the worker's cores, its memory, and its GPU, which dask-cuda puts first."""
    from distributed import get_worker

    worker = get_worker()
    # Dask pauses a worker at 80% of its limit.
    limit = int(0.5 * (worker.memory_manager.memory_limit or 0)) or None
    has_own_gpu = options.backend == "cuda" or "," in os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return replace(
        options,
        threads=options.threads or worker.state.nthreads,
        memory_limit=options.memory_limit or limit,
        devices=options.devices or ((0,) if has_own_gpu and options.backend != "cpu" else ()),
    )


def _absolute(data: Any) -> Any:
    """Workers have working directories of their own."""
    if isinstance(data, list | tuple):
        return [_absolute(item) for item in data]
    if isinstance(data, Mapping) and all(
        is_path(v) or isinstance(v, list | tuple) for v in data.values()
    ):
        return {name: _absolute(item) for name, item in data.items()}
    if not is_path(data):
        raise InputError(
            "With `scheduler`, workers read the data themselves, so give paths or URIs."
        )
    return data if "://" in str(data) else os.path.abspath(os.path.expanduser(data))


class ClusterWorkers:
    def __init__(
        self,
        data: Any,
        dataset: Dataset,
        options: Options,
        carried: CarriedThresholds | None,
        workspace: Workspace,
    ) -> None:
        models = None if options.models is None else _absolute(dataset.model_inputs)
        remote = replace(options, models=models, scheduler=None, thresholds_from=None, out=None)
        on_dask = not isinstance(options.scheduler, Executor)
        self._job = Job(secrets.token_hex(8), _absolute(data), remote, carried, on_dask)
        self._cleanup = ExitStack()
        self._lost: tuple[type[Exception], ...] = ()
        self._executor = self._connect(options.scheduler) if on_dask else options.scheduler
        self._described: list[dict[str, Any]] = []
        self._backend, self._workspace = options.backend.replace("auto", "cpu"), workspace
        spread = -(-len(dataset.models) // LEAST_TASKS)
        self.batch_models = max(min(TASK_SCORES // dataset.rows, spread), 1)

    def _connect(self, scheduler: Any) -> Executor:
        try:
            from distributed import Client, KilledWorker
        except ImportError:
            raise InputError("`scheduler` needs Dask: install gpu-eval[dask].") from None
        client = scheduler
        if not isinstance(scheduler, Client):
            try:
                client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError, TypeError):
                raise InputError(
                    f"No Dask scheduler answers at {redact(str(scheduler))}. Check the address."
                ) from None
            self._cleanup.callback(client.close)
        self._cleanup.callback(_quietly, lambda: client.run(_close_jobs, self._job.token))
        self._lost = (KilledWorker,)  # Dask has already tried the task on other workers.
        return client.get_executor(pure=False)

    def run(self, tasks: Sequence[Task]) -> Iterator[list[Findings]]:
        running = {self._executor.submit(run_task, self._job, task): task for task in tasks}
        try:
            while running:
                done, _ = wait(running, POLL_SECONDS, FIRST_COMPLETED)
                yield [
                    found for future in done for found in self._outcome(future, running.pop(future))
                ]
        finally:
            for future in running:
                future.cancel()

    def _outcome(self, future: Future[Any], task: Task) -> list[Findings]:
        try:
            findings, described, warnings = future.result()
        except self._lost:
            error = "Every worker that took this model died. Try a lower `memory_limit`."
            return [Findings(name, error=error) for name in task.models]
        except (InputError, RunError):
            raise
        except Exception as error:
            raise RunError(f"The cluster could not finish a task: {error!r}") from error
        for warning in warnings:
            self._workspace.tell(warning, warning=True)
        if described not in self._described:
            self._described.append(described)
        return list(findings)

    def describe(self) -> dict[str, Any]:
        idle = {"backend": self._backend, "backend_reason": "no model needed evaluating"}
        devices = sorted({device for worker in self._described for device in worker["devices"]})
        return {**next(iter(self._described), idle), "devices": devices, "cluster": self._described}

    def close(self) -> None:
        self._cleanup.close()


def _quietly(tidy: Callable[[], object]) -> None:
    with suppress(Exception):  # Workers may be gone; the next job frees their memory anyway.
        tidy()
