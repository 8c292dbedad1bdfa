"""The CUDA backend: one device, a copy stream and a compute stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import cupy
import numpy as np

from ..core import curves
from ..core.arrays import Array
from ..core.contract import MAX_BATCH_SCORES, Footprint, Scores
from ..core.parts import Part, Segment
from ..core.query import Baseline, Query, Window
from ..core.rows import Rows
from ..core.summary import POINT, Calibration, Dominance, Replicates, Summary, as_points
from ..core.terms import Blend
from . import sweep, upload
from .batch import DeviceBatch, DeviceRows
from .groups import DeviceGroups
from .launch import DeviceArray, download
from .sorted_on_device import SortedOnDevice
from .sorting import sort_parts
from .squares import squares
from .weights import replicate_sums, running_weights

BATCH_SCORES = 1 << 26  # Fills any card, yet leaves several batches to overlap with reading.
USABLE_MEMORY = 0.8  # Of what is free; the rest is for fragmentation and other users.
ORDERED_BYTES = 64  # A score's share of argsort, order, weights and running weights, two in flight.
PACKED_BYTES = 32  # Its share of the packed sort of short columns; sets a batch's size.
READER_BYTES = 8 << 20


def footprint(
    device: int, readers: int, key_bytes: int, ordered: bool, term_bytes: float
) -> Footprint:
    with cupy.cuda.Device(device):
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        if pool.get_limit():
            free = min(free, pool.get_limit() - pool.used_bytes())
    usable = int(free * USABLE_MEMORY)
    # Plain: this batch's keys, the next one's, the sort's scratch, and the labels.
    each = (ORDERED_BYTES if ordered else 3 * key_bytes + 1) + term_bytes
    most = min(int(usable // each), MAX_BATCH_SCORES)
    batch = min(usable // PACKED_BYTES, most, BATCH_SCORES)
    ring = readers * (upload.SLOTS_PER_READER * upload.SLOT_BYTES + READER_BYTES)
    return Footprint(0, ring, most, batch, asynchronous=True)


class CudaBackend:
    """The `Backend` on one GPU."""

    def __init__(self, device: int, readers: int) -> None:
        self._device, self._readers = device, readers
        self._device_rows: WeakKeyDictionary[Rows, DeviceRows] = WeakKeyDictionary()
        self._device_groups: WeakKeyDictionary[Rows, DeviceGroups] = WeakKeyDictionary()
        self._last_dtype = "float32"
        with cupy.cuda.Device(device):
            self._compute = cupy.cuda.Stream(non_blocking=True)
            self._uploader = upload.Uploader(device, readers)

    def footprint(self, key_bytes: int, ordered: bool, term_bytes: float = 0) -> Footprint:
        return footprint(self._device, self._readers, key_bytes, ordered, term_bytes)

    def start(self, rows: Rows, scores: Scores, query: Query) -> Callable[[], Summary]:
        with self._working():
            batch, held = self._sort(rows, scores, query.needs_order(rows), query.window)
            results = self._reduce(batch, query)
            copies = {name: download(values) for name, values in results.items()}
            summary = Summary.blank(batch.segments, query)
            self._add_whole_curves(batch, query, summary)
            if query.keep_sorted:
                groups = self._groups(batch.device_rows) if query.keep_order else None
                summary.sorted = SortedOnDevice(batch, groups, query, self._working, held.copy())
            done = cupy.cuda.Event(block=True, disable_timing=True)
            done.record()

        def finish() -> Summary:
            done.synchronize()
            held.clear()
            _fill(summary, copies)
            return summary

        return finish

    def baseline(self, rows: Rows, scores: Scores, paired: bool) -> Baseline:
        with self._working():
            batch, _held = self._sort(rows, scores, paired or rows.weights is not None, None)
            placements = sweep.placements(batch) if paired else None
            (segment,) = _segments(batch)
            negatives = float(segment.negatives.count(segment.negatives.keys.size))
            baseline = Baseline(curves.Rises.of(segment), negatives, placements)
            self._compute.synchronize()
            return baseline

    def squares(self, offsets: Array, own: Blend, less: Blend | None = None) -> Array:
        with self._working():
            return squares(offsets, own, less, self._last_dtype)

    def close(self) -> None:
        with cupy.cuda.Device(self._device):
            self._drain()
            self._uploader.close()
            self._device_rows.clear()
            self._device_groups.clear()
            cupy.get_default_pinned_memory_pool().free_all_blocks()
            self._free_pool()

    @contextmanager
    def _working(self) -> Iterator[None]:
        with cupy.cuda.Device(self._device), self._compute:
            try:
                yield
            except BaseException:
                self._drain()  # Queued work may still use arrays that the error will free.
                self._free_pool()
                raise

    def _drain(self) -> None:
        self._uploader.stream.synchronize()
        self._compute.synchronize()

    def _free_pool(self) -> None:
        """The pool keeps freed blocks by stream, where nobody else could use them."""
        for stream in (self._uploader.stream, self._compute):
            cupy.get_default_memory_pool().free_all_blocks(stream)

    def _groups(self, device_rows: DeviceRows) -> DeviceGroups | None:
        rows = device_rows.host
        if rows.groups and rows not in self._device_groups:
            self._device_groups[rows] = DeviceGroups(device_rows)
        return self._device_groups.get(rows)

    def _sort(
        self, rows: Rows, scores: Scores, ordered: bool, window: Window | None
    ) -> tuple[DeviceBatch, list[object]]:
        """Also returns what the copy stream allocated: it must outlive the compute stream's use."""
        if rows not in self._device_rows:
            with self._uploader.stream:
                self._device_rows[rows] = DeviceRows(rows)
        device_rows, self._last_dtype = self._device_rows[rows], scores.dtype
        keys, resident = self._uploader.load(device_rows, scores)
        self._compute.wait_event(self._uploader.stream.record())
        batch = DeviceBatch(device_rows, scores.dtype, keys, window)
        sort_parts(batch, ordered)
        if rows.weights is not None:
            batch.running = running_weights(batch)
        return batch, [rows, device_rows, keys, resident]

    def _reduce(self, batch: DeviceBatch, query: Query) -> dict[str, DeviceArray]:
        results = {"probes": sweep.probe(batch, query)}
        if query.sorted_rows:
            results["sorted_keys"] = batch.keys
            if batch.device_rows.weights is not None:
                results["sorted_weights"] = batch.device_rows.weights.take(batch.order)
            if query.keep_order:
                results["sorted_numbers"] = batch.device_rows.numbers.take(batch.order)
        if query.sum_count:
            results["sums"], results["best"] = sweep.sweep(batch, query, query.sum_count)
        if query.calibration:
            results["calibration"] = sweep.calibration_sums(batch, query.logits)
        if query.replicates:
            results["replicate_sums"], results["replicate_totals"] = replicate_sums(batch, query)
        if query.baseline and query.paired:
            results["paired_squares"] = sweep.paired_squares(batch, query.baseline.placements)
        return results

    def _add_whole_curves(self, batch: DeviceBatch, query: Query, summary: Summary) -> None:
        """Their lengths depend on the data, so these two make the host wait."""
        for segment in _segments(batch) if query.whole_curve else ():
            summary.curves.append(as_points(*map(cupy.asnumpy, curves.whole_curve(segment))))
        if query.baseline:
            negatives, is_weighted = query.baseline.negatives, batch.running is not None
            found = [
                curves.dominance(
                    curves.Rises.of(segment), query.baseline.rises, negatives, is_weighted
                )
                for segment in _segments(batch)
            ]
            summary.dominance = Dominance(*map(np.concatenate, zip(*found, strict=True)))


