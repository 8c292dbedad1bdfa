"""Where each positive stands among the negatives, for many short models at once.

The sweep, the curves and the comparisons all read this, so that each positive is searched for once.
"""

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.threads import BLOCK, blocks

from .sorted_batch import bisect
from .toolkit import Toolkit

STRIDE = 8  # One in so many negatives is sorted among the positives.


def find_standings(keys: Array, positives: int, tools: Toolkit) -> tuple[Array, Array]:
    """`SortedBatch.standings`, of (models, rows) keys with `STRIDE` negatives or more."""
    before, through = np.empty((2, len(keys), positives), np.int32)
    if tools.compiled:
        tools.compiled.sweeping.locate_rows(keys, before, through)
        return before, through
    if len(keys) == 1:  # Alone, it does not repay the many calls below.
        own, others = keys[0, :positives], keys[0, positives:]
        before[0], through[0] = others.searchsorted(own), others.searchsorted(own, "right")
        return before, through
    for models in blocks(len(keys), max(2 * BLOCK // (positives + keys.shape[1] // STRIDE), 1)):
        own, flat = keys[models, :positives].copy(), keys[models].ravel()
        starts = np.arange(positives, flat.size, keys.shape[1])[:, None]
        stops = starts + keys.shape[1] - positives
        low = np.minimum(_sampled_before(own, keys[models, positives:], starts), stops - STRIDE + 1)
        found = bisect(flat, low, STRIDE - 1, own, through=False)
        through[models] = before[models] = found - starts
        unsure = np.flatnonzero(flat.take(found, mode="clip") <= own)  # Tied, or found too early.
        low, model = found.take(unsure), unsure // positives
        for counts, with_ties in ((before, False), (through, True)):
            exact = bisect(flat, low, stops.take(model) - low, own.take(unsure), with_ties)
            counts[models].put(unsure, exact - starts.take(model))
    return before, through


def _sampled_before(positives: Array, negatives: Array, starts: Array) -> Array:
    """For each positive, `starts` plus nearly all the whole strides of negatives before it.

    One SIMD sort is much cheaper than a search for each. The keys' last bit tells the classes
    apart, which can only make an answer too low.
    """
    one = positives.dtype.type(1)
    both = np.concatenate([positives & ~one, negatives[:, STRIDE - 1 :: STRIDE] | one], axis=1)
    both.sort()
    found = np.flatnonzero(both & one == 0).reshape(positives.shape)
    found -= np.arange(positives.shape[1])
    found *= STRIDE
    found += starts - STRIDE * both.shape[1] * np.arange(len(both))[:, None]
    return found
