"""One pass over a segment's tie groups: the sums, and the best point for each objective."""

import numpy as np

from . import formulas
from .contract import NO_POINT, Array, Goal, Objective, Query, Sum
from .runs import Segment, tie_groups
from .workers import Workers, blocks

SWEEP_BLOCK = 1 << 14  # Positives at a time: some ten float64 temporaries must fit the cache.
Candidate = tuple[int, float, float, float]  # As `contract.POINT`.


def sweep(segment: Segment, query: Query, workers: Workers) -> tuple[Array, list[Candidate]]:
    spans = blocks(segment.positives.keys.size, SWEEP_BLOCK)
    promising = _promising(segment, query.objectives, spans)

    def visit(index: int) -> tuple[Array, list[Candidate]]:
        keys, counts = _groups(segment, spans[index], workers)
        best = [
            _best(segment, objective, keys, counts) if wanted[index] and keys.size else NO_POINT
            for objective, wanted in zip(query.objectives, promising, strict=True)
        ]
        return _sums(segment, counts, query, workers), best

    visited = workers.map(visit, range(len(spans)))
    sums = sum((sums for sums, _ in visited), np.zeros(len(Sum)))
    candidates = zip(_top_point(segment, query), *(best for _, best in visited), strict=True)
    return sums, [max(points, key=lambda point: point[3]) for points in candidates]


def _groups(segment: Segment, span: slice, workers: Workers) -> tuple[Array, tuple[Array, ...]]:
    positives, negatives = segment
    if workers.compiled:
        return workers.compiled.tie_groups(segment, span.start, span.stop)
    tp0, fp0, tp, fp = tie_groups(segment, span.start, span.stop)
    counts = positives.count(tp0), negatives.count(fp0), positives.count(tp), negatives.count(fp)
    return positives.keys.take(tp0), counts


def _sums(segment: Segment, counts: tuple[Array, ...], query: Query, workers: Workers) -> Array:
    sums = np.zeros(len(Sum))
    tp0, fp0, tp, fp = counts
    if workers.compiled:
        sums[: Sum.TRAPEZOID] = workers.compiled.add_terms(*counts, segment.positives.total)
    else:
        terms = formulas.area_terms(tp0, fp0, tp, fp, np.log1p(formulas.growth(*counts)))
        squares = formulas.delong_terms(tp0, fp0, tp, fp, segment.positives.total)
        sums[: Sum.TRAPEZOID] = [term.sum() for term in (*terms, *squares)]
    if query.max_fpr is not None:
        optional = formulas.optional_terms(
            tp0, fp0, tp, fp, query.max_fpr * segment.negatives.total
        )
        sums[Sum.TRAPEZOID :] = [term.sum() for term in optional]
    return sums


def _worth(segment: Segment, objective: Objective, counts: tuple[Array, ...]) -> Array:
    return formulas.objective(*objective, counts, segment.positives.total, segment.negatives.total)


def _best(
    segment: Segment, objective: Objective, keys: Array, counts: tuple[Array, ...]
) -> Candidate:
    worth = _worth(segment, objective, counts)
    at = worth.argmax()
    return keys[at], counts[2][at], counts[3][at], worth[at]


def _top_point(segment: Segment, query: Query) -> list[Candidate]:
    """The highest score is the one threshold that can be best though no positive has it."""
    heads = [run.keys[0] for run in segment if run.keys.size]
    if not heads or not query.objectives:
        return [NO_POINT] * len(query.objectives)
    key = min(heads)
    tp, fp = (float(run.count_through(key)) for run in segment)
    counts = np.array([segment.positives.above, segment.negatives.above, tp, fp])
    return [(key, tp, fp, float(_worth(segment, o, tuple(counts)))) for o in query.objectives]


def _promising(
    segment: Segment, objectives: tuple[Objective, ...], spans: list[slice]
) -> list[list[bool]]:
    """For each objective, the spans that could beat the best of the spans' last points."""
    if len(spans) < 3:
        return [[True] * len(spans)] * len(objectives)
    keys = segment.positives.keys
    last_keys = keys[[span.stop - 1 for span in spans]]
    tp, fp = (run.count_through(last_keys) for run in segment)
    least_fp = segment.negatives.count_through(keys[[span.start for span in spans]])
    promising = []
    for objective in objectives:
        reached = _worth(segment, objective, (tp, fp, tp, fp)).max()
        bound = _worth(segment, objective, (tp, least_fp, tp, least_fp))
        promising.append(((bound >= reached) | (objective.goal == Goal.CLASS_GAP)).tolist())
    return promising