def _segments(batch: DeviceBatch) -> Iterator[Segment]:
    """The models of an unsliced batch, as `cpu_fallback.curves` takes them."""
    rows, split = len(batch.device_rows.host), int(batch.device_rows.host.offsets[1])
    above = batch.window.above if batch.window else (0, 0)
    for start in range(0, batch.keys.size, rows):
        parts = []
        for side, part in enumerate(
            (slice(start, start + split), slice(start + split, start + rows))
        ):
            cumulative = None
            if batch.running is not None:
                cumulative = cupy.concatenate([cupy.zeros(1), batch.running[0, part]])
            parts.append(Part(batch.keys[part], cumulative, above=above[side]))
        yield Segment(*parts)


def _fill(summary: Summary, copies: dict[str, Array]) -> None:
    probes = copies.pop("probes").view(POINT)
    for field in (summary.ends, summary.cutoffs, summary.budgets, summary.shares, summary.levels):
        field[:], probes = probes[:, : field.shape[1]], probes[:, field.shape[1] :]
    if "sums" in copies:
        summary.sums[:] = copies.pop("sums")[0]
        summary.best[:] = copies.pop("best").view(POINT)
    if "calibration" in copies:
        summary.calibration = Calibration.of_parts(copies.pop("calibration"))
    if "replicate_sums" in copies:
        sums, totals = copies.pop("replicate_sums").swapaxes(0, 1), copies.pop("replicate_totals").T
        summary.replicates = Replicates(sums, *totals)
    for name, values in copies.items():
        setattr(summary, name, values)
