"""Whole calls on a GPU, against our own NumPy backend on every core and against decoding alone."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cupy
import pyarrow.parquet as pq

import gpu_eval
from bench.gpu.parity import on_gpu, require_same
from bench.measure import THREADS, print_header, print_row, race
from bench.nightly import NIGHTLY
from bench.nightly_data import integer_ids, write_checkpoints
from bench.shapes import Shape
from gpu_eval.core.threads import ThreadPool


def _decoding(columns: Sequence[tuple[Path, Sequence[str]]]) -> Callable[[], object]:
    """Every row group of those files' columns, shared among all cores."""
    footers = {path: pq.read_metadata(path) for path, _ in columns}
    pieces = [
        (path, group, names[first : first + step])
        for path, names in columns
        for step in [max((1 << 20) // footers[path].row_group(0).num_rows, 1)]
        for group in range(footers[path].num_row_groups)
        for first in range(0, len(names), step)
    ]

    def decode(piece: tuple[Path, int, Sequence[str]]) -> None:
        path, group, names = piece
        file = pq.ParquetFile(path, metadata=footers[path], pre_buffer=False)
        for _ in file.iter_batches(1 << 18, [group], names, use_threads=False):
            pass

    return lambda: ThreadPool(THREADS).map(decode, pieces)


def _row(
    title: str,
    shape: Shape,
    rounds: int,
    gpu: Callable[[], gpu_eval.Result],
    cpu: Callable[[], gpu_eval.Result],
    decode: Callable[[], object] | None = None,
) -> None:
    require_same(gpu(), cpu(), title)
    times = race({"gpu": gpu, "cpu": cpu} | ({"decode": decode} if decode else {}), rounds)
    ours, rate = times["gpu"], shape.models * shape.rows / times["gpu"].seconds / 1e9
    of_decoding = f"{ours / times['decode']:.2f}" if decode else ""
    print_row(title, ours, f"{rate:.3g}", of_decoding, f"{times['cpu'] / ours:.3g}×")


def _plain(folder: Path, shape: Shape, rounds: int) -> None:
    columns = shape.columns()
    path = shape.write(folder, columns)
    resident = {name: cupy.asarray(values) for name, values in columns.items()}

    def on_cpu(data: Any) -> Callable[[], gpu_eval.Result]:
        return lambda: gpu_eval.evaluate(data, backend="cpu")

    decode = _decoding([(path, shape.names)])
    _row(f"{shape}, from Parquet", shape, rounds, lambda: on_gpu(path), on_cpu(path), decode)
    _row(f"{shape}, resident", shape, rounds, lambda: on_gpu(resident), on_cpu(columns))


def _nightly(folder: Path, shape: Shape, rounds: int) -> None:
    write_checkpoints(folder, shape, integer_ids(shape.rows))
    labels, options = (
        folder / "labels.parquet",
        {"models": folder / "step_*", "id": "id", **NIGHTLY},
    )
    files = [(path, [name]) for path in folder.glob("step_*") for name in ("id", "p")]
    _row(
        f"The nightly job, {shape}",
        shape,
        rounds,
        lambda: on_gpu(labels, **options),
        lambda: gpu_eval.evaluate(labels, backend="cpu", **options),
        _decoding([*files, *((labels, [name]) for name in ("id", "y", "country"))]),
    )


def against_the_cpu(folder: Path, plain: Sequence[Shape], nightly: Shape, rounds: int) -> None:
    print_header("Work", "GPU", "G scores/s", "× decoding", f"NumPy backend, {THREADS} threads")
    for shape in plain:
        _plain(folder, shape, rounds)
    _nightly(folder / "checkpoints", nightly, rounds)
