"""Rows that belong together, such as one user's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .arrays import Array

DENSE_SPAN = 4  # Codes that span at most this many values a row are numbered without a sort.


def _numbered(codes: Array) -> tuple[Array, Array]:
    """The distinct codes in ascending order, and each row's place among them."""
    span = int(codes.max()) + 1
    if span > DENSE_SPAN * codes.size:
        return np.unique(codes, return_inverse=True)
    is_present = np.zeros(span, bool)
    is_present[codes] = True
    return np.flatnonzero(is_present), (is_present.cumsum() - 1).take(codes)


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of some rows, numbered slice by slice. One that spans slices counts in each."""

    of_row: Array
    slices: Array  # Each group's, ascending.
    class_weights: Array  # (side, groups)
    slice_count: int

    @classmethod
    def of(
        cls,
        codes: Array,
        positive: Array,
        weights: Array | None,
        slices: Array | None,
        slice_count: int,
    ) -> "Groups":
        """Rows with equal `codes`, which are not negative, belong together."""
        distinct, of_row = _numbered(codes)
        of_group = np.zeros(distinct.size, np.intp)
        if slices is not None:
            crossed, of_row = _numbered(slices * np.int64(distinct.size) + of_row)
            of_group = crossed // distinct.size
        by_class = np.bincount(2 * of_row + ~positive, weights, 2 * of_group.size)
        return cls(of_row, of_group, by_class.reshape(-1, 2).T.astype(float, "C"), slice_count)

    def __len__(self) -> int:
        return self.slices.size

    def of_groups(self, values: Array) -> Array:
        """From values that are equal for all rows of a group."""
        each = np.empty(len(self), values.dtype)
        each[self.of_row] = values
        return each

    @cached_property
    def offsets(self) -> Array:
        """As `Rows.offsets`, with all of a slice's groups in the first of its two parts."""
        return np.repeat(self.slices.searchsorted(np.arange(self.slice_count + 1)), 2)[1:]
