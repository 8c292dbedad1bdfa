"""The rows' groups on a device."""

from collections.abc import Iterator

import cupy
import numpy as np

from ..core.arrays import Array
from ..core.groups import GroupWeights
from ..core.rows import Rows
from .launch import DeviceArray, blocks_for, launch, upload
from .rows import DeviceRows, by_sorting

STRETCH = 32  # Values that one thread adds up.


def _rounds(sizes: Array) -> Iterator[DeviceArray]:
    """Each cuts every group into stretches and leaves a sum for each, until one is left."""
    while sizes.max() > 1:
        stretches = -(-sizes // STRETCH)
        within = np.arange(stretches.sum()) - np.repeat(stretches.cumsum() - stretches, stretches)
        starts = np.repeat(sizes.cumsum() - sizes, stretches) + STRETCH * within
        yield upload(np.append(starts, sizes.sum()).astype(np.uint32))
        sizes = stretches


class DeviceGroups:
    """A second arrangement of the rows, group by group, and how to add up each group's values."""

    def __init__(self, rows: Rows, arranged: DeviceRows) -> None:
        arrangement = by_sorting(rows, arranged.dtype, after=arranged.arrangement)
        self.places, self._starts = arrangement.positions, arrangement.offsets[::2]
        self._rounds = list(_rounds(np.diff(self._starts)))
        # With a slice for each group, in which each class's weights add up to 1.
        self.rows = DeviceRows(arrangement, arranged.dtype, arranged.weights)
        self.class_terms = self.add_up(self.rows.weights_by_side(), arranged.dtype)
        if arranged.weights is not None:
            self.rows.share_weights(self.class_terms)
        of_slices = self._starts.searchsorted(arranged.arrangement.offsets[::2])
        self.weights = GroupWeights(np.repeat(of_slices, 2)[1:], self.class_terms.get())

    def of_groups(self, arranged: DeviceArray) -> Array:
        """From values that are equal for all rows of a group."""
        return self.rows.arranged(arranged).get()[self._starts[:-1]]

    def add_up(self, values: DeviceArray, dtype: str) -> DeviceArray:
        """From (models, rows) in this arrangement to (models, groups)."""
        for bounds in self._rounds:
            sums = cupy.empty((len(values), bounds.size - 1))
            arguments = values, bounds, bounds.size - 1, len(values), sums
            launch("add_stretches", dtype, (blocks_for(sums.size),), *arguments)
            values = sums
        return values
