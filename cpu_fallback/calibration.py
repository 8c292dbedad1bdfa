"""Sums over the rows that judge scores as probabilities."""

import numpy as np

from .contract import CALIBRATION_BINS, Array
from .keys import KeyCodec
from .runs import Run
from .workers import blocks

LEAST_LIKELIHOOD = 2.0**-52  # scikit-learn's clip for float64; logits need none.


def calibration_sums(
    run: Run, positive: bool, weights: Array | None, codec: KeyCodec, logits: bool
) -> Array:
    """One class's entry in `Summary.calibration`. Meaningless for probabilities outside [0, 1]."""
    sums = np.zeros(3 * CALIBRATION_BINS + 2)
    for block in blocks(run.keys.size):
        scores = codec.decode(run.keys[block]).astype(np.float64)
        with np.errstate(all="ignore"):
            if logits:
                loss = np.logaddexp(0, -scores if positive else scores)
                probability = 1 / (1 + np.exp(-scores))
            else:
                probability = scores
                loss = -np.log(np.maximum(scores if positive else 1 - scores, LEAST_LIKELIHOOD))
            bins = (probability * CALIBRATION_BINS).astype(np.intp).clip(0, CALIBRATION_BINS - 1)
            weight = np.ones(scores.size)
            if weights is not None and run.order is not None:
                weight = weights.take(run.order[block])
            by_bin = [
                np.bincount(bins, values, CALIBRATION_BINS)
                for values in (None, weight, weight * probability)
            ]
            totals = [(weight * loss).sum(), (weight * (probability - positive) ** 2).sum()]
            sums += np.concatenate([*by_bin, totals])
    return sums
