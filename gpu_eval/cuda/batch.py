"""A batch of keys on a device."""

from dataclasses import dataclass

import cupy
import numpy as np

from ..core.query import Window
from .launch import DeviceArray, address, launch
from .rows import DeviceRows, Tiling

# `struct Batch` of kernels/common.cuh.
BATCH = np.dtype(
    [
        *((name, "u8") for name in ("keys", "running", "order", "offsets")),
        *((name, "u4") for name in ("rows", "parts", "models", "windowed")),
        *((name, "f8", 2) for name in ("above", "totals")),
    ]
)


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
        return int(self.keys.size) // len(self.device_rows)

    @property
    def segments(self) -> int:
        return self.models * self.device_rows.slice_count

    def launch(self, name: str, grid: tuple[int, ...], *arguments: object) -> None:
        """Run a kernel whose first parameter is this batch."""
        rows = self.device_rows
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
