"""Finding each row's gap among sorted ties, and adding rows up by their gaps.

Gap 2k lies just before tie k, and gap 2k + 1 is that tie itself.
"""

from typing import NamedTuple

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.jit.compiling import AHEAD, index, loop, prefetch, window_search

from .counting import bucket_of

FEW_TIES = 96  # Comparing with so many vectorises, and needs no buckets.
MOST_CELL_BITS = 14
BUCKET_TIES = 4  # At the most, where a cell's ties are evenly spread.
WINDOW = 12  # Ties compared at once.
STRETCH = 1024  # Rows that take each step together, so that none waits for its own last step.
LOPSIDED = 4096  # A sum is put aside once it is so many times what is being added to it.
in_window = window_search(WINDOW)


class TieIndex(NamedTuple):
    """Sorted distinct keys, in buckets of a few each that a key's bits lead to."""

    ties: Array  # Followed by a window of the highest key.
    cells: Array  # As `bucket_of` reads them, for keys less the first tie.
    low_bits: int
    starts: Array  # Each bucket's first tie.


def index_ties(ties: Array) -> TieIndex:
    padded = np.full(ties.size + WINDOW, np.iinfo(ties.dtype).max, ties.dtype)
    padded[: ties.size] = ties
    if ties.size <= FEW_TIES:
        return TieIndex(padded, np.empty(0, np.uint64), 0, np.empty(0, np.uint32))
    cell_bits = min(ties.size.bit_length() - 2, MOST_CELL_BITS)
    low_bits = max((int(ties[-1]) - int(ties[0])).bit_length() - cell_bits, 0)
    cells, starts = _buckets(ties, low_bits)
    return TieIndex(padded, cells, low_bits, starts)


@loop()
def _buckets(ties: Array, low_bits: int) -> tuple[Array, Array]:
    """Cut each cell in two until its buckets are small."""
    first, buckets = index(ties[0]), 0
    cells = np.zeros(((index(ties[-1]) - first) >> index(low_bits)) + index(1), np.uint64)
    for i in range(ties.size):
        cells[(index(ties[i]) - first) >> index(low_bits)] += index(1)
    for cell in range(cells.size):
        cuts = 0
        while cuts < low_bits and np.int64(cells[cell]) > BUCKET_TIES << cuts:
            cuts += 1
        cells[cell] = buckets << 8 | low_bits - cuts
        buckets += 1 << cuts
    starts = np.zeros(buckets + 1, np.uint32)
    for i in range(ties.size):
        starts[bucket_of(index(ties[i]) - first, cells, low_bits) + index(1)] += 1
    for bucket in range(buckets):
        starts[bucket + 1] += starts[bucket]
    return cells, starts


@loop()
def look_up(known: TieIndex, keys: Array, out: Array) -> None:
    """Write each key's gap."""
    ties, cells, low_bits, starts = known
    size = index(ties.size - WINDOW)
    for start in range(0, keys.size, STRETCH):
        own, found = keys[start : start + STRETCH], out[start : start + STRETCH]
        if not cells.size:
            for i in range(own.size):
                found[i] = 0
            for tie in ties[:size]:
                for i in range(own.size):
                    found[i] += np.uint32(tie < own[i]) + np.uint32(tie <= own[i])
            continue
        first, last = ties[0], ties[size - index(1)]
        for i in range(own.size):
            inside = index(min(max(own[i], first), last)) - index(first)
            found[i] = bucket_of(inside, cells, low_bits)
        for i in range(own.size):
            found[i] = starts[index(found[i])]
        for i in range(own.size):
            at, later = index(found[i]), index(found[min(i + AHEAD // 2, own.size - 1)])
            prefetch(ties, later)
            prefetch(ties, later + index(WINDOW - 1))
            before, through = in_window(ties, at, own[i])
            if before == WINDOW:  # A crowded bucket.
                at = index(np.searchsorted(ties, own[i]))
                before, through = index(0), index(ties[at] == own[i])
            found[i] = at + before + min(at + through, size)


@loop()
def count(gaps: Array, size: int) -> Array:
    """As `np.bincount`."""
    counts = np.zeros(size, np.uint32)
    for i in range(gaps.size):
        prefetch(counts, index(gaps[min(i + AHEAD, gaps.size - 1)]))
        counts[index(gaps[i])] += np.uint32(1)
    return counts


@loop()
def _weigh(gaps: Array, weights: Array, sums: Array, aside: Array, is_aside: Array) -> None:
    for i in range(gaps.size):
        prefetch(sums, index(gaps[min(i + AHEAD, gaps.size - 1)]))
        gap = index(gaps[i])
        sums[gap] = total = sums[gap] + weights[i]
        if total > LOPSIDED * weights[i]:
            old = aside[gap, 0]
            aside[gap, 0] = new = old + total
            aside[gap, 1] += min(old, total) - (new - max(old, total))
            sums[gap], is_aside[gap] = 0, True
    for i in range(sums.size):
        if is_aside[i]:
            sums[i] = aside[i, 0] + (aside[i, 1] + sums[i])


def weigh(gaps: Array, weights: Array, size: int) -> Array:
    """As `np.bincount`, but a gap of millions of rows is as precise as any: large sums are put
    aside, in pairs that keep what rounding loses."""
    sums = np.zeros(size)
    _weigh(gaps, weights, sums, np.zeros((size, 2)), np.zeros(size, bool))
    return sums


@loop()
def weigh_squares(gaps: Array, weights: Array, size: int) -> Array:
    sums = np.zeros(size)
    for i in range(gaps.size):
        prefetch(sums, index(gaps[min(i + AHEAD, gaps.size - 1)]))
        sums[index(gaps[i])] += weights[i] * weights[i]
    return sums


@loop()
def running_totals(values: Array) -> Array:
    """Zero and then their cumulative sums, by stretches so that rounding does not pile up."""
    totals = np.empty(values.size + 1)
    totals[0] = before = 0.0
    for start in range(0, values.size, 4 * STRETCH):
        within = 0.0
        for i in range(start, min(start + 4 * STRETCH, values.size)):
            within += values[index(i)]
            totals[index(i + 1)] = before + within
        before += within
    return totals


@loop()
def rows_in(gaps: Array, wanted: Array, out: Array) -> int:
    """Write the rows whose gap is wanted, and count them. `out` needs a spare entry."""
    kept = index(0)
    for i in range(gaps.size):
        out[kept] = i
        kept += index(wanted[index(gaps[i])])
    return np.int64(kept).item()


@loop()
def line_up(
    ties: Array,
    weights: Array,
    totals: Array,
    wanted: Array,
    real: tuple[Array, Array],
    out: tuple[Array, Array],
) -> int:
    """Write the negatives' keys and the weight through each, and count them.

    A gap that is not wanted becomes one key within it. The others have their `real` keys, sorted
    and with their weights. `totals` are the running totals of the gaps' `weights`.
    """
    (real_keys, real_weights), (keys, through), one = real, out, index(1)
    size = taken = index(0)
    for number in range(weights.size):
        gap, is_last = index(number), number == weights.size - 1
        if wanted[gap]:
            within = 0.0
            while taken < real_keys.size and (is_last or real_keys[taken] < ties[gap >> one]):
                within += real_weights[taken]
                keys[size] = real_keys[taken]
                through[size] = min(totals[gap] + within, totals[gap + one])
                size, taken = size + one, taken + one
            through[size - one] = totals[gap + one]
        else:
            keys[size] = index(ties[gap >> one]) + (gap & one) - one
            through[size] = totals[gap + one]
            size += index(weights[gap] > 0)
    return np.int64(size).item()
