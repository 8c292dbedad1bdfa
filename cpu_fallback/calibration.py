"""Sums over the rows that judge scores as probabilities."""

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.formulas import LEAST_LIKELIHOOD
from gpu_eval.core.keys import KeyCodec
from gpu_eval.core.rows import Rows
from gpu_eval.core.summary import CALIBRATION_BINS, Calibration
from gpu_eval.core.threads import blocks

from .sorted_batch import SortedBatch


def calibration_sums(batch: SortedBatch, rows: Rows, codec: KeyCodec, logits: bool) -> Calibration:
    """Meaningless for probabilities outside [0, 1]."""
    sums = np.zeros((2 * len(batch), 3 * CALIBRATION_BINS + 2))
    for start in range(0, batch.keys.size, len(rows)):
        for block in blocks(len(rows), 1 << 15):
            here = slice(start + block.start, start + block.stop)
            first, last = batch.bounds.searchsorted([here.start, here.stop - 1], "right") - 1
            sizes = np.diff(batch.bounds[first : last + 2].clip(here.start, here.stop))
            weights = np.ones(block.stop - block.start)
            if rows.arranged_weights is not None and batch.order is not None:
                weights = rows.arranged_weights.take(batch.order[here])
            scores = codec.decode(batch.keys[here]).astype(np.float64, copy=False)
            with np.errstate(all="ignore"):
                _add(sums, np.repeat(np.arange(first, last + 1), sizes), scores, weights, logits)
    return Calibration.of_parts(sums)


def _add(sums: Array, parts: Array, scores: Array, weights: Array, logits: bool) -> None:
    negative = (parts & 1).astype(bool)
    if logits:
        probability = 1 / (1 + np.exp(-scores))
        loss = np.maximum(np.where(negative, scores, -scores), 0) + np.log1p(np.exp(-abs(scores)))
    else:
        probability = scores
        loss = -np.log(np.maximum(np.where(negative, 1 - scores, scores), LEAST_LIKELIHOOD))
    bins = (probability * CALIBRATION_BINS).astype(np.intp).clip(0, CALIBRATION_BINS - 1)
    # Rows are sorted, so each bin of each part is one stretch.
    starts = np.append(0, np.flatnonzero((bins[1:] != bins[:-1]) | (parts[1:] != parts[:-1])) + 1)
    terms = weights, weights * probability, weights * loss, weights * (probability - ~negative) ** 2
    totals = [np.diff(starts, append=bins.size), *(np.add.reduceat(t, starts) for t in terms)]
    columns = [*(bins[starts] + CALIBRATION_BINS * kind for kind in range(3)), -2, -1]
    for column, total in zip(columns, totals, strict=True):
        np.add.at(sums, (parts[starts], column), total)
