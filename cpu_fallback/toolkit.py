"""What one instance of the backend keeps between batches."""

import math
import weakref
from types import ModuleType
from typing import Any

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.threads import ThreadPool

LEAST_LENT = 1 << 17  # Floats. The allocator itself reuses the memory of fewer.


class Toolkit:
    """A backend's threads, its buffers, and Numba's loops where those are to be used."""

    def __init__(self, threads: int, compiled: ModuleType | None = None) -> None:
        self.threads, self.compiled = ThreadPool(threads), compiled
        self._buffers: dict[str, Array] = {}
        self._lent: weakref.WeakValueDictionary[str, Array] = weakref.WeakValueDictionary()

    def buffer(self, name: str, size: int, dtype: Any) -> Array:
        """A reused array: faulting fresh pages in costs as much as decoding into them."""
        needed = size * np.dtype(dtype).itemsize
        if name not in self._buffers or self._buffers[name].size < needed:
            self._buffers.pop(name, None)
            self._buffers[name] = np.empty(needed, np.uint8)
        return self._buffers[name][:needed].view(dtype)

    def lend(self, name: str, shape: tuple[int, ...]) -> Array:
        """Floats that are the caller's to keep. Their buffer is reused only once it has let go."""
        if (size := math.prod(shape)) < LEAST_LENT:
            return np.empty(shape)
        if name in self._lent:
            self._buffers.pop(name, None)
        # Not a view of the buffer, so that its own views keep it alive.
        self._lent[name] = lent = np.frombuffer(self.buffer(name, size, float).data)
        return lent.reshape(shape)

    def zeros(self, name: str, shape: tuple[int, ...]) -> Array:
        """Lent ones."""
        (lent := self.lend(name, shape)).fill(0)
        return lent

    def close(self) -> None:
        self._buffers.clear()
