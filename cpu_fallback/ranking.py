"""From scores to sorted runs."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from .contract import Array, Chunk, Scores
from .keys import codec_for
from .rows import Rows
from .runs import Run, Segment
from .workers import Workers, blocks

SHARED_SORT_ROWS = 1 << 20  # Below this, threads cost more than they save.


def on_host(values: Array) -> Array:
    return values if isinstance(values, np.ndarray) else values.get()


def load_keys(rows: Rows, scores: Scores, workers: Workers) -> Array:
    """Return a (models, rows) array of keys, each model laid out part by part."""
    codec = codec_for(scores.dtype)
    keys = workers.buffer("keys", scores.models * len(rows), codec.key).reshape(scores.models, -1)
    positions = None if rows.slices is None else rows.positions

    def load(piece: Callable[[], Iterable[Chunk]]) -> None:
        for model, start, chunk in piece():
            values, here = on_host(chunk), slice(start, start + len(chunk))
            for block in blocks(values.size):
                if positions is None:
                    codec.encode(values[block], keys[model, here][block])
                else:
                    encoded = np.empty(block.stop - block.start, codec.key)
                    keys[model][positions[here][block]] = codec.encode(values[block], encoded)

    workers.map(load, scores.pieces())
    return keys


def rank(rows: Rows, keys: Array, ordered: bool, workers: Workers) -> list[Segment]:
    """Sort one model's keys in place, and return its segments."""
    if rows.slices is None:
        rows.swap_into_parts(keys)
    parts = [slice(*bounds) for bounds in pairwise(rows.offsets.tolist())]
    runs = [Run(keys[part]) for part in parts]
    if ordered:
        order = _sort_with_order(keys, parts, workers)
        for run, part in zip(runs, parts, strict=True):
            run.order = order[part]
    else:
        _sort_parts(keys, parts, workers)
    if rows.arranged_weights is not None:
        cumulative = workers.buffer("cumulative", len(rows) + len(parts), np.float64)
        for index, (run, part) in enumerate(zip(runs, parts, strict=True)):
            run.cumulative = cumulative[part.start + index : part.stop + index + 1]
        workers.map(lambda run: _accumulate(run, rows, workers), runs)
    return [Segment(*pair) for pair in zip(runs[::2], runs[1::2], strict=True)]


def _sort_parts(keys: Array, parts: list[slice], workers: Workers) -> None:
    pending = [keys[part] for part in parts]
    share = max(keys.size // workers.threads + 1, SHARED_SORT_ROWS)
    while any(stretch.size > share for stretch in pending):
        pieces = workers.map(lambda stretch: _halve(stretch, share), pending)
        pending = [stretch for halves in pieces for stretch in halves]
    workers.map(np.ndarray.sort, sorted(pending, key=len, reverse=True))


def _halve(keys: Array, share: int) -> list[Array]:
    """Split into stretches that can be sorted apart, near multiples of a thread's share."""
    if keys.size <= share:
        return [keys]
    middle = share * (-(-keys.size // share) // 2)
    keys.partition(middle)
    return [keys[:middle], keys[middle:]]


def _sort_with_order(keys: Array, parts: list[slice], workers: Workers) -> Array:
    """Sort with each key's position packed beneath it, which is far faster than an argsort."""
    words = workers.buffer("words", keys.size, np.uint64)
    wide = keys.itemsize == 8
    position_bits = max(keys.size - 1, 1).bit_length() if wide else 32
    position_mask = np.uint64((1 << position_bits) - 1)

    def pack(block: slice) -> None:
        if wide:
            np.bitwise_and(keys[block], ~position_mask, out=words[block])
        else:
            np.left_shift(keys[block], np.uint64(32), out=words[block])
        words[block] |= np.arange(block.start, block.stop, dtype=np.uint64)

    def unpack(block: slice) -> None:
        if not wide:
            np.right_shift(words[block], np.uint64(32), out=keys[block], casting="unsafe")
        words[block] &= position_mask

    workers.map(pack, blocks(keys.size))
    _sort_parts(words, parts, workers)
    workers.map(unpack, blocks(keys.size))
    order = words.view(np.int64)
    if wide:
        workers.map(lambda part: _finish_wide_sort(keys, order, part), parts)
    return order


def _finish_wide_sort(keys: Array, order: Array, part: slice) -> None:
    """Wide keys gave their low bits to the positions, so they are only nearly sorted."""
    nearly = keys.take(order[part])
    if (nearly[1:] < nearly[:-1]).any():
        correction = nearly.argsort(kind="stable")  # Linear on nearly sorted input.
        nearly.take(correction, out=keys[part], mode="clip")
        order[part] = order[part].take(correction)
    else:
        keys[part] = nearly


def _accumulate(run: Run, rows: Rows, workers: Workers) -> None:
    assert run.cumulative is not None and run.order is not None
    assert rows.arranged_weights is not None
    run.cumulative[0] = 0
    for block in blocks(run.keys.size):
        # Summing within the block first keeps rounding from growing with the column.
        running = run.cumulative[1:][block]
        np.cumsum(rows.arranged_weights.take(run.order[block]), out=running)
        running += run.cumulative[block.start]
