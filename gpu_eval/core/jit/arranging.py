"""Numbering groups, and arranging rows by part or by group."""

from typing import Any

import numpy as np

from ..arrays import Array
from .compiling import AHEAD, index, loop, prefetch


@loop()
def places(parts: Array, starts: Array) -> Array:
    """Each row's place, when the parts begin at `starts` and their rows keep their order."""
    found, free = np.empty(parts.size, np.int64), starts.copy()
    for i in range(parts.size):
        prefetch(free, index(parts[min(i + AHEAD, parts.size - 1)]))
        part = index(parts[i])
        found[i] = free[part]
        free[part] += 1
    return found


@loop()
def rows_in_order(parts: Array, starts: Array, size: int) -> Array:
    """The row at each of those places. A part that starts at -1 is left out."""
    rows, free, at = (
        np.empty(size + 1, np.uint32),
        starts.astype(np.int32),
        np.empty(1024, np.int64),
    )
    for first in range(0, parts.size, at.size):
        own = parts[first : first + at.size]
        for i in range(own.size):
            prefetch(free, index(parts[min(first + i + AHEAD, parts.size - 1)]))
            place = free[index(own[i])]
            free[index(own[i])] = place + (place >= 0)
            at[i] = place if place >= 0 else size
        for i in range(own.size):
            prefetch(rows, index(at[min(i + AHEAD, own.size - 1)]))
            rows[index(at[i])] = first + i
    return rows[:size]


@loop(inline="always")
def _set_bits(word: Any) -> Any:
    count = index(0)
    while word:  # LLVM knows this idiom, and makes it one instruction.
        word, count = word & word - index(1), count + index(1)
    return count


@loop()
def numbered(codes: Array, span: int) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, for codes below `span`. Their bitmap fits the cache."""
    words, one = np.zeros((span // 64 + 1, 2), np.uint64), index(1)  # Bits; how many came before.
    for i in range(codes.size):
        words[index(codes[i]) >> index(6), 0] |= one << (index(codes[i]) & index(63))
    count = index(0)
    for word in range(len(words)):
        words[word, 1], count = count, count + _set_bits(words[word, 0])
    distinct, numbers = np.empty(count, np.int64), np.empty(codes.size, np.int64)
    for word in range(len(words)):
        bits, at = words[word, 0], words[word, 1]
        while bits:
            distinct[at] = 64 * word + np.int64(_set_bits(~bits & bits - one))
            bits, at = bits & bits - one, at + one
    for i in range(codes.size):
        place, below = index(codes[i]) >> index(6), (one << (index(codes[i]) & index(63))) - one
        numbers[i] = words[place, 1] + _set_bits(words[place, 0] & below)
    return distinct, numbers


@loop()
def by_class(groups: Array, positive: Array, weights: Array, size: int) -> Array:
    """The weight of each class in each group, as (side, groups). Without weights, its rows."""
    sums = np.zeros(2 * size)
    for i in range(groups.size):
        later = min(i + AHEAD, groups.size - 1)
        prefetch(sums, index(groups[later] + size * (not positive[later])))
        sums[index(groups[i] + size * (not positive[i]))] += weights[i] if weights.size else 1.0
    return sums.reshape(2, size)


@loop()
def scatter(values: Array, rows: Array, out: Array) -> None:
    """As `out[rows] = values`."""
    for i in range(rows.size):
        prefetch(out, index(rows[min(i + AHEAD, rows.size - 1)]))
        out[index(rows[i])] = values[i]


@loop()
def split(values: Array, positive: Array, out: Array, positives: int, negatives: int) -> None:
    """Write each class's values to `out`, from those two places on."""
    ahead, behind = index(positives), index(negatives)
    for i in range(values.size):
        is_positive = index(positive[i])  # Without a branch, which would be mispredicted.
        out[behind + (ahead - behind & index(0) - is_positive)] = values[i]
        ahead, behind = ahead + is_positive, behind + index(1) - is_positive
