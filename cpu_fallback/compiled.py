"""Numba versions of the tightest loops. The arithmetic itself comes from `formulas` and `draws`.

Indexes are unsigned throughout, which spares Numba its check for negative ones.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import uint64 as index
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from gpu_eval.core import draws, formulas
from gpu_eval.core.arrays import Array
from gpu_eval.core.parts import Segment

from .caching import ForgivingCache

SERIES_LIMIT = 2.0**-10  # Below it, five terms give log1p to the last bit, and vectorise.
PREFETCH_DISTANCE = 64
FEW_TIES = 96
DIGIT_BITS = 11
WINDOW = 32  # Keys compared at once.
STRETCH = 1024  # Positives whose counts and terms stay in the L1 cache.
_UNWEIGHTED = np.empty(0)

for _shared in (formulas.growth, formulas.area_terms, formulas.delong_terms):
    register_jitable(inline="always")(_shared)
for _hash in (draws.mix, draws.quantile):
    register_jitable(_hash)


def _loop(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile(function: Callable[..., Any]) -> Any:
        loop = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(Exception):  # There may be nowhere to keep a cache.
            loop._cache = ForgivingCache(function)  # As `cache=True` does with Numba's own.
        return loop

    return compile


@intrinsic  # type: ignore[untyped-decorator]
def _in_window(context: Any, keys: Any, start: Any, key: Any) -> tuple[Any, Any]:
    """How many of `keys[start : start + WINDOW]` are before `key`, and before or on it.

    Written as vector code for LLVM to fit to the processor: Numba does not vectorise short loops.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, offset, needle = arguments
        vector, lane = ir.VectorType(needle.type, WINDOW), ir.IntType(32)
        data = context.make_array(signature.args[0])(context, builder, array).data
        pointer = builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())
        window = builder.load(pointer, align=1)
        single = builder.insert_element(vector(None), needle, lane(0))
        spread = builder.shuffle_vector(single, single, ir.VectorType(lane, WINDOW)(None))
        masks = [builder.icmp_unsigned(test, window, spread) for test in ("<", "<=")]
        counts = [builder.ctpop(builder.bitcast(mask, ir.IntType(WINDOW))) for mask in masks]
        wide = [builder.zext(count, ir.IntType(64)) for count in counts]
        return context.make_tuple(builder, signature.return_type, wide)

    return numba.types.UniTuple(index, 2)(keys, start, keys.dtype), generate


@_loop()
def locate(haystack: Array, needles: Array) -> tuple[Array, Array]:
    """As `locating.locate`. A window slides along, and within it no search waits on another."""
    before, through = np.empty(needles.size, np.int64), np.empty(needles.size, np.int64)
    size, one, width = index(haystack.size), index(1), index(WINDOW)
    start = index(np.searchsorted(haystack, needles[0])) if needles.size else size
    for i in range(needles.size):
        key = needles[i]
        # The last few places are a margin, so that a short tie seldom runs past the window.
        while start + width <= size and haystack[start + index(WINDOW - 5)] < key:
            start += index(WINDOW - 4)
        if start + width <= size:
            low, high = _in_window(haystack, start, key)
            before[i], through[i] = start + low, start + high
            if high < width:
                continue
        else:
            while start < size and haystack[start] < key:
                start += one
            before[i] = through[i] = start
        end = index(through[i - 1] if i and key == needles[i - 1] else through[i])
        while end < size and haystack[end] == key:
            end += one
        through[i] = end
    return before, through


@_loop()
def locate_rows(keys: Array, before: Array, through: Array) -> None:
    """As `standings.find_standings`."""
    split = before.shape[1]
    for model in range(len(keys)):
        before[model], through[model] = locate(keys[model, split:], keys[model, :split])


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


def _unpacked(segment: Segment) -> tuple[tuple[Any, ...], ...]:
    return (
        tuple(part.keys for part in segment),
        tuple(_UNWEIGHTED if part.cumulative is None else part.cumulative for part in segment),
        tuple(float(part.above) for part in segment),
    )


