"""Scores onto the device: reader threads fill a ring of pinned buffers, and one stream copies."""

import queue
import threading
from collections.abc import Callable, Iterable
from typing import Any

import cupy
import cupyx
import numpy as np

from ..core.arrays import Array
from ..core.contract import PlacedChunk, Scores
from ..core.keys import codec_for
from ..core.threads import ThreadPool
from . import source
from .batch import DeviceRows
from .launch import MAX_GRID_Y, DeviceArray, address, blocks_for, launch, upload

SLOT_BYTES = 4 << 20  # A power of two, as CuPy's pinned pool rounds; long enough to fill the bus.
SLOTS_PER_READER = 2  # One being filled while the other is copied.

# `struct Fragment` of kernels/keys.cuh.
FRAGMENT = np.dtype(
    [("scores", "u8"), ("stride", "i8"), *((n, "u4") for n in ("model", "start", "size", "unused"))]
)
Fragment = tuple[int, int, int, int, int, int]


class _Slot:
    """A pinned buffer of the ring, and the scores that it holds."""

    def __init__(self) -> None:
        self.bytes = cupyx.empty_pinned(SLOT_BYTES, np.uint8)
        self.copied = cupy.cuda.Event(block=True, disable_timing=True)
        self.used = 0
        self.fragments: list[Fragment] = []


class Uploader:
    """The copy stream and its buffers. Keys are placed on it too, so one staging buffer will do."""

    def __init__(self, device: int, readers: int) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._device = device
        self._readers = ThreadPool(readers)
        self._enqueueing = threading.Lock()
        self._free: queue.SimpleQueue[_Slot] = queue.SimpleQueue()
        for _ in range(SLOTS_PER_READER * readers):
            self._free.put(_Slot())
        with self.stream:
            self._staging: DeviceArray = cupy.empty(SLOT_BYTES, np.uint8)

    def load(
        self, device_rows: DeviceRows, scores: Scores
    ) -> tuple[DeviceArray, list[DeviceArray]]:
        """Queue a batch's keys. Also returns arrays that must live until the stream has run."""
        with self.stream:
            keys = cupy.empty(scores.models * len(device_rows.host), codec_for(scores.dtype).key)
        resident: list[PlacedChunk] = []

        def place(fragments: list[Fragment]) -> None:
            table = upload(np.array(fragments, FRAGMENT).view(np.uint8))
            longest = max(fragment[4] for fragment in fragments)
            grid = len(fragments), min(blocks_for(-(-longest // source.ITEMS)), MAX_GRID_Y)
            shape = len(device_rows.host), int(device_rows.host.offsets[1])
            arguments = table, device_rows.labels, device_rows.positions, *shape, keys
            launch("place_keys", scores.dtype, grid, *arguments)

        def read(piece: Callable[[], Iterable[PlacedChunk]]) -> None:
            with cupy.cuda.Device(self._device):
                resident.extend(self._stage(piece(), place))

        self._readers.map(read, scores.pieces())
        if resident:
            with self.stream:
                place([_describe(*chunk) for chunk in resident])
        return keys, [values for _, _, values in resident]

    def close(self) -> None:
        """Call once the stream has run dry. Buffers go back to CuPy's pools at once."""
        self._staging, self._free = None, queue.SimpleQueue()

    def _stage(
        self, chunks: Iterable[PlacedChunk], place: Callable[..., None]
    ) -> list[PlacedChunk]:
        """Send the host's chunks, many short ones to a slot, and return those on a device."""
        resident, slot = [], None
        try:
            for model, start, values in chunks:
                if not isinstance(values, np.ndarray):
                    resident.append(PlacedChunk(model, start, self._local(values)))
                    continue
                while values.size:
                    slot = slot or self._take_slot()
                    taken = self._fill(slot, model, start, values)
                    start, values = start + taken, values[taken:]
                    if slot.used == SLOT_BYTES:
                        self._send(slot, place)
                        self._free.put(slot)
                        slot = None
            if slot:
                self._send(slot, place)
        finally:
            if slot:
                self._free.put(slot)
        return resident

    def _local(self, values: DeviceArray) -> DeviceArray:
        """The array on this device. The source has already waited for whatever produced it."""
        if values.device.id == self._device:
            return values
        with values.device:
            whole = cupy.ascontiguousarray(values)
            cupy.cuda.get_current_stream().synchronize()
        with self._enqueueing, self.stream:
            local = cupy.empty(whole.shape, whole.dtype)
            local.data.copy_from_device_async(whole.data, whole.nbytes, self.stream)
            self.stream.synchronize()
        return local

    def _take_slot(self) -> _Slot:
        slot = self._free.get()
        if slot.used:
            slot.copied.synchronize()
        slot.used, slot.fragments = 0, []
        return slot

    def _fill(self, slot: _Slot, model: int, start: int, values: Array) -> int:
        room = slot.bytes[slot.used :].view(values.dtype)
        size = min(room.size, values.size)
        room[:size] = values[:size]
        slot.fragments.append((address(self._staging) + slot.used, 1, model, start, size, 0))
        slot.used += size * values.itemsize
        return size

    def _send(self, slot: _Slot, place: Callable[..., None]) -> None:
        with self._enqueueing, self.stream:
            self._staging[: slot.used].set(slot.bytes[: slot.used], self.stream)
            slot.copied.record(self.stream)
            place(slot.fragments)


def _describe(model: int, start: int, values: Any) -> Fragment:
    return address(values), values.strides[0] // values.itemsize, model, start, values.size, 0
