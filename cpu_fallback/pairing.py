"""DeLong's paired test: how each row's standing among the other class differs between models."""

from collections.abc import Callable

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.curves import Rises, dominance
from gpu_eval.core.parts import Segment
from gpu_eval.core.query import Baseline
from gpu_eval.core.summary import Summary
from gpu_eval.core.threads import blocks

from .sorted_batch import SortedBatch
from .toolkit import Toolkit


def _rises(batch: SortedBatch, tools: Toolkit) -> Rises:
    return Rises(*map(np.concatenate, zip(*map(Rises.of, batch.segments()), strict=True)))


def baseline_of(batch: SortedBatch, paired: bool, tools: Toolkit) -> Baseline:
    placed = placements(batch.segment(0), tools) if paired else None
    return Baseline(_rises(batch, tools), float(batch.totals[1, 0]), placed)


def compare(
    batch: SortedBatch, baseline: Baseline, summary: Summary, is_weighted: bool, tools: Toolkit
) -> None:
    summary.dominance = dominance(
        _rises(batch, tools), baseline.rises, baseline.negatives, is_weighted
    )
    if summary.query.paired:
        summary.paired_squares = np.array(
            [paired_squares(s, baseline.placements, tools) for s in batch.segments()]
        )


def _each_block(
    segment: Segment, tools: Toolkit, use: Callable[[Array, Array, Array], float]
) -> list[float]:
    """Call `use(rows, before, through)`, and add its results up by class.

    A row's placement is `before + through`: the other class's rows above it, doubled, plus ties.
    """

    def visit(task: tuple[int, slice]) -> float:
        side, block = task
        part = segment[side]
        assert part.order is not None
        before, through = tools.locate(segment[1 - side].keys, part.keys[block])
        return use(part.order[block], before, through)

    tasks = [[(side, block) for block in blocks(segment[side].keys.size)] for side in (0, 1)]
    return [sum(tools.threads.map(visit, side)) for side in tasks]


def placements(segment: Segment, tools: Toolkit) -> Array:
    """Every row's placement, in arranged order."""
    placed = np.empty(sum(part.keys.size for part in segment), np.uint32)

    def store(rows: Array, before: Array, through: Array) -> float:
        placed[rows] = (before + through).astype(np.uint32)
        return 0

    _each_block(segment, tools, store)
    return placed


def paired_squares(segment: Segment, baseline: Array, tools: Toolkit) -> list[float]:
    def squares(rows: Array, before: Array, through: Array) -> float:
        if tools.compiled:
            return tools.compiled.squared_differences(before, through, baseline, rows)
        return float(np.square(before + through - baseline.take(rows), dtype=np.float64).sum())

    return _each_block(segment, tools, squares)
