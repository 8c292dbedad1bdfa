"""What one backend instance keeps between batches: its threads and its buffers."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from .contract import Array
from .runs import locate

T = TypeVar("T")
R = TypeVar("R")

BLOCK = 1 << 16  # Rows handled at a time, so that temporaries stay in the L2 cache.


class Workers:
    def __init__(self, threads: int, compiled: ModuleType | None = None) -> None:
        self.threads = threads
        self.compiled = compiled  # `cpu_fallback.compiled`, where Numba is to be used.
        self.locate = compiled.locate if compiled else locate
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self._buffers: dict[str, Array] = {}

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Apply `function` to each item. Even on an error, none is still running at return."""
        if self._pool is None or len(items) < 2:
            return [function(item) for item in items]
        futures = [self._pool.submit(function, item) for item in items]
        try:
            return [future.result() for future in futures]
        finally:
            for future in reversed(futures):
                if not future.cancel():
                    future.exception()

    def buffer(self, name: str, size: int, dtype: Any) -> Array:
        """A reused array: faulting fresh pages in costs as much as decoding into them."""
        needed = size * np.dtype(dtype).itemsize
        if name not in self._buffers or self._buffers[name].size < needed:
            self._buffers.pop(name, None)
            self._buffers[name] = np.empty(needed, np.uint8)
        return self._buffers[name][:needed].view(dtype)

    def close(self) -> None:
        self._buffers.clear()
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)


def blocks(length: int, size: int = BLOCK) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
