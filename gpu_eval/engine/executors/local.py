"""Workers in this process: a thread for each core or GPU, drawing tasks from one queue."""

import functools
import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ...results.batch import BatchResults
from ..backends import choose_backend
from ..compiling import job_uses_numba
from ..evaluator import Evaluator
from ..job import Job, Task
from ..memory import plan
from ..progress import Progress, Stopped
from ..recovery import AnyEvaluator, work_through
from ..summarising import SharedRows, Summariser

POLL_SECONDS = 0.2  # How often the caller hears from `execute`, and can be interrupted.


def _evaluator(job: Job, summariser: Summariser) -> AnyEvaluator:
    if job.dataset.labels is None:
        return Evaluator(job, summariser)
    from ..labels.evaluator import LabelsEvaluator

    return LabelsEvaluator(job, summariser)


class LocalExecutor:
    """An `Executor` whose workers each have a backend and a share of the memory."""

    def __init__(
        self, job: Job, progress: Progress, models: int, own_device: int | None = None
    ) -> None:
        """`models` are still to do. `own_device` is a GPU that a cluster set aside for us."""
        self._workspace, self._progress = job.workspace, progress
        dataset, options = job.dataset, job.options
        limit, threads = job.workspace.memory.limit, job.workspace.threads.size
        # By the whole job, so that a resumed run uses the same arithmetic as the first.
        uses_numba = functools.partial(job_uses_numba, job)
        work = dataset.scores * len(dataset.models) * (1 + options.bootstrap)
        choice = choose_backend(
            options.backend, options.devices, work, dataset.device, threads, uses_numba, own_device
        )
        share = plan.make_plan(job, models, choice)
        self._described = choice.describe() | {"threads": threads, "memory_limit": limit}
        self.batch_models = share.batch_models
        rows = SharedRows(options.bootstrap > 0, job.workspace.memory, choice.compiled)
        backends = (choice.create(worker, share.threads) for worker in range(share.workers))
        summarisers = (Summariser(each, options, share, rows, progress) for each in backends)
        self._evaluators = [_evaluator(job, summariser) for summariser in summarisers]

    def execute(self, tasks: Sequence[Task]) -> Iterator[BatchResults]:
        waiting: queue.SimpleQueue[Task] = queue.SimpleQueue()
        outbox: queue.SimpleQueue[BatchResults | BaseException | None] = queue.SimpleQueue()
        for task in tasks:
            waiting.put(task)

        def draw() -> Iterator[Task]:
            with suppress(queue.Empty):
                while not self._progress.stop.is_set():
                    yield waiting.get_nowait()

        def work(evaluator: AnyEvaluator) -> None:
            try:
                with evaluator.busy, suppress(Stopped):
                    for results in work_through(evaluator, draw()):
                        outbox.put(results)
            except BaseException as error:
                outbox.put(error)
            outbox.put(None)

        # Never daemons: Python aborts if one frees an Arrow object while the interpreter shuts
        # down. An interrupt still need not wait for a long sort, since it skips the joins below.
        busy = self._evaluators[: len(tasks)]
        threads = [threading.Thread(target=work, args=[each], daemon=False) for each in busy]
        for thread in threads:
            thread.start()
        working, failure = len(threads), None
        while working:
            try:
                message = outbox.get(timeout=POLL_SECONDS)
            except queue.Empty:
                message = BatchResults()
            if isinstance(message, BaseException):
                failure = failure or message
                self._progress.stop.set()
            elif message is None:
                working -= 1
            else:
                yield message
        for thread in threads:
            thread.join()
        if failure:
            raise failure

    def describe(self) -> dict[str, Any]:
        return self._described

    def close(self) -> None:
        self._progress.stop.set()
        for evaluator in self._evaluators:
            # An interrupted worker stops at its next chunk, and the collector frees its own.
            if evaluator.busy.acquire(blocking=False):
                try:
                    evaluator.summariser.backend.close()
                finally:
                    evaluator.busy.release()  # A worker that starts late must get to see the stop.
        self._evaluators.clear()
        self._workspace.open_files.close()
