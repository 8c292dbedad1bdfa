"""Models against a baseline: whose curve is higher, and the sums of DeLong's paired test.

A row's placement is the other class's rows above it, doubled, plus those tied with it.
"""

from dataclasses import dataclass
from types import ModuleType

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.curves import Rises, dominance, listed_dominance
from gpu_eval.core.query import Baseline
from gpu_eval.core.rows import Rows
from gpu_eval.core.summary import Dominance, Summary
from gpu_eval.core.threads import BLOCK, blocks

from .gap_totals import GapTotals, LookedUp
from .sorted_batch import SortedBatch
from .ties import ties_of_long, ties_of_short
from .toolkit import Toolkit


def _rises(batch: SortedBatch, rows: Rows, models: slice, tools: Toolkit) -> Rises:
    if models.stop - models.start == 1:  # A looked-up baseline has fewer keys than rows.
        keys = batch.segment(models.start).positives.keys[None]
    else:
        keys = batch.keys.reshape(len(batch), -1)[models, : rows.offsets[1]]
    if len(keys) == 1 and not batch.standings:
        groups = ties_of_long(batch.segment(models.start), slice(0, keys.size), tools)
    else:
        groups = ties_of_short(batch, np.arange(len(batch))[models])
    if groups.keys.size == keys.size:
        return Rises(*(counts.reshape(keys.shape) for counts in groups.counts))
    is_first = np.ones(keys.shape, bool)
    is_first[:, 1:] = keys[:, 1:] != keys[:, :-1]
    sizes = np.diff(np.flatnonzero(is_first), append=keys.size)
    return Rises(*(np.repeat(counts, sizes).reshape(keys.shape) for counts in groups.counts))


def _placements(rises: Rises, rows: Rows) -> tuple[Array, Array]:
    """Of the sorted positives and of the sorted negatives, each as (models, rows). Unweighted."""
    models, positives = rises.tp.shape
    # Down the negatives, placements rise by one where a positive's ties begin, and where they end.
    steps = np.zeros((models, 2 * positives + 2), np.uint32)
    steps[:, 1:-1:2], steps[:, 2:-1:2], steps[:, -1] = rises.fp0, rises.fp, len(rows) - positives
    of_positives = steps[:, 1:-1:2] + steps[:, 2:-1:2]
    if (steps[:, 1:] < steps[:, :-1]).any():  # Tied positives repeat their pair of steps.
        steps.sort(axis=1)
    heights = np.tile(np.arange(2 * positives + 1, dtype=np.uint32), models)
    return of_positives, np.repeat(heights, np.diff(steps).ravel()).reshape(models, -1)


def _orders(batch: SortedBatch, rows: Rows, models: slice) -> list[Array]:
    assert batch.order is not None
    return np.split(batch.order.reshape(len(batch), -1)[models], rows.offsets[1:2], axis=1)


def _placements_by_gap(totals: GapTotals) -> tuple[Array, Array]:
    """For a positive and for a negative in each gap. Unweighted."""
    tp, fp = totals.tp.astype(np.uint32), totals.fp.astype(np.uint32)
    tp = tp.repeat(2)  # Before each gap, as `fp` is.
    return fp[:-1] + fp[1:], tp[:-1] + tp[1:]


def _sides(rows: Rows) -> list[slice]:
    return [slice(0, rows.offsets[1]), slice(rows.offsets[1], None)]


def baseline_of(
    batch: SortedBatch, found: LookedUp | None, rows: Rows, paired: bool, tools: Toolkit
) -> Baseline:
    """`found` is that of `look_rows_up`, if it made the batch."""
    rises, placed = _rises(batch, rows, slice(0, 1), tools), None
    if paired and found and tools.compiled:
        placed = np.empty(len(rows), np.uint32)
        for table, side in zip(_placements_by_gap(found.totals[0]), _sides(rows), strict=True):
            tools.compiled.sorting.gather_into(table, found.gaps[0, side], placed[side])
    elif paired:
        placed = np.empty(len(rows), np.uint32)  # In arranged order.
        for order, own in zip(
            _orders(batch, rows, slice(0, 1)), _placements(rises, rows), strict=True
        ):
            placed[order[0]] = own[0]
    return Baseline(rises, float(batch.totals[1, 0]), placed)


def _squared_differences(own: Array, order: Array, baseline: Array, tools: Toolkit) -> Array:
    def add_up(block: slice) -> Array:
        if tools.compiled and len(own) == 1:
            theirs = tools.compiled.sorting.gather(baseline, order[0, block])
        else:
            theirs = baseline.take(order[:, block], mode="clip")
        difference = np.subtract(own[:, block], theirs, dtype=np.float64)
        return np.einsum("ij,ij->i", difference, difference)

    return np.sum(tools.threads.map(add_up, blocks(own.shape[1])), axis=0)


def _dominance(rises: Rises, baseline: Baseline, rows: Rows, tools: Toolkit) -> Dominance:
    if not tools.compiled or len(rises.tp) > 1:
        return dominance(rises, baseline.rises, baseline.negatives, rows.weights is not None)
    return _of_one_model(rises, baseline.rises, baseline.negatives, tools.compiled)


def _of_one_model(ours: Rises, theirs: Rises, negatives: float, loops: ModuleType) -> Dominance:
    both = (
        Rises(*(np.ascontiguousarray(counts, float).ravel() for counts in each))
        for each in (ours, theirs)
    )
    found = np.empty(2 * (ours.tp.size + theirs.tp.size))
    count, first = loops.sweeping.crossings(*both, negatives, found)
    return listed_dominance(found[:count] / negatives, first)


@dataclass(frozen=True)
class LookedUpCurve:
    """The `Curve` of a model whose rows were looked up."""

    totals: GapTotals
    loops: ModuleType

    @property
    def nbytes(self) -> int:
        return self.totals.tp.nbytes + self.totals.fp.nbytes

    def against(self, baseline: "LookedUpCurve") -> Dominance:
        theirs = baseline.totals
        return _of_one_model(self.totals.rises, theirs.rises, float(theirs.fp[-1]), self.loops)


def compare(
    batch: SortedBatch,
    looked_up: LookedUp | None,
    rows: Rows,
    baseline: Baseline,
    summary: Summary,
    tools: Toolkit,
) -> None:
    """Fill in the summary's dominance, and its paired squares if they were asked for."""
    found, summary.paired_squares = [], np.zeros((len(batch), 2))
    together = max(min(BLOCK // rows.offsets[1], 8 * BLOCK // len(rows)), 1)
    for models in blocks(len(batch), 1 if looked_up else together):
        if looked_up:
            rises = Rises(*(counts[None] for counts in looked_up.totals[models.start].rises))
        else:
            rises = _rises(batch, rows, models, tools)
        found.append(_dominance(rises, baseline, rows, tools))
        if summary.query.paired and looked_up and tools.compiled:
            tables = _placements_by_gap(looked_up.totals[models.start])
            summary.paired_squares[models] = [
                tools.compiled.rowwise.squared_differences(
                    table, looked_up.gaps[models.start, side], baseline.placements[side]
                )
                for table, side in zip(tables, _sides(rows), strict=True)
            ]
        elif summary.query.paired:
            sides = zip(_placements(rises, rows), _orders(batch, rows, models), strict=True)
            squares = [_squared_differences(*side, baseline.placements, tools) for side in sides]
            summary.paired_squares[models] = np.transpose(squares)
    summary.dominance = Dominance(*map(np.concatenate, zip(*found, strict=True)))
