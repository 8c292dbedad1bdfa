"""The rows' groups on a device."""

import cupy
import numpy as np

from ..core.rows import Rows
from .batch import DeviceRows
from .launch import DeviceArray, blocks_for, launch, upload

STRETCH = 32  # Values that one thread adds up.


class DeviceGroups:
    """A second arrangement of the rows, group by group, and how to add up each group's values."""

    def __init__(self, device_rows: DeviceRows) -> None:
        self._by_group: Rows = device_rows.host.by_group  # Kept alive for the next line's sake.
        self.rows = DeviceRows(self._by_group)
        self.places = upload(device_rows.arranged(self._by_group.positions).astype(np.uint32))
        # Each round cuts every group into stretches and leaves a sum for each, until one is left.
        self._rounds, sizes = [], np.diff(self._by_group.offsets[::2])
        while sizes.max() > 1:
            stretches = -(-sizes // STRETCH)
            within = np.arange(stretches.sum()) - np.repeat(
                stretches.cumsum() - stretches, stretches
            )
            starts = np.repeat(sizes.cumsum() - sizes, stretches) + STRETCH * within
            self._rounds.append(upload(np.append(starts, sizes.sum()).astype(np.uint32)))
            sizes = stretches

    def add_up(self, values: DeviceArray, dtype: str) -> DeviceArray:
        """From (models, rows) in this arrangement to (models, groups)."""
        for bounds in self._rounds:
            sums = cupy.empty((len(values), bounds.size - 1))
            arguments = values, bounds, bounds.size - 1, len(values), sums
            launch("add_stretches", dtype, (blocks_for(sums.size),), *arguments)
            values = sums
        return values
