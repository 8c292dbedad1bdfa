"""Where a GPU's time goes, and whether tiles, buffers or batches of other sizes would save any."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import cupy
import cupyx
import numpy as np

from bench.gpu.parity import on_gpu
from bench.measure import print_header, print_row, race, require
from bench.shapes import Shape
from gpu_eval.core.contract import HostScores
from gpu_eval.core.query import Query, Sum
from gpu_eval.core.rows import Rows
from gpu_eval.cuda import sorting, sweep, upload
from gpu_eval.cuda.batch import DeviceBatch
from gpu_eval.cuda.rows import DeviceRows

SETTINGS = {
    "gpu_eval.cuda.source.THREADS": (64, 256),
    "gpu_eval.cuda.source.ITEMS": (2, 4, 16),
    "gpu_eval.cuda.pinned.SLOT_BYTES": (1 << 20, 1 << 24),
    "gpu_eval.cuda.backend.BATCH_SCORES": (1 << 24, 1 << 28),
    "gpu_eval.cuda.sorting.LONG_PART": (1 << 14, 1 << 20),
}


def _finished(work: Callable[[], object]) -> Callable[[], None]:
    def synchronised() -> None:
        work()
        cupy.cuda.Device().synchronize()

    return synchronised


def _by_argsort(y: Any, scores: Any) -> float:
    """The usual way on a GPU. It ignores ties, and gives only ROC-AUC."""
    ordered = y[cupy.argsort(scores)]
    return float(cupy.cumsum(~ordered)[ordered].sum() / (ordered.sum() * (~ordered).sum()))


def each_alone(shape: Shape, rounds: int) -> None:
    resident = {name: cupy.asarray(values) for name, values in shape.columns().items()}
    y, models = resident["y"], [resident[name] for name in shape.names]
    ours = on_gpu(resident, scores="m0").metrics["roc_auc"][0].as_py()
    require(abs(ours - _by_argsort(y, models[0])) < 1e-4, "the argsort baseline disagrees")

    rows, uploader = DeviceRows.of(Rows(y), "float32"), upload.Uploader(0, 1)
    uploader.receive(shipped := uploader.send(shape.rows, HostScores(models, "float32")))
    uploader.stop()
    batch = DeviceBatch(rows, "float32", upload.place_keys(shipped, rows, "float32"))
    pinned, staging = cupyx.empty_pinned(shape.rows, np.float32), cupy.empty(shape.rows, np.float32)

    def place() -> None:
        batch.keys = upload.place_keys(shipped, rows, "float32")

    work = {  # In this order, so that the sort meets unsorted keys, and the sweep sorted ones.
        "copy from pinned memory": lambda: [staging.set(pinned) for _ in models],
        "place keys": place,
        "sort": lambda: sorting.sort_parts(batch, ordered=False),
        "sweep": lambda: sweep.sweep(batch, Query(), Sum.TRAPEZOID),
        "the whole call, resident": lambda: on_gpu(resident),
        "`argsort` and `cumsum`, resident": lambda: [_by_argsort(y, each) for each in models],
    }
    print_header(str(shape), "Time", "G scores/s")
    for name, time in race({name: _finished(each) for name, each in work.items()}, rounds).items():
        print_row(name, time, f"{shape.models * shape.rows / time.seconds / 1e9:.3g}")


def other_settings(shape: Shape, folder: Path, rounds: int) -> None:
    columns = shape.columns()
    path, resident = shape.write(folder, columns), {n: cupy.asarray(v) for n, v in columns.items()}
    work = {"from Parquet": lambda: on_gpu(path), "resident": lambda: on_gpu(resident)}
    usual = race(work, rounds)
    print_header("Setting", *(f"× the usual time, {name}" for name in work))
    for setting, values in SETTINGS.items():
        for value in values:
            with mock.patch(setting, value):
                tried = race(work, rounds)
            print_row(f"{setting} = {value}", *(f"{tried[n] / usual[n]:.2f}" for n in work))
