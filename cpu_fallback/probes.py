"""Points of the curves that a search finds, with no sweep."""

from bisect import bisect_right

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.contract import NO_POINT, POINT, Query, Summary
from gpu_eval.core.parts import Segment

from .sorted_batch import Ranked, bisect


def probe(ranked: Ranked, query: Query, summary: Summary) -> None:
    """Fill in the summary's ends, cutoffs, budgets and levels."""
    last = np.iinfo(ranked.keys.dtype).max
    cutoffs = np.full((len(ranked), 2 + summary.cutoffs.shape[1]), last, ranked.keys.dtype)
    for side in (0, 1):
        start, stop = ranked.span(side, ranked.column[:, 0])
        first = ranked.keys.take(start, mode="clip")
        np.minimum(cutoffs[:, 0], first, out=cutoffs[:, 0], where=stop > start)
    if query.cutoffs is not None:
        cutoffs[:, 2:] = np.repeat(query.cutoffs, len(ranked) // len(query.cutoffs), axis=0)
    points = _at_or_before(ranked, cutoffs)
    summary.ends[:], summary.cutoffs[:] = points[:, :2], points[:, 2:]
    for index in range(len(ranked) if query.budgets.size else 0):
        summary.budgets[index] = [_within(ranked.segment(index), b) for b in query.budgets]
    split = query.tp_levels.size
    _reach(ranked, 0, query.tp_levels, summary.levels[:, :split])
    _reach(ranked, 1, query.fp_levels, summary.levels[:, split:])


def _at_or_before(ranked: Ranked, cutoffs: Array) -> Array:
    indexes = [ranked.through(side, cutoffs) for side in (0, 1)]
    observed, found = np.zeros_like(cutoffs), np.zeros(cutoffs.shape, bool)
    for side, index in enumerate(indexes):
        reached = index > ranked.span(side, ranked.column)[0]
        np.maximum(observed, ranked.keys.take(index - 1), out=observed, where=reached)
        found |= reached
    ranked.fill(points := np.empty(cutoffs.shape, POINT), observed, indexes, found)
    return points


def _within(segment: Segment, budget: float) -> tuple[object, ...]:
    def exceeds(key: Array) -> bool:
        return bool(sum(run.count_through(key) for run in segment) > budget)

    reach = [(run.keys, bisect_right(run.keys, False, key=exceeds)) for run in segment]
    if not (within := [keys[count - 1] for keys, count in reach if count]):
        return NO_POINT
    return max(within), *(run.count_through(max(within)) for run in segment), 0


def _reach(ranked: Ranked, side: int, levels: Array, out: Array) -> None:
    if not levels.size:
        return
    start, stop = ranked.span(side, ranked.column)
    found = (levels > ranked.above(side)) & (levels <= ranked.count(side, ranked.column, stop))
    wanted = np.broadcast_to(levels - ranked.above(side), found.shape)
    if ranked.cumulative is None:
        own = start + np.ceil(wanted).astype(np.int64)
    else:
        shift = 2 * ranked.column + side
        own = bisect(ranked.cumulative, start + shift, stop + shift, wanted, False) - shift
    own = own.clip(start, stop)
    keys = ranked.keys.take(own - 1)
    tied = np.nonzero(found & (own < stop) & (ranked.keys.take(own, mode="clip") == keys))
    own[tied] = bisect(ranked.keys, own[tied], stop[tied[0], 0], keys[tied], through=True)
    other = ranked.through(1 - side, keys)
    ranked.fill(out, keys, [other, own] if side else [own, other], found)
