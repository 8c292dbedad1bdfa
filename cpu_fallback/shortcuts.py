"""Exact ways around the full sort. Each stands for many rows by one key and their count."""

from types import ModuleType

import numpy as np

from .contract import Array, Query
from .rows import Rows
from .runs import Run, Segment
from .workers import Workers

LEAST_ROWS = 1 << 19  # Shorter columns sort in less time than the tables take to set up.
TALLY_BITS = 16  # Room for 32,768 distinct scores: every float16 or bfloat16 in [0, 1].
MOST_RARE_POSITIVES = 1 << 15  # Beyond it, too many buckets hold a positive.
RARE_RATIO = 200
BUCKETS = 1 << 17  # Their counts fit the L2 cache.
CELL_BITS = 16


def shortcut(
    rows: Rows, keys: Array, cutoffs: Array, query: Query, workers: Workers
) -> list[Segment] | None:
    """Return the model's one segment, or None, with `keys` untouched, if no shortcut applies."""
    loops = workers.compiled
    needs_rows = query.needs_order(rows) or query.calibration or query.sort_only
    if not loops or needs_rows or rows.slices is not None or len(rows) < LEAST_ROWS:
        return None
    slots, counts = loops.tally(keys, rows.positive, TALLY_BITS)
    if slots.size:
        order = slots.argsort()
        return [Segment(*(_counted(slots[order], counts[side::2][order]) for side in (0, 1)))]

    positives = int(rows.offsets[1])
    rare = 0 < positives <= min(MOST_RARE_POSITIVES, len(rows) // RARE_RATIO)
    needs_every_negative = query.whole_curve or query.budgets.size or query.window
    if not rare or needs_every_negative or keys.itemsize == 2 or workers.threads > 1:
        return None
    rows.swap_into_parts(keys)
    keys[:positives].sort()
    landmarks = np.concatenate([keys[:positives], cutoffs.astype(keys.dtype)])
    negatives = _sorted_near(keys[positives:], landmarks, query.fp_levels, loops)
    return [Segment(Run(keys[:positives]), negatives)]


def _counted(keys: Array, counts: Array) -> Run:
    present = counts > 0
    return Run(keys[present], np.concatenate([[0], np.cumsum(counts[present], dtype=np.float64)]))


def _sorted_near(keys: Array, landmarks: Array, levels: Array, loops: ModuleType) -> Run:
    """Sort only the buckets that hold a landmark, a level or an end, and count the others.

    A stretch of skipped buckets becomes its first possible key, weighted by its rows. No point
    is ever reported at such a key: each is at a landmark or a level.
    """
    low_bits = 8 * keys.itemsize - CELL_BITS
    cells, first_keys = _cut_into_buckets(keys, low_bits)
    counts = loops.count_buckets(keys, cells, low_bits, first_keys.size)
    running = np.cumsum(counts, dtype=np.float64)
    wanted = np.zeros(first_keys.size, bool)
    wanted[loops.buckets_of(landmarks, cells, low_bits)] = True
    wanted[running.searchsorted([1, *levels, keys.size])] = True
    kept = keys[: loops.keep_buckets(keys, cells, low_bits, wanted)]
    kept.sort()

    stretches = np.flatnonzero(np.diff(wanted, prepend=True) & ~wanted)
    skipped = np.add.reduceat(np.where(wanted, 0, counts), stretches, dtype=np.float64)
    stand_ins, skipped = first_keys[stretches][skipped > 0], skipped[skipped > 0]
    places = kept.searchsorted(stand_ins)
    weights = np.insert(np.ones(kept.size + 1), places + 1, skipped)
    weights[0] = 0
    return Run(np.insert(kept, places, stand_ins), np.cumsum(weights, out=weights))


def _cut_into_buckets(keys: Array, low_bits: int) -> tuple[Array, Array]:
    """Cut the key space into cells by top bits, and each cell by how crowded a sample finds it.

    Returns the table that `compiled._bucket` reads, and each bucket's first key.
    """
    sample = keys[:: keys.size // BUCKETS * 4 + 1] >> low_bits
    share = np.bincount(sample.astype(np.intp), minlength=1 << CELL_BITS) / sample.size
    split_bits = np.log2(np.maximum(share * BUCKETS, 1)).round().astype(np.int64)
    split_bits = np.minimum(split_bits, low_bits)
    sizes, shifts = 1 << split_bits, low_bits - split_bits
    firsts = np.cumsum(sizes) - sizes
    cell = np.repeat(np.arange(sizes.size), sizes)
    within = (np.arange(cell.size) - firsts[cell]) << shifts[cell]
    first_keys = cell.astype(keys.dtype) << low_bits | within.astype(keys.dtype)
    return (firsts << 8 | shifts).astype(np.uint32), first_keys
