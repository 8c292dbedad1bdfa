"""Points of a segment's curve that a search finds, with no sweep."""

from bisect import bisect_right

import numpy as np

from .contract import NO_POINT, Array, Query, Summary
from .runs import Run, Segment


def probe(segment: Segment, cutoffs: Array, query: Query, summary: Summary, index: int) -> None:
    """Fill in row `index` of the summary's ends, cutoffs, budgets and levels."""
    filled = [run.keys for run in segment if run.keys.size]
    if not filled:
        return
    first, last = min(keys[0] for keys in filled), max(keys[-1] for keys in filled)
    summary.ends[index] = segment.points(np.array([first, last]))
    if cutoffs.size:
        within = np.minimum(cutoffs, last).astype(last.dtype)
        summary.cutoffs[index] = _at_or_before(segment, within, first)
    for column, budget in enumerate(query.budgets):
        summary.budgets[index, column] = _within_budget(segment, budget)
    split = query.tp_levels.size
    _reach(segment, segment.positives, query.tp_levels, summary.levels[index, :split])
    _reach(segment, segment.negatives, query.fp_levels, summary.levels[index, split:])


def _at_or_before(segment: Segment, cutoffs: Array, first: np.unsignedinteger) -> Array:
    observed = np.full(cutoffs.size, first)
    for run in segment:
        if run.keys.size:
            through = run.keys.searchsorted(cutoffs, "right")
            np.maximum(observed, run.keys[through - 1], out=observed, where=through > 0)
    points = segment.points(observed)
    points[cutoffs < first] = NO_POINT
    return points


def _within_budget(segment: Segment, budget: float) -> object:
    def exceeds(key: Array) -> bool:
        return bool(sum(run.count_through(key) for run in segment) > budget)

    reach = [(run.keys, bisect_right(run.keys, False, key=exceeds)) for run in segment]
    within = [keys[count - 1] for keys, count in reach if count]
    return segment.points(np.array([max(within)]))[0] if within else NO_POINT


def _reach(segment: Segment, run: Run, levels: Array, out: Array) -> None:
    if not levels.size:
        return
    start, stop = levels.searchsorted(run.count(np.array([0, run.keys.size])), "right")
    wanted = levels[start:stop] - run.above
    if run.cumulative is None:
        reached = np.ceil(wanted).astype(np.intp)
    else:
        reached = run.cumulative.searchsorted(wanted)
    if reached.size:
        out[start:stop] = segment.points(run.keys.take(reached - 1, mode="clip"))
