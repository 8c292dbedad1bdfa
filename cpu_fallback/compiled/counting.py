"""Counting keys in place of sorting them: by their value, or by buckets of values."""

from typing import Any

import numpy as np

from gpu_eval.core import draws
from gpu_eval.core.arrays import Array
from gpu_eval.core.jit.compiling import index, loop


@loop()
def tally(bits: Array, positive: Array, slots: Array, counts: Array, width: int, room: int) -> int:
    """Count by class in a linearly probed table. Returns the room left, or -1 when it is full.

    A slot holding 0 is empty, except the first, which is where 0 hashes to.
    """
    for i in range(bits.size):
        slot = index(bits[i]) * draws.GOLDEN >> index(64 - width)
        while slots[slot] != bits[i]:
            if slot and not slots[slot]:
                slots[slot], room = bits[i], room - 1
                if room < 0:
                    return room
            else:
                slot = slot + index(1) & index(slots.size - 1)
        counts[slot + slot + index(not positive[i])] += 1
    return room


@loop(inline="always")
def bucket_of(key: Any, cells: Array, low_bits: int) -> Any:
    """A cell's entry holds its first bucket above 8 bits that say how far to shift the key."""
    cell = index(cells[index(key) >> index(low_bits)])
    low = index(key) & (index(1) << index(low_bits)) - index(1)
    return (cell >> index(8)) + (low >> (cell & index(63)))


@loop()
def buckets_of(keys: Array, cells: Array, low_bits: int) -> Array:
    buckets = np.empty(keys.size, np.int64)
    for i in range(keys.size):
        buckets[i] = bucket_of(keys[i], cells, low_bits)
    return buckets


@loop()
def count_buckets(keys: Array, cells: Array, low_bits: int, buckets: int) -> Array:
    counts = np.zeros(buckets, np.uint32)
    for i in range(keys.size):
        counts[bucket_of(keys[i], cells, low_bits)] += 1
    return counts


@loop()
def keep_buckets(keys: Array, cells: Array, low_bits: int, wanted: Array) -> int:
    """Move the keys of the wanted buckets to the front, and count them."""
    kept = index(0)
    for i in range(keys.size):
        key = keys[kept] = keys[i]
        kept += index(wanted[bucket_of(key, cells, low_bits)])
    return np.int64(kept).item()
