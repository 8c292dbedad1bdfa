"""The NumPy backend."""

import importlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpu_eval.core import curves
from gpu_eval.core.arrays import Array
from gpu_eval.core.contract import MAX_BATCH_SCORES, Footprint, Scores
from gpu_eval.core.keys import codec_for
from gpu_eval.core.query import Baseline, Query
from gpu_eval.core.rows import Rows
from gpu_eval.core.summary import Replicates, Summary, as_points
from gpu_eval.core.terms import Blend

from . import pairing, rare
from .bootstrap import replicate_sums
from .calibration import calibration_sums
from .loading import load_keys
from .probes import probe
from .sorted_batch import SortedBatch
from .sorted_on_host import SortedOnHost, looks_rows_up
from .sorting import sort_batch
from .squares import squares
from .sweep import sweep
from .tally import tallied
from .toolkit import Toolkit

BATCH_SCORES = 1 << 21  # Short columns share one reader and one set of result tables.
SHORTCUT_ROWS = BATCH_SCORES // 2 + 1  # Columns this long are always alone in their batch.
THREAD_BYTES = 12 << 20  # Decoded pages and block temporaries.


class CpuBackend:
    """The `Backend` on the host. With `compiled`, the tightest loops run through Numba."""

    def __init__(self, threads: int = 1, compiled: bool = False) -> None:
        loops = importlib.import_module(f"{__package__}.compiled") if compiled else None
        self._tools = Toolkit(threads, loops)

    def footprint(self, key_bytes: int, ordered: bool, term_bytes: float = 0) -> Footprint:
        # Ordered: packed words and running weights; wide keys add three arrays to finish the sort.
        extra = (16 + 24 * (key_bytes == 8)) * ordered
        fixed = THREAD_BYTES * self._tools.threads.size
        return Footprint(key_bytes + extra + term_bytes, fixed, MAX_BATCH_SCORES, BATCH_SCORES)

    def start(self, rows: Rows, scores: Scores, query: Query) -> Callable[[], Summary]:
        unsorted, tools = None, self._tools
        if looks_rows_up(rows, query, tools):
            keys = load_keys(rows, scores, scores.pieces(), True, tools)
            np.copyto(
                unsorted := tools.buffer("unsorted", keys.size, keys.dtype).reshape(keys.shape),
                keys,
            )
            batch = sort_batch(rows, keys, replace(query, keep_order=False), tools)
        else:
            batch = self._sort(rows, scores, query)
        batch = replace(batch, window=query.window)
        summary = Summary.blank(len(batch), query)
        probe(batch, query, summary)
        codec = codec_for(scores.dtype)
        if query.keep_sorted:
            summary.sorted = SortedOnHost(batch, rows, codec, query, tools, unsorted)
        if query.calibration:
            summary.calibration = calibration_sums(batch, rows, codec, query.logits)
        if query.sorted_rows:
            summary.sorted_keys = batch.keys
            if rows.arranged_weights is not None and batch.order is not None:
                summary.sorted_weights = rows.arranged_weights.take(batch.order)
            if query.keep_order and batch.order is not None:
                summary.sorted_numbers = rows.arranged_numbers.take(batch.order)
        if query.sum_count:
            sweep(batch, query, summary, self._tools)
        if query.whole_curve:
            summary.curves = [as_points(*curves.whole_curve(s)) for s in batch.segments()]
        if query.replicates:
            found = [replicate_sums(s, rows, query, self._tools) for s in batch.segments()]
            summary.replicates = Replicates(*map(np.array, zip(*found, strict=True)))
        if baseline := query.baseline:
            pairing.compare(batch, rows, baseline, summary, self._tools)
        return lambda: summary

    def baseline(self, rows: Rows, scores: Scores, paired: bool) -> Baseline:
        batch = self._sort(rows, scores, Query(sorted_rows=True, paired=paired))
        return pairing.baseline_of(batch, rows, paired, self._tools)

    def squares(self, offsets: Array, own: Blend, less: Blend | None = None) -> Array:
        return squares(offsets, own, less, self._tools)

    def close(self) -> None:
        self._tools.close()

    def _sort(self, rows: Rows, scores: Scores, query: Query) -> SortedBatch:
        """By the cheapest exact way. The answer is valid until the next call reuses its buffers."""
        tools, ordered = self._tools, query.needs_order(rows)
        needs_rows = ordered or query.calibration or query.sorted_rows or bool(query.baseline)
        needs_rows = needs_rows or query.keep_sorted or rows.slices is not None
        long = scores.models == 1 and len(rows) >= SHORTCUT_ROWS
        loops = tools.compiled if long and not needs_rows else None
        pieces = tallied(rows, scores, tools, loops) if loops else scores.pieces()
        if isinstance(pieces, SortedBatch):
            return pieces
        keys = load_keys(rows, scores, pieces, ordered, tools)
        # Counting is one thread's work, so several threads do better to share a sort.
        if loops and tools.threads.size == 1 and rare.applies(rows, keys, query):
            return rare.sort_sparingly(rows, keys[0], query, loops)
        return sort_batch(rows, keys, query, tools)
