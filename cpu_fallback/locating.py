"""Finding sorted keys among other sorted keys."""

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.parts import Segment


def locate(haystack: Array, needles: Array) -> tuple[Array, Array]:
    """How many of `haystack` lie before each of the sorted `needles`, and before or on it."""
    start = int(haystack.searchsorted(needles[0]))
    window = haystack[start : haystack.searchsorted(needles[-1], "right")]
    if not window.size:
        return np.full(needles.size, start), np.full(needles.size, start)
    packable = int(needles[-1]) - int(needles[0]) < 2**31
    dense = packable and window.size < 6 * needles.size
    before = _merge(window, needles) if dense else window.searchsorted(needles)
    through = before + start
    tied = np.flatnonzero(window.take(before, mode="clip") == needles)
    through[tied] += 1
    tied = tied[window.take(before.take(tied) + 1, mode="clip") == needles.take(tied)]
    through[tied] = window.searchsorted(needles.take(tied), "right") + start
    before += start
    return before, through


def _merge(window: Array, needles: Array) -> Array:
    """`searchsorted` by one SIMD sort, with the last bit telling the two apart."""
    both = np.empty(needles.size + window.size, np.uint32)
    np.subtract(needles, needles[0], out=both[: needles.size], casting="unsafe")
    np.subtract(window, needles[0], out=both[needles.size :], casting="unsafe")
    both <<= 1
    both[needles.size :] |= 1
    both.sort()
    return np.flatnonzero(both & 1 == 0) - np.arange(needles.size)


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
