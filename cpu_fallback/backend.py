"""The NumPy backend."""

import importlib
from collections.abc import Callable, Iterator

import numpy as np

from . import curves, pairing
from .bootstrap import replicate_sums
from .calibration import calibration_sums
from .contract import (
    MAX_BATCH_SCORES,
    Array,
    Baseline,
    Footprint,
    Query,
    Scores,
    Summary,
    as_points,
)
from .keys import codec_for
from .probes import probe
from .ranking import load_keys, rank
from .rows import Rows
from .runs import Segment
from .shortcuts import shortcut
from .sweep import sweep
from .workers import Workers

BATCH_SCORES = 1 << 21  # Short columns share one reader and one set of result tables.
THREAD_BYTES = 12 << 20  # Decoded pages and block temporaries.


class CpuBackend:
    """Keeps `contract.Backend`. With `compiled`, the tightest loops run through Numba."""

    def __init__(self, threads: int = 1, compiled: bool = False) -> None:
        loops = importlib.import_module(f"{__package__}.compiled") if compiled else None
        self._workers = Workers(threads, loops)

    def footprint(self, key_bytes: int, ordered: bool) -> Footprint:
        # Ordered: packed words and running weights; wide keys add three arrays to finish the sort.
        extra = (16 + 24 * (key_bytes == 8)) * ordered
        fixed = THREAD_BYTES * self._workers.threads
        return Footprint(key_bytes + extra, fixed, MAX_BATCH_SCORES, BATCH_SCORES)

    def start(self, rows: Rows, scores: Scores, query: Query) -> Callable[[], Summary]:
        summary = Summary.blank(scores.models * rows.slice_count, query)
        extras: dict[str, list[object]] = {}
        for index, (segment, cutoffs) in enumerate(self._segments(rows, scores, query, summary)):
            probe(segment, cutoffs, query, summary, index)
            if not query.sort_only:
                summary.sums[index], summary.best[index] = sweep(segment, query, self._workers)
            for name, value in self._extras(segment, rows, scores.dtype, query):
                extras.setdefault(name, []).append(value)
        for name, values in extras.items():
            setattr(summary, name, values if name in ("curves", "dominance") else np.array(values))
        return lambda: summary

    def baseline(self, rows: Rows, scores: Scores, paired: bool) -> Baseline:
        (keys,) = load_keys(rows, scores, self._workers)
        (segment,) = rank(rows, keys, paired or rows.weights is not None, self._workers)
        placements = pairing.placements(segment, self._workers) if paired else None
        return Baseline(curves.Rises.of(segment), placements)

    def close(self) -> None:
        self._workers.close()

    def _segments(
        self, rows: Rows, scores: Scores, query: Query, summary: Summary
    ) -> Iterator[tuple[Segment, Array]]:
        """Segments with their cutoffs. Each is valid until the next model reuses its buffers."""
        for model, keys in enumerate(load_keys(rows, scores, self._workers)):
            cutoffs = np.empty(0) if query.cutoffs is None else query.cutoffs[model]
            segments = shortcut(rows, keys, cutoffs, query, self._workers)
            segments = segments or rank(rows, keys, query.needs_order(rows), self._workers)
            if query.sort_only:
                summary.sorted_keys = keys
                if rows.arranged_weights is not None:
                    orders = [r.order for s in segments for r in s if r.order is not None]
                    summary.sorted_weights = rows.arranged_weights.take(np.concatenate(orders))
            for segment in segments:
                for side, run in enumerate(segment):
                    run.total = float(run.count(run.keys.size))
                    if query.window:
                        run.above, run.total = query.window.above[side], query.window.totals[side]
                yield segment, cutoffs

    def _extras(
        self, segment: Segment, rows: Rows, dtype: str, query: Query
    ) -> Iterator[tuple[str, object]]:
        """The optional fields of the summary, for one segment."""
        if query.whole_curve:
            yield "curves", as_points(*curves.whole_curve(segment))
        if query.calibration:
            weights, codec = rows.arranged_weights, codec_for(dtype)
            yield (
                "calibration",
                [
                    calibration_sums(run, run is segment.positives, weights, codec, query.logits)
                    for run in segment
                ],
            )
        if query.replicates:
            yield "replicates", replicate_sums(segment, rows, query, self._workers)
        if query.baseline:
            yield "dominance", curves.dominance(segment, query.baseline.rises)
        if query.baseline and query.paired:
            placements = query.baseline.placements
            yield "paired_squares", pairing.paired_squares(segment, placements, self._workers)
