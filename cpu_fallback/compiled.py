"""Numba versions of the tightest loops. The arithmetic itself comes from `formulas` and `draws`.

Indexes are unsigned throughout, which spares Numba its check for negative ones.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import uint64 as index
from numba.extending import register_jitable

from . import draws, formulas
from .contract import Array
from .runs import Segment

SERIES_LIMIT = 2.0**-10  # Below it, five terms give log1p to the last bit, and vectorise.
_UNWEIGHTED = np.empty(0)

for _shared in (formulas.growth, formulas.area_terms, formulas.delong_terms):
    register_jitable(inline="always")(_shared)
for _hash in (draws.mix, draws.quantile):
    register_jitable(_hash)


def _loop(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile(function: Callable[..., Any]) -> Any:
        jit = {"nogil": True, "error_model": "numpy", **options}
        try:
            return numba.njit(cache=True, **jit)(function)
        except RuntimeError:  # Nowhere to write the cache.
            return numba.njit(**jit)(function)

    return compile


@_loop()
def locate(haystack: Array, needles: Array) -> tuple[Array, Array]:
    """As `runs.locate`. A window of 16 keys slides along; within it, no search waits on another."""
    before, through = np.empty(needles.size, np.int64), np.empty(needles.size, np.int64)
    size, one = index(haystack.size), index(1)
    start = index(np.searchsorted(haystack, needles[0])) if needles.size else size
    for i in range(needles.size):
        key = needles[i]
        while start + index(20) <= size and haystack[start + index(15)] < key:
            start += index(16)
        if start + index(20) <= size:
            at = start
            for skip in (3, 7, 11):
                at += index(4) * index(haystack[start + index(skip)] < key)
            low = high = at
            for step in range(4):
                low += index(haystack[at + index(step)] < key)
                high += index(haystack[at + index(step)] <= key)
        else:
            while start < size and haystack[start] < key:
                start += one
            low = high = start
        if high < size and haystack[high] == key:
            if i and key == needles[i - 1]:
                high = index(through[i - 1])
            while high < size and haystack[high] == key:
                high += one
        before[i], through[i] = low, high
    return before, through


@_loop(inline="always")
def _count(cumulative: Array, above: float, at: Array, out: Array) -> None:
    if cumulative.size:
        for i in range(at.size):
            out[i] = cumulative[index(at[i])] + above
    else:
        for i in range(at.size):
            out[i] = at[i] + above


@_loop()
def _tie_groups(
    keys: tuple[Array, Array],
    cumulative: tuple[Array, Array],
    above: tuple[float, float],
    start: int,
    stop: int,
) -> tuple[Array, Array]:
    positives, span = keys[0], keys[0][start:stop]
    distinct, bounds = np.empty_like(span), np.empty(span.size + 1, np.int64)
    bounds[0] = np.searchsorted(positives, span[0])
    groups = index(0)
    for i in range(span.size - 1):
        distinct[groups], bounds[groups + index(1)] = span[i], start + i + 1
        groups += index(span[i] != span[i + 1])
    distinct[groups], bounds[groups + index(1)] = span[-1], stop
    count = np.int64(groups) + (stop == positives.size or positives[stop] != span[-1])
    before, through = locate(keys[1], distinct[:count])
    counts = np.empty((4, count))
    _count(cumulative[0], above[0], bounds[:count], counts[0])
    _count(cumulative[1], above[1], before, counts[1])
    _count(cumulative[0], above[0], bounds[1 : count + 1], counts[2])
    _count(cumulative[1], above[1], through, counts[3])
    return distinct[:count], counts


def tie_groups(segment: Segment, start: int, stop: int) -> tuple[Array, tuple[Array, ...]]:
    """As `runs.tie_groups`, but returning the groups' keys and their counts."""
    keys, counts = _tie_groups(
        tuple(run.keys for run in segment),
        tuple(_UNWEIGHTED if run.cumulative is None else run.cumulative for run in segment),
        tuple(float(run.above) for run in segment),
        start,
        stop,
    )
    return keys, tuple(counts)


