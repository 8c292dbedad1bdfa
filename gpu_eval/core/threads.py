"""Cutting work into blocks, and sharing it among threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREAD_NAME = "gpu-eval"  # Starts the name of every thread of ours.
BLOCK = 1 << 16  # Rows handled at a time, so that temporaries stay in the L2 cache.


class ThreadPool:
    """So many threads, which last for one `map`. A pool of one works in the caller's thread."""

    def __init__(self, size: int) -> None:
        self.size = size

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply `function` to each item. Even on an error, none is still running at return."""
        if self.size == 1 or len(items) < 2:
            return [function(item) for item in items]
        with ThreadPoolExecutor(self.size, THREAD_NAME) as executor:
            return list(executor.map(function, items))


def blocks(length: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
