"""The rows on a device, and a batch of keys arranged by them."""

import weakref
from dataclasses import dataclass
from functools import cached_property

import cupy
import numpy as np

from ..core.arrays import Array
from ..core.query import Window
from ..core.rows import Rows
from . import source
from .launch import DeviceArray, address, launch, upload

# `struct Batch` of kernels/common.cuh.
BATCH = np.dtype(
    [
        *((name, "u8") for name in ("keys", "running", "order", "offsets")),
        *((name, "u4") for name in ("rows", "parts", "models", "windowed")),
        *((name, "f8", 2) for name in ("above", "totals")),
    ]
)


@dataclass(frozen=True)
class Tiling:
    """How a model's parts are cut into tiles, each the work of one block of threads."""

    firsts: DeviceArray  # Each part's first tile within a model, then their number.
    per_model: int

    @classmethod
    def of(cls, sizes: Array) -> "Tiling":
        tiles = -(-sizes // (source.THREADS * source.ITEMS))
        firsts = np.concatenate([[0], np.cumsum(tiles)])
        return cls(upload(firsts.astype(np.uint32)), int(firsts[-1]))


class DeviceRows:
    """What a device keeps of the rows. Unsliced labels take two bits a row."""

    def __init__(self, rows: Rows) -> None:
        self._host = weakref.ref(rows)  # Weak, so that these go when the host's rows do.
        self.offsets = upload(rows.offsets.astype(np.uint32))
        sizes = np.diff(rows.offsets)
        self.all_tiles = Tiling.of(sizes)
        self.positive_tiles = Tiling.of(np.where(np.arange(sizes.size) % 2, 0, sizes))
        sliced = rows.slices is not None
        self.positions = upload(rows.positions.astype(np.uint32)) if sliced else None
        self.labels = None if sliced else upload(_label_words(rows.positive))
        self.weights = None if rows.weights is None else upload(self.arranged(rows.weights))

    @property
    def host(self) -> Rows:
        rows = self._host()
        assert rows is not None
        return rows

    @cached_property
    def numbers(self) -> DeviceArray:
        numbers = self.host.numbers
        return upload(self.arranged(np.arange(len(self.host)) if numbers is None else numbers))

    @cached_property
    def class_terms(self) -> DeviceArray:
        """As `Rows.class_terms`, in the device's arrangement."""
        rows = self.host
        if rows.groups:
            return upload(rows.groups.class_weights)
        positive = self.arranged(rows.positive)
        weights = 1.0 if rows.weights is None else self.arranged(rows.weights)
        return upload(np.stack([positive, ~positive]) * weights)

    def arranged(self, values: Array) -> Array:
        if self.host.slices is None:
            return np.concatenate([values[self.host.positive], values[~self.host.positive]])
        arranged = np.empty_like(values)
        arranged[self.host.positions] = values
        return arranged


def _label_words(positive: Array) -> Array:
    """For each 32 rows: their labels as bits, and the positives before them."""
    packed = np.packbits(positive, bitorder="little")
    bits = np.pad(packed, (0, -packed.size % 4)).view(np.uint32)
    counts = np.bitwise_count(bits)
    return np.stack([bits, np.cumsum(counts, dtype=np.uint32) - counts], axis=1)


@dataclass
class DeviceBatch:
    """A batch's keys on a device, and what the kernels need to find their way in them."""

    device_rows: DeviceRows
    dtype: str
    keys: DeviceArray  # Flat: model by model, part by part.
    window: Window | None = None
    order: DeviceArray | None = None
    running: DeviceArray | None = None

    @property
    def models(self) -> int:
        return int(self.keys.size) // len(self.device_rows.host)

    @property
    def segments(self) -> int:
        return self.models * self.device_rows.host.slice_count

    def launch(self, name: str, grid: tuple[int, ...], *arguments: object) -> None:
        """Run a kernel whose first parameter is this batch."""
        rows = self.device_rows.host
        pointers = map(address, (self.keys, self.running, self.order, self.device_rows.offsets))
        shape = len(rows), 2 * rows.slice_count, self.models, self.window is not None
        fields = (*pointers, *shape, *(self.window or ((0, 0), (0, 0))))
        launch(name, self.dtype, grid, np.array([fields], BATCH), *arguments)

    def add_tiles(self, tiling: Tiling, by_tile: DeviceArray) -> DeviceArray:
        """(replicates, tiles, width) to (replicates, the parts that `tiling` covers, width)."""
        replicates, _, width = by_tile.shape
        stride = 2 if tiling is self.device_rows.positive_tiles else 1
        parts = 2 * self.segments // stride
        sums = cupy.empty((replicates, parts, width))
        self.launch("add_tiles", (parts, replicates), tiling.firsts, by_tile, width, stride, sums)
        return sums