@_loop()
def _log1p_growth(tp0: Array, fp0: Array, tp: Array, fp: Array) -> Array:
    logs, large = np.empty(tp.size), 0
    for i in range(tp.size):
        x = formulas.growth(tp0[i], fp0[i], tp[i], fp[i])
        logs[i] = x * (1 - x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5)))))
        large += x >= SERIES_LIMIT
    for i in range(tp.size if large else 0):
        x = formulas.growth(tp0[i], fp0[i], tp[i], fp[i])
        if x >= SERIES_LIMIT:
            logs[i] = math.log1p(x)
    return logs


@_loop(fastmath={"reassoc"})
def _add(terms: Array) -> float:
    total = 0.0
    for i in range(terms.size):
        total += terms[i]
    return total


@_loop()
def add_terms(tp0: Array, fp0: Array, tp: Array, fp: Array, positives: float) -> Array:
    """The sums of `area_terms` and `delong_terms`. Only the adding up may be reordered."""
    stretch = 512  # Stays in the L1 cache.
    sums, terms = np.zeros(5), np.empty((5, stretch))
    for start in range(0, tp.size, stretch):
        here = slice(start, start + stretch)
        a, b, c, d = tp0[here], fp0[here], tp[here], fp[here]
        logs = _log1p_growth(a, b, c, d)
        first, second, third, fourth, fifth = terms[0], terms[1], terms[2], terms[3], terms[4]
        for i in range(a.size):
            first[i], second[i], third[i] = formulas.area_terms(a[i], b[i], c[i], d[i], logs[i])
        for i in range(a.size):
            fourth[i], fifth[i] = formulas.delong_terms(a[i], b[i], c[i], d[i], positives)
        for column in range(5):
            sums[column] += _add(terms[column, : a.size])
    return sums


@_loop()
def resample(streams: Array, weights: Array, replicates: Array, table: Array) -> Array:
    cumulative = np.zeros((replicates.size, streams.size + 1))
    for row, replicate in enumerate(replicates):
        running = 0.0
        for i in range(streams.size):
            count = float(table[draws.quantile(streams[i], replicate)])
            running += count * weights[i] if weights.size else count
            cumulative[row, i + 1] = running
    return cumulative


@_loop()
def tally(keys: Array, positive: Array, bits: int) -> tuple[Array, Array]:
    """Count each class by key in a hash table; give up, returning nothing, once it is half full."""
    mask = index((1 << bits) - 1)
    slots, counts = np.zeros(1 << bits, keys.dtype), np.zeros(2 << bits, np.uint32)
    used = np.zeros(1 << bits, np.bool_)
    room = 1 << bits - 1
    for i in range(keys.size):
        key = keys[i]
        slot = index(key) * draws.GOLDEN >> index(64 - bits)
        while slots[slot] != key or not used[slot]:
            if used[slot]:
                slot = slot + index(1) & mask
                continue
            if not room:
                return slots[:0], counts[:0]
            slots[slot], used[slot], room = key, True, room - 1
        counts[index(2) * slot + index(not positive[i])] += 1
    return slots, counts


@_loop(inline="always")
def _bucket(key: Any, cells: Array, low_bits: int) -> Any:
    """A cell's entry holds its first bucket above 8 bits that say how far to shift the key."""
    cell = index(cells[index(key) >> index(low_bits)])
    low = index(key) & (index(1) << index(low_bits)) - index(1)
    return (cell >> index(8)) + (low >> (cell & index(63)))


@_loop()
def buckets_of(keys: Array, cells: Array, low_bits: int) -> Array:
    buckets = np.empty(keys.size, np.int64)
    for i in range(keys.size):
        buckets[i] = _bucket(keys[i], cells, low_bits)
    return buckets


@_loop()
def count_buckets(keys: Array, cells: Array, low_bits: int, buckets: int) -> Array:
    counts = np.zeros(buckets, np.uint32)
    for i in range(keys.size):
        counts[_bucket(keys[i], cells, low_bits)] += 1
    return counts


@_loop()
def keep_buckets(keys: Array, cells: Array, low_bits: int, wanted: Array) -> int:
    """Move the keys of the wanted buckets to the front, and count them."""
    kept = index(0)
    for i in range(keys.size):
        key = keys[kept] = keys[i]
        kept += index(wanted[_bucket(key, cells, low_bits)])
    return np.int64(kept).item()
