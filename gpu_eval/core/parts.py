"""One segment's keys in sorted order, and how to count within them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array


@dataclass(slots=True)
class Part:
    """One class of one segment, sorted."""

    keys: Array
    cumulative: Array | None = None  # The weight before each key, then of all; None if each is 1.
    order: Array | None = None  # Each key's place among the arranged rows, where that is needed.
    above: float = 0.0  # The class's weight before this part, when a column is taken in ranges.
    total: float = 0.0  # The class's weight in the whole column.

    def count(self, index: Array | int) -> Array:
        """The class's weight before `index`."""
        within: Any = index if self.cumulative is None else self.cumulative[index]
        return within + np.float64(self.above)

    def count_through(self, keys: Array) -> Array:
        return self.count(self.keys.searchsorted(keys, "right"))


class Segment(NamedTuple):
    """One model on one slice of the rows, sorted."""

    positives: Part
    negatives: Part
