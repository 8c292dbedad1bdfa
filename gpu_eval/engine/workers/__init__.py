"""Where tasks are carried out: on this machine's threads, or on a cluster."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from ...results.batch import BatchResults
from ..job import Task


class Executor(Protocol):
    """A set of workers that carries out a job's tasks."""

    batch_models: int  # How many models a task should hold.

    def execute(self, tasks: Sequence[Task]) -> Iterator[BatchResults]:
        """Yield results in any order, and empty ones now and then while waiting.

        Each batch comes from one task, since tasks may produce different tables.
        """

    def describe(self) -> dict[str, Any]:
        """Return the manifest's entries about the workers and their backend."""

    def close(self) -> None: ...
