"""One class of one segment in sorted order, and how to count within it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .contract import Array


@dataclass(slots=True)
class Run:
    keys: Array
    cumulative: Array | None = None  # The weight before each key, then of all; None if each is 1.
    order: Array | None = None  # Each key's place in the layout, where that is needed.
    above: float = 0.0  # The class's weight before this run, when a column is taken in ranges.
    total: float = 0.0  # The class's weight in the whole column.

    def count(self, index: Array | int) -> Array:
        """The class's weight before `index`."""
        within: Any = index if self.cumulative is None else self.cumulative[index]
        return within + np.float64(self.above)

    def count_through(self, keys: Array) -> Array:
        return self.count(self.keys.searchsorted(keys, "right"))


class Segment(NamedTuple):
    positives: Run
    negatives: Run


def locate(haystack: Array, needles: Array) -> tuple[Array, Array]:
    """How many of `haystack` lie before each of the sorted `needles`, and before or on it."""
    start = haystack.searchsorted(needles[0])
    window = haystack[start : haystack.searchsorted(needles[-1], "right")]
    if 3 * window.size < needles.size:  # Search for the few among the many instead.
        before, through = (
            _steps(needles.searchsorted(window, side), needles.size) for side in ("right", "left")
        )
    else:
        before = window.searchsorted(needles)
        through = before.copy()
        tied = np.flatnonzero(window.take(before, mode="clip") == needles)
        through[tied] = window.searchsorted(needles[tied], "right")
    return before + start, through + start


def _steps(places: Array, length: int) -> Array:
    """A staircase that rises by one at each of the sorted `places`."""
    return np.repeat(np.arange(places.size + 1), np.diff(places, prepend=0, append=length))


def tie_groups(segment: Segment, start: int, stop: int) -> tuple[Array, Array, Array, Array]:
    """Indexes of tp0, fp0, tp and fp for the groups whose last positive is in [start, stop)."""
    keys = segment.positives.keys
    is_last = np.ones(stop - start, bool)
    following = keys[start + 1 : stop + 1]
    np.not_equal(keys[start : start + following.size], following, out=is_last[: following.size])
    last = np.flatnonzero(is_last) + start
    if not last.size:
        return last, last, last, last
    bounds = np.concatenate([[keys.searchsorted(keys[start])], last + 1])
    before, through = locate(segment.negatives.keys, keys.take(last))
    return bounds[:-1], before, bounds[1:], through
