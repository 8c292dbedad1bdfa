"""Tie groups: the distinct scores of a segment's positives, with the counts above and at each."""

from typing import NamedTuple

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.parts import Segment

from .locating import tie_groups
from .sorted_batch import SortedBatch, bisect
from .toolkit import Toolkit


class Ties(NamedTuple):
    """The tie groups of one or more segments, end to end."""

    keys: Array
    tp0: Array  # This and the next count the rows above the group...
    fp0: Array
    tp: Array  # ...and these two those at or above it.
    fp: Array
    totals: tuple[Array | float, ...]  # Of the two classes, for each group or for all.
    starts: Array  # Each segment's first group.

    @property
    def counts(self) -> tuple[Array, ...]:
        return self.tp0, self.fp0, self.tp, self.fp


def ties_of_long(segment: Segment, rows: slice, tools: Toolkit) -> Ties:
    """Those whose last positive is among these rows of one segment's positives."""
    if tools.compiled:
        keys, counts = tools.compiled.sweeping.tie_groups(segment, rows.start, rows.stop)
    else:
        indexes = tie_groups(segment, rows.start, rows.stop)
        keys = segment.positives.keys.take(indexes[0])
        counts = tuple(part.count(index) for part, index in zip(segment * 2, indexes, strict=True))
    tp0, fp0, tp, fp = counts
    return Ties(keys, tp0, fp0, tp, fp, tuple(part.total for part in segment), np.zeros(1, np.intp))


def ties_of_short(batch: SortedBatch, segments: Array) -> Ties:
    """Of many segments at once, each of which has positives."""
    (start, stop), (low, high) = batch.span(0, segments), batch.span(1, segments)
    ends = (stop - start).cumsum()
    if batch.standings:
        keys = batch.keys.reshape(len(batch), -1)[segments, : ends[0]].ravel()
    else:
        keys = batch.keys.take(np.arange(ends[-1]) + np.repeat(stop - ends, stop - start))
    is_last = np.append(keys[1:] != keys[:-1], True)
    is_last[ends - 1] = True
    last = np.flatnonzero(is_last)
    starts, keys = np.append(0, last.searchsorted(ends)), keys.take(last)

    def by_group(values: Array) -> Array:
        return np.repeat(values, np.diff(starts))

    def counted(side: int, rows: Array) -> Array:
        """The weight of so many of the class's first rows."""
        if batch.cumulative is None:
            return rows + batch.above(side)
        return batch.count(side, by_group(segments), rows + by_group(low if side else start))

    if batch.standings:
        fp0, fp = (counted(1, found[segments].take(last)) for found in batch.standings)
    else:
        first, sizes = by_group(low), by_group(high - low)
        before = bisect(batch.keys, first, sizes, keys, through=False)
        tied, through = np.flatnonzero(batch.keys.take(before, mode="clip") == keys), before.copy()
        through[tied] = bisect(batch.keys, first[tied], sizes[tied], keys[tied], through=True)
        fp0, fp = counted(1, before - first), counted(1, through - first)
    tp = counted(0, last + by_group(stop - start - ends + 1))
    tp0 = np.append(0, tp[:-1])
    tp0[starts[:-1]] = batch.above(0)
    totals = (t[0] if (t == t[0]).all() else by_group(t) for t in batch.totals[:, segments])
    return Ties(keys, tp0, fp0, tp, fp, tuple(totals), starts[:-1])
