"""Workers in this process: a thread for each core or GPU, drawing tasks from one queue."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ...metrics.comparisons import Findings
from ..evaluator import Evaluator, Pending, Task
from ..progress import Progress, Stopped

POLL_SECONDS = 0.2  # How often the caller hears from `run_tasks`, and can be interrupted.


def _work(
    evaluator: Evaluator, tasks: Iterator[Task], deliver: Callable[[list[Findings]], None]
) -> None:
    """Starts the next task before it waits for a device, so that copies overlap with computing."""
    running: Pending | None = None
    for task in tasks:
        try:
            started = evaluator.start(task)
        finally:
            if running:
                deliver(running.finish())
        running = started if started.in_background else None
        if not running:
            deliver(started.finish())
        del started
    if running:
        deliver(running.finish())


def run_tasks(
    evaluators: Sequence[Evaluator], tasks: Sequence[Task], progress: Progress
) -> Iterator[list[Findings]]:
    """Yields findings as they come, and an empty list now and then while it waits."""
    waiting: queue.SimpleQueue[Task] = queue.SimpleQueue()
    outbox: queue.SimpleQueue[list[Findings] | BaseException | None] = queue.SimpleQueue()
    for task in tasks:
        waiting.put(task)

    def draw() -> Iterator[Task]:
        with suppress(queue.Empty):
            while not progress.stop.is_set():
                yield waiting.get_nowait()

    def worker(evaluator: Evaluator) -> None:
        try:
            with evaluator.busy:
                _work(evaluator, draw(), outbox.put)
        except Stopped:
            pass
        except BaseException as error:
            outbox.put(error)
        finally:
            outbox.put(None)

    # Never daemons: Python aborts if one frees an Arrow object while the interpreter shuts down.
    # An interrupt still need not wait for a long sort, since only the ends below join them.
    workers = [
        threading.Thread(target=worker, args=[e], daemon=False) for e in evaluators[: len(tasks)]
    ]
    for thread in workers:
        thread.start()
    working, failure = len(workers), None
    while working:
        try:
            message = outbox.get(timeout=POLL_SECONDS)
        except queue.Empty:
            message = []
        if isinstance(message, BaseException):
            failure = failure or message
            progress.stop.set()
        elif message is None:
            working -= 1
        else:
            yield message
    for thread in workers:
        thread.join()
    if failure:
        progress.stop.clear()  # A cluster's worker may be given further tasks.
        raise failure
