"""Compiled loops for a hash table of ids. Importing this loads Numba.

A slot holds half of an id's hash above its row plus one, and is empty if it holds 0.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from ...core.arrays import CACHE_LINE, Array
from ...core.draws import GOLDEN
from ...core.jit.compiling import AHEAD, index, loop, prefetch

LINE = 8  # Slots in a cache line. A search starts at the first of one.
LOW_HALF = np.uint64(0xFFFFFFFF)


@intrinsic  # type: ignore[untyped-decorator]
def _word(context: Any, data: Any, at: Any) -> tuple[Any, Any]:
    """Eight bytes from anywhere."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(start, [arguments[1]])
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(data, at), generate


@loop(inline="always")
def _stirred(value: Any) -> Any:
    value *= GOLDEN
    return value ^ value >> index(32)


@loop()
def hash_integers(ids: Array) -> Array:
    hashes = np.empty(ids.size, np.uint64)
    for i in range(ids.size):
        hashes[i] = _stirred(_stirred(index(ids[i])))
    return hashes


@loop()
def hash_bytes(offsets: Array, data: Array) -> Array:
    hashes = np.empty(offsets.size - 1, np.uint64)
    for i in range(hashes.size):
        start, stop = np.int64(offsets[i]), np.int64(offsets[i + 1])
        value = _stirred(index(stop - start))
        for at in range(start, stop - 8, 8):
            value = _stirred(value ^ _word(data, at))
        if stop - start >= 8:
            value ^= _word(data, stop - 8)
        else:
            for at in range(start, stop):
                value ^= index(data[at]) << index(8 * (at - start))
        hashes[i] = _stirred(_stirred(value))
    return hashes


@loop(inline="always")
def _home(hashed: Any, slots: Array) -> Any:
    return (hashed >> index(32)) * index(slots.size // LINE) >> index(32) << index(3)


@loop()
def candidates(slots: Array, hashes: Array, skip: int, rows: Array) -> Array:
    """For each hash, the row in its first slot that agrees with it, after `skip` others have.

    Without such a slot it is -1; or if `rows` has any, its own one of those, which gets a slot.
    """
    found = np.empty(hashes.size, np.int64)
    for i in range(hashes.size):
        prefetch(slots, _home(hashes[min(i + AHEAD, hashes.size - 1)], slots))
        place, tag, left = _home(hashes[i], slots), hashes[i] << index(32), skip
        passed = index(LINE)
        for k in range(LINE - 1, -1, -1):  # Without a branch, which would be mispredicted.
            slot = slots[place + index(k)]
            passed = index(k) if (slot == 0) | (slot & ~LOW_HALF == tag) else passed
        place += min(passed, index(LINE - 1))
        while slots[place]:
            if slots[place] & ~LOW_HALF == tag:
                if not left:
                    break
                left -= 1
            place += index(1)
            place = index(0) if place == slots.size else place
        if rows.size and not slots[place]:
            slots[place] = tag | index(rows[i] + 1)
        found[i] = np.int64(slots[place] & LOW_HALF) - 1
    return found


@loop()
def guesses(slots: Array, hashes: Array) -> Array:
    """Faster than `candidates`: the row of one agreeing slot, or -1, though there may be one."""
    found, homes = np.empty(hashes.size, np.int64), np.zeros(hashes.size + AHEAD, np.uint64)
    for i in range(hashes.size):
        homes[i] = _home(hashes[i], slots)
    for i in range(hashes.size):
        prefetch(slots, homes[i + AHEAD])
        tag, least, line = hashes[i] << index(32), LOW_HALF + index(1), homes[i]
        while True:
            for k in range(LINE):
                least = min(least, slots[line + index(k)] ^ tag)
            line += index(LINE)
            if least <= LOW_HALF or line == index(slots.size) or not slots[line - index(1)]:
                break
        found[i] = np.int64(least & LOW_HALF) - 1
    return found


@loop()
def differing_bytes(
    known: tuple[Array, Array], width: int, rows: Array, offsets: Array, data: Array
) -> Array:
    """Whether each id differs from the known one at its row, if it has a row.

    `width` is that of every known id, or -1 if they vary.
    """
    (known_offsets, known_data), differs = known, np.empty(rows.size, np.bool_)
    starts, lasts = np.zeros(rows.size + AHEAD, np.int64), np.zeros(rows.size + AHEAD, np.int64)
    if width >= 0:
        for i in range(rows.size):
            starts[i] = max(rows[i], 0) * width
            lasts[i] = starts[i] + width - 1
    else:
        for i in range(rows.size):
            prefetch(known_offsets, index(max(rows[min(i + AHEAD, rows.size - 1)], 0)))
            row = index(max(rows[i], 0))
            starts[i], lasts[i] = known_offsets[row], known_offsets[row + index(1)] - 1
    is_on_one_line = width > 0 and CACHE_LINE % width == 0
    for i in range(rows.size):
        prefetch(known_data, starts[i + AHEAD // 2])
        if not is_on_one_line:
            prefetch(known_data, lasts[i + AHEAD // 2])
        ours, theirs, size, at = starts[i], np.int64(offsets[i]), lasts[i] + 1 - starts[i], 0
        unlike = index(size != offsets[i + 1] - theirs)
        while not unlike and at < size:  # Stopping early keeps LLVM from vectorising so few steps.
            if size >= 8:
                at = min(at, size - 8)
                unlike, at = _word(known_data, ours + at) ^ _word(data, theirs + at), at + 8
            else:
                unlike, at = index(known_data[ours + at] ^ data[theirs + at]), at + 1
        differs[i] = (rows[i] >= 0) & (unlike != 0)
    return differs


@loop()
def tick_off(rows: Array, first: int, size: int, bits: Array) -> int:
    """Set the bit of each row among the `size` from `first` on, and count such rows."""
    count = 0
    for i in range(rows.size):
        row = index(rows[i] - first)
        if row < index(size):
            bits[row >> index(3)] |= np.uint8(1 << (row & index(7)))
            count += 1
    return count