def tie_groups(segment: Segment, start: int, stop: int) -> tuple[Array, tuple[Array, ...]]:
    """As `locating.tie_groups`, but returning the groups' keys and their counts."""
    keys, counts = _tie_groups(*_unpacked(segment), start, stop)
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
def _sums(
    keys: tuple[Array, Array],
    cumulative: tuple[Array, Array],
    above: tuple[float, float],
    start: int,
    stop: int,
    positives: float,
) -> Array:
    totals, terms = np.zeros(5), np.empty((5, STRETCH))
    first, second, third, fourth, fifth = terms[0], terms[1], terms[2], terms[3], terms[4]
    for at in range(start, stop, STRETCH):
        _, counts = _tie_groups(keys, cumulative, above, at, min(at + STRETCH, stop))
        a, b, c, d = counts[0], counts[1], counts[2], counts[3]
        logs = _log1p_growth(a, b, c, d)
        for i in range(a.size):
            first[i], second[i], third[i] = formulas.area_terms(a[i], b[i], c[i], d[i], logs[i])
        for i in range(a.size):
            fourth[i], fifth[i] = formulas.delong_terms(a[i], b[i], c[i], d[i], positives)
        for column in range(5):
            totals[column] += _add(terms[column, : a.size])
    return totals


def sums(segment: Segment, start: int, stop: int) -> Array:
    """Of `area_terms` and `delong_terms`. Only the adding up may be reordered."""
    return _sums(*_unpacked(segment), start, stop, segment.positives.total)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(context: Any, values: Any, at: Any) -> tuple[Any, Any]:
    """Start loading `values[at]` into the L2 cache, which keeps more misses in flight than L1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(prefetch, [address, flag(0), flag(2), flag(1)])  # Read; L2; data.
        return context.get_dummy_value()

    return numba.void(values, at), generate


@_loop()
def gather(values: Array, order: Array) -> Array:
    """As `values.take(order)`, for an order that misses the cache."""
    taken = np.empty(order.size, values.dtype)
    for i in range(order.size):
        _prefetch(values, order[min(i + PREFETCH_DISTANCE, order.size - 1)])
        taken[i] = values[index(order[i])]
    return taken


@_loop()
def look_up(ties: Array, keys: Array, first: int, out: Array) -> None:
    """For each key, `first` plus twice the sorted `ties` before it, plus one if it is among them.

    A stretch of searches takes each step together, so that none waits for its last.
    """
    for start in range(0, keys.size, STRETCH):
        own, found = keys[start : start + STRETCH], np.zeros(STRETCH, np.uint32)
        size = ties.size
        if size <= FEW_TIES:  # Comparing with them all vectorises, and searching does not.
            for tie in ties[1:]:
                for i in range(own.size):
                    found[i] += np.uint32(tie <= own[i])
            size = 1
        while size > 1:
            half = np.uint32(size // 2)
            for i in range(own.size):
                found[i] += half * np.uint32(ties[index(found[i] + half)] <= own[i])
            size -= size // 2
        for i in range(own.size):
            nearest = ties[index(found[i])]
            out[start + i] = first + 2 * found[i] + (nearest <= own[i]) + (nearest < own[i])


@_loop()
def radix_sort(keys: Array) -> None:
    """As `keys.sort()`, for keys that fit the L2 cache twice."""
    digits, mask = -(-8 * keys.itemsize // DIGIT_BITS), index((1 << DIGIT_BITS) - 1)
    starts, source, target = np.empty(1 << DIGIT_BITS, np.uint32), keys, np.empty_like(keys)
    for digit in range(digits):
        shift, filled = index(digit * DIGIT_BITS), np.uint32(0)
        starts[:] = 0
        for i in range(source.size):
            starts[index(source[i]) >> shift & mask] += np.uint32(1)
        for value in range(starts.size):
            starts[value], filled = filled, np.uint32(filled + starts[value])
        for i in range(source.size):
            place = index(source[i]) >> shift & mask
            target[index(starts[place])] = source[i]
            starts[place] += np.uint32(1)
        source, target = target, source
    for i in range(keys.size if digits % 2 else 0):
        keys[i] = source[i]


@_loop()
def pack(keys: Array, first: int, words: Array) -> None:
    """Each narrow key above its position."""
    for i in range(keys.size):
        words[i] = index(keys[i]) << index(32) | index(first + i)


@_loop()
def unpack(words: Array, keys: Array) -> None:
    for i in range(keys.size):
        keys[i], words[i] = words[i] >> index(32), words[i] & index(0xFFFFFFFF)


@_loop()
def running_sums(weights: Array, order: Array, out: Array) -> None:
    """As `cumsum(weights.take(order))` along each row."""
    for row in range(order.shape[0]):
        running, taken = 0.0, gather(weights, order[row])
        for i in range(taken.size):
            running += taken[i]
            out[row, i] = running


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
def encode_floats(bits: Array, flip: Any, out: Array) -> None:
    """As `KeyCodec.encode` on floats' signed bits, in one pass whatever their signs."""
    for i in range(bits.size):
        out[i] = bits[i] - 1 if bits[i] < 0 else bits[i] ^ flip


@_loop()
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
