"""Workers elsewhere, behind a `concurrent.futures.Executor`. They read the data themselves."""

import os
import secrets
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...errors import InputError, RunError
from ...inputs.files.finding import Source
from ...inputs.files.locations import is_path
from ...results.batch import BatchResults
from ..job import Job, Task
from .calls import pack, unpack
from .local import POLL_SECONDS
from .processes import PROCESS_BYTES, Processes
from .remote import JobSpec, Process, Share, TaskReport, run_task
from .schedulers import Dask, Pool

TASK_SCORES = 1 << 24  # Enough to dwarf a task's overhead, and little to lose with a worker.
LEAST_TASKS = 64
DIED = "Every worker that took this model died. Try a lower `memory_limit`."


def _absolute(data: Any) -> Any:
    """Make the paths absolute, since workers have working directories of their own."""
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


def _sources_as_of_now(job: Job) -> dict[str, Source]:
    """Find the files of each model that has its own, and note their versions."""
    sources = {}
    for model in job.dataset.models:
        with suppress(InputError):  # Opening the model will report it.
            if model.source:
                model.source().identity(job.workspace)
                sources[model.name] = model.source()
    return sources


class ClusterExecutor:
    """An `Executor` whose workers are other processes, behind `scheduler`."""

    def __init__(self, data: Any, job: Job, own: Processes | None = None) -> None:
        """`own` are processes of our own, which then stand in for `scheduler`."""
        dataset, options, workspace = job.dataset, job.options, job.workspace
        models = None if options.models is None else _absolute(dataset.model_inputs)
        remote = replace(options, models=models, scheduler=None, thresholds_from=None, out=None)
        remote = replace(remote, picks_from=None)
        remote = replace(remote, backend="cpu") if own else remote
        on_dask, self._own = not own and not isinstance(options.scheduler, Executor), own
        self._spec = JobSpec(
            secrets.token_hex(8), _absolute(data), remote, job.given_thresholds, on_dask
        )
        self._scheduler = own or (Dask if on_dask else Pool)(options.scheduler)
        self._running: dict[Future[Any], Task] = {}
        self._holders: set[Process] = set()  # The workers that have the job open.
        self._described: list[dict[str, Any]] = []
        self._backend, self._workspace = options.backend.replace("auto", "cpu"), workspace
        spread = -(-len(dataset.models) // LEAST_TASKS)
        self.batch_models = max(min(TASK_SCORES // dataset.scores, spread), 1)
        self._watched = {} if options.baseline is None else _sources_as_of_now(job)
        self._sharers, self._at_once = 1, 0  # How many tasks are out at once; 0 is all of them.
        if size := self._scheduler.size:
            self._share_among(min(size, len(dataset.models)), size)

    def _share_among(self, sharers: int, size: int) -> None:
        """Divide the run's limits among so many of a pool's `size` workers at a time."""
        limit, threads = self._workspace.memory.limit, self._workspace.threads.size
        limit -= PROCESS_BYTES * size * bool(self._own)
        if sharers > 1:
            limit = max((limit - self._workspace.memory.reserved) // sharers, 1)
        share = Share(Process.current().host, limit, max(threads // sharers, 1))
        everyone = sharers == size
        self._spec = replace(
            self._spec, token=secrets.token_hex(8), share=share, keep_open=everyone
        )
        # With a share for everyone, a queue keeps them from waiting for the next task.
        self._sharers, self._at_once = sharers, 2 * size if everyone else sharers

    def execute(self, tasks: Sequence[Task]) -> Iterator[BatchResults]:
        left = yield from self._attempt(tasks, self._at_once)
        while left and self._sharers > 1 and (size := self._scheduler.size):
            self._end_job()
            self._share_among(self._sharers // 2, size)  # Fewer at a time, with more memory each.
            left = yield from self._attempt(left, self._at_once)
        # Dask blames a worker's death on all its tasks, so each of their models is retried alone.
        suspects = [replace(task, models=(name,)) for task in left for name in task.models]
        for task in (yield from self._attempt(suspects, 1)):
            yield BatchResults(errors=dict.fromkeys(task.models, DIED))
        if errors := dict(self._changed(tasks)):
            yield BatchResults(errors=errors)

    def _changed(self, tasks: Sequence[Task]) -> Iterator[tuple[str, str]]:
        """Yield the error of each model that these tasks read again, if its files have changed.

        A worker notices a change only to a file that it has read before itself.
        """
        again = {task.baseline for task in tasks}
        again.update(name for task in tasks if not task.evaluate for name in task.models)
        for name, source in self._watched.items():
            try:
                if name in again:
                    source.require_unchanged()
            except InputError as error:
                yield name, str(error)

    def _attempt(
        self, tasks: Sequence[Task], at_once: int
    ) -> Generator[BatchResults, None, list[Task]]:
        """Yield results, and return what is left for lack of memory or because workers died."""
        waiting, running = deque(tasks), self._running
        left: list[Task] = []
        while waiting or running:
            while waiting and len(running) < (at_once or len(tasks)):
                task = waiting.popleft()
                running[self._submit(task)] = task
            outcomes = []
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                task = running.pop(future)
                outcomes.append(self._outcome(future))
                finished = outcomes[-1].finished
                models = tuple(name for name in task.models if name not in finished)
                if models and task.baseline not in outcomes[-1].errors:
                    left.append(replace(task, models=models))
            if left and self._sharers > 1:  # The rest would hardly fare better.
                left += waiting
                waiting.clear()
            yield from outcomes or [BatchResults()]
        return left

    def _submit(self, task: Task) -> Future[Any]:
        call = pack(partial(run_task, self._spec, task))
        try:
            return self._scheduler.executor.submit(*call)
        except RuntimeError as error:  # The executor is broken or shut down.
            raise RunError(f"The cluster could not take a task: {error!r}") from error

    def _outcome(self, future: Future[Any]) -> BatchResults:
        """Return a task's results, without those of the models that deserve another try."""
        try:
            report: TaskReport = unpack(future.result())
        except self._scheduler.lost:  # Dask has already tried the task on other workers.
            return BatchResults()
        except (InputError, RunError) as error:
            if self._wants_larger_share(str(error)):
                return BatchResults()
            raise
        except Exception as error:
            raise RunError(f"The cluster could not finish a task: {error!r}") from error
        if self._spec.keep_open:
            self._holders.add(report.process)
        self._workspace.warnings.extend(report.warnings)
        if report.described not in self._described:
            self._described.append(report.described)
        errors = {n: e for n, e in report.results.errors.items() if not self._wants_larger_share(e)}
        return replace(report.results, errors=errors)

    def _wants_larger_share(self, error: str) -> bool:
        # Every refusal that more memory would mend names the option.
        return self._sharers > 1 and "`memory_limit`" in error

    def describe(self) -> dict[str, Any]:
        idle = {"backend": self._backend, "backend_reason": "no model needed evaluating"}
        if self._own:
            limits = {"threads": self._workspace.threads.size, "processes": self._own.size}
            limits["memory_limit"] = self._workspace.memory.limit
            found = next(iter(self._described), idle | {"devices": [], "numba": False})
            return found | limits | {"backend_reason": self._own.backend_reason}
        devices = sorted({device for worker in self._described for device in worker["devices"]})
        return {**next(iter(self._described), idle), "devices": devices, "cluster": self._described}

    def _end_job(self) -> None:
        started = [future for future in self._running if not future.cancel()]
        self._scheduler.end_job(self._spec.token, self._holders, started)
        self._running.clear()
        self._holders.clear()

    def close(self) -> None:
        try:
            self._end_job()
        finally:
            self._scheduler.close()
