"""Where data waits during a run: in memory up to an allowance, and beyond it in scratch files."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from ..arrays import Array
from ..errors import InputError, RunError
from ..sizes import format_size

T = TypeVar("T")
R = TypeVar("R")

CHUNK_ROWS = 1 << 18  # What readers hand on at a time: few calls, yet still in the cache.
RESIDENT_SHARE = 0.25  # Of the memory limit, for labels, weights, ids and converted tables.


class ScratchFile:
    """A file without a name, so it is private and vanishes even if the process is killed."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder or tempfile.gettempdir()
        self._lock = threading.Lock()
        self.size = 0
        with self._explained():
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, data: Any, offset: int | None = None) -> int:
        """Write at `offset`, by default the end, and return that offset."""
        left = memoryview(data).cast("B")
        with self._lock, self._explained():
            offset = self.size if offset is None else offset
            self.size = max(self.size, offset + left.nbytes)
            self._file.seek(offset)
            while left:
                left = left[self._file.write(left) :]
        return offset

    def read_into(self, out: Array, offset: int) -> Array:
        left = out.data.cast("B")
        with self._lock, self._explained():
            self._file.seek(offset)
            while left:
                if not (count := self._file.readinto(left)):
                    raise OSError("the file is shorter than what was written")
                left = left[count:]
        return out

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Cannot use the scratch folder {self._folder}: {error.strerror or error}. "
                "Free some space, choose another folder with `scratch`, or raise `memory_limit`."
            ) from error


class Workspace:
    """The resources that sources may use, and what they have to tell the user."""

    def __init__(self, memory_limit: int, scratch: str | None, threads: int) -> None:
        self.memory_limit, self.scratch, self.threads = memory_limit, scratch, threads
        self.resident = 0
        self.notices: list[str] = []
        self.warnings: list[str] = []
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

    def tell(self, message: str, warning: bool = False) -> None:
        with self._lock:
            messages = self.warnings if warning else self.notices
            if message not in messages:
                messages.append(message)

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
        fits = workspace.reserve(self, length * self.dtype.itemsize)
        self._store = np.empty(length, dtype) if fits else ScratchFile(workspace.scratch)

    def write(self, start: int, values: Array) -> None:
        if isinstance(self._store, ScratchFile):
            self._store.write(np.ascontiguousarray(values, self.dtype), start * self.dtype.itemsize)
        else:
            self._store[start : start + values.size] = values

    def read(self, start: int, stop: int) -> Array:
        if isinstance(self._store, ScratchFile):
            out = np.empty(stop - start, self.dtype)
            return self._store.read_into(out, start * self.dtype.itemsize)
        return self._store[start:stop]

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        stop = self.length if stop is None else stop
        for first in range(start, stop, CHUNK_ROWS):
            yield self.read(first, min(first + CHUNK_ROWS, stop))

    def count(self, start: int = 0, stop: int | None = None) -> int:
        return sum(int(np.count_nonzero(chunk)) for chunk in self.chunks(start, stop))


class BatchStore:
    """Record batches that can be read only once where they come from."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._file: ScratchFile | None = None

    def keep(self, batch: pa.RecordBatch) -> Callable[[], pa.RecordBatch]:
        def in_memory() -> pa.RecordBatch:
            return batch

        # Twice the size, to leave room for the labels that will be read from these batches.
        if self._workspace.reserve(in_memory, 2 * batch.nbytes):
            return in_memory
        file = self._file = self._file or ScratchFile(self._workspace.scratch)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        size = sink.tell()
        offset = file.write(sink.getvalue())
        return lambda: pa.ipc.open_stream(
            pa.py_buffer(file.read_into(np.empty(size, np.uint8), offset))
        ).read_next_batch()
