"""Where data waits during a run: in memory up to an allowance, and beyond it in scratch files."""

import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ..core.arrays import Array
from ..errors import InputError
from ..messages import Messages
from ..sizes import format_size
from .scratch import ScratchFile, SharedScratch

T = TypeVar("T")
R = TypeVar("R")

CHUNK_ROWS = 1 << 18  # What readers hand on at a time: few calls, yet still in the cache.
CHUNK_BYTES = 8 << 20  # The same, for long text.
RESIDENT_SHARE = 0.25  # Of the memory limit, for labels, weights, ids and converted tables.


def chunk_rows(row_bytes: float) -> int:
    """How many rows to hand on at a time, where their text takes so many bytes each."""
    return int(min(max(CHUNK_BYTES // (row_bytes + 1), 1), CHUNK_ROWS))


class OpenFiles:
    """The few files that readers last put down: opening one costs time for each of its columns."""

    def __init__(self, most: int) -> None:
        self._most, self._lock = most, threading.Lock()
        self._idle: list[tuple[Hashable, Any]] = []

    def take(self, key: Hashable) -> Any:
        """An idle file that was put down under this key, or None."""
        with self._lock:
            places = [at for at, (known, _) in enumerate(self._idle) if known == key]
            return self._idle.pop(places[-1])[1] if places else None

    def put_down(self, key: Hashable, file: Any) -> None:
        with self._lock:
            self._idle = [*self._idle, (key, file)][-self._most :]

    def close(self) -> None:
        with self._lock:
            self._idle = []


class Workspace:
    """The resources that sources may use, and what they have to tell the user."""

    def __init__(self, memory_limit: int, scratch: str | None, threads: int) -> None:
        self.memory_limit, self.scratch, self.threads = memory_limit, scratch, threads
        self.resident = 0
        self.notices, self.warnings = Messages(), Messages()
        self.open_files = OpenFiles(threads)
        self._shared_scratch: SharedScratch | None = None
        self._lock = threading.RLock()  # Reentrant: the collector may run a release at any time.

    def reserve(self, owner: object, size: int) -> bool:
        """Count `size` bytes against the allowance while `owner` lives, if they fit."""
        with self._lock:
            if self.resident + size > RESIDENT_SHARE * self.memory_limit:
                return False
            self.resident += size
        weakref.finalize(owner, self._release, size)
        return True

    def _release(self, size: int) -> None:
        with self._lock:
            self.resident -= size

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if self.threads == 1 or len(items) < 2:
            return [function(item) for item in items]
        with ThreadPoolExecutor(self.threads) as pool:
            return list(pool.map(function, items))

    def lend_scratch(self, owner: object, size: int) -> tuple[ScratchFile, int]:
        """A file, and the offset of `size` bytes in it that stay `owner`'s while it lives."""
        with self._lock:
            self._shared_scratch = shared = self._shared_scratch or SharedScratch(self.scratch)
        return shared.file, shared.lend(owner, size)

    def tell(self, text: str, kind: str = "") -> None:
        self.notices.add(text, kind)

    def warn(self, text: str, kind: str = "") -> None:
        self.warnings.add(text, kind)

    def require_memory(self, needed: float, purpose: str) -> None:
        """Refuse work that cannot be done in parts, if it does not fit."""
        if needed > (1 - RESIDENT_SHARE) * self.memory_limit:
            raise InputError(
                f"{purpose} needs a `memory_limit` of at least "
                f"{format_size(needed / (1 - RESIDENT_SHARE))}, "
                f"but it is {format_size(self.memory_limit)}."
            )


class Spool:
    """A value for each row. Threads may write different stretches at once."""

    def __init__(self, workspace: Workspace, length: int, dtype: Any) -> None:
        self.length, self.dtype = length, np.dtype(dtype)
        self._store: Array | ScratchFile
        if workspace.reserve(self, size := length * self.dtype.itemsize):
            self._store = np.empty(length, dtype)
        else:
            self._store, self._offset = workspace.lend_scratch(self, size)

    def write(self, start: int, values: Array) -> None:
        if isinstance(self._store, ScratchFile):
            place = self._offset + start * self.dtype.itemsize
            self._store.write(np.ascontiguousarray(values, self.dtype), place)
        else:
            self._store[start : start + values.size] = values

    def read(self, start: int, stop: int) -> Array:
        if isinstance(self._store, ScratchFile):
            out = np.empty(stop - start, self.dtype)
            return self._store.read_into(out, self._offset + start * self.dtype.itemsize)
        return self._store[start:stop]

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        stop = self.length if stop is None else stop
        for first in range(start, stop, CHUNK_ROWS):
            yield self.read(first, min(first + CHUNK_ROWS, stop))

    def count(self, start: int = 0, stop: int | None = None) -> int:
        return sum(int(np.count_nonzero(chunk)) for chunk in self.chunks(start, stop))


def keep_batch(batch: pa.RecordBatch, workspace: Workspace) -> Callable[[], pa.RecordBatch]:
    """Hold a record batch that can be read only once where it comes from, in memory if it fits."""

    def in_memory() -> pa.RecordBatch:
        return batch

    # Twice the size, to leave room for the labels that will be read from these batches.
    if workspace.reserve(in_memory, 2 * batch.nbytes):
        return in_memory
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    size = sink.tell()

    def from_scratch() -> pa.RecordBatch:
        content = pa.py_buffer(file.read_into(np.empty(size, np.uint8), offset))
        return pa.ipc.open_stream(content).read_next_batch()

    file, offset = workspace.lend_scratch(from_scratch, size)
    file.write(sink.getvalue(), offset)
    return from_scratch
