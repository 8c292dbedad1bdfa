"""With rare positives, it is enough to count most negatives, without sorting them."""

from types import ModuleType

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.query import Query
from gpu_eval.core.rows import Rows

from .sorted_batch import SortedBatch

MOST_POSITIVES = 1 << 15  # Beyond it, too many buckets hold a positive.
RARE_RATIO = 200
BUCKETS = 1 << 17  # Their counts fit the L2 cache.
CELL_BITS = 16


def applies(rows: Rows, keys: Array, query: Query) -> bool:
    rare = 0 < rows.offsets[1] <= min(MOST_POSITIVES, len(rows) // RARE_RATIO)
    needs_every_negative = query.whole_curve or query.budgets.size or query.window
    return bool(rare and not needs_every_negative and keys.itemsize > 2)


def sort_sparingly(rows: Rows, keys: Array, query: Query, loops: ModuleType) -> SortedBatch:
    """`keys` are one model's, positives first."""
    positives, negatives = np.split(keys, [rows.offsets[1]])
    positives.sort()
    cutoffs = [] if query.cutoffs is None else [query.cutoffs[0].astype(keys.dtype)]
    near = _sorted_near(negatives, np.concatenate([positives, *cutoffs]), query.fp_levels, loops)
    return SortedBatch.of_counted((positives, np.ones(positives.size)), near)


def _sorted_near(
    keys: Array, landmarks: Array, levels: Array, loops: ModuleType
) -> tuple[Array, Array]:
    """Sort only the buckets that hold a landmark, a level or an end, and count the others.

    A stretch of skipped buckets becomes its first possible key, weighted by its rows. No point
    is ever reported at such a key: each is at a landmark or a level.
    """
    low_bits = 8 * keys.itemsize - CELL_BITS
    cells, first_keys = _cut_into_buckets(keys, low_bits)
    counts = loops.counting.count_buckets(keys, cells, low_bits, first_keys.size)
    running = np.cumsum(counts, dtype=np.float64)
    wanted = np.zeros(first_keys.size, bool)
    wanted[loops.counting.buckets_of(landmarks, cells, low_bits)] = True
    wanted[running.searchsorted([1, *levels, keys.size])] = True
    kept = keys[: loops.counting.keep_buckets(keys, cells, low_bits, wanted)]
    kept.sort()

    stretches = np.flatnonzero(np.diff(wanted, prepend=True) & ~wanted)
    skipped = np.add.reduceat(np.where(wanted, 0, counts), stretches, dtype=np.float64)
    stand_ins, skipped = first_keys[stretches][skipped > 0], skipped[skipped > 0]
    places = kept.searchsorted(stand_ins) + np.arange(stand_ins.size)
    merged, weights = (
        np.empty(kept.size + places.size, keys.dtype),
        np.ones(kept.size + places.size),
    )
    is_real = np.ones(merged.size, bool)
    merged[places], weights[places], is_real[places] = stand_ins, skipped, False
    merged[is_real] = kept
    return merged, weights


def _cut_into_buckets(keys: Array, low_bits: int) -> tuple[Array, Array]:
    """Cut the key space into cells by top bits, and each cell by how crowded a sample finds it.

    Returns the table that `compiled.counting.bucket_of` reads, and each bucket's first key.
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
