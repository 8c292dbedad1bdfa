"""`python -m bench.gpu`: the whole check of a GPU. Parity first, then where the time goes."""

import argparse
import importlib
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock

import cupy
import cupyx
import numpy as np

import gpu_eval
from bench import rivals
from bench.measure import THREADS, print_header, print_machine, print_row, race, require
from bench.shapes import Shape
from gpu_eval.core.contract import HostScores
from gpu_eval.core.query import Sum
from gpu_eval.core.rows import Rows
from gpu_eval.cuda import availability, sorting, sweep, upload
from gpu_eval.cuda.batch import DeviceBatch, DeviceRows
from gpu_eval.metrics.questions import model_query
from gpu_eval.options import Options

SETTINGS = {
    "gpu_eval.cuda.source.THREADS": (64, 256),
    "gpu_eval.cuda.source.ITEMS": (2, 4, 16),
    "gpu_eval.cuda.upload.SLOT_BYTES": (1 << 20, 1 << 24),
    "gpu_eval.cuda.backend.BATCH_SCORES": (1 << 24, 1 << 28),
    "gpu_eval.cuda.sorting.LONG_PART": (1 << 14, 1 << 20),
}


def on_gpu(data: Any, **options: Any) -> gpu_eval.Result:
    return gpu_eval.evaluate(data, backend="cuda", devices=0, **options)


def finished(work: Callable[[], object]) -> Callable[[], None]:
    def synchronised() -> None:
        work()
        cupy.cuda.Device().synchronize()

    return synchronised


def check_parity(rows: int) -> None:
    """Counts must be equal, and every other number within 1e-12."""
    extra = {"w": np.arange(rows) % 5, "g": np.arange(rows) % 7}
    rich = {"weight": "w", "by": "g", "bootstrap": 3, "baseline": "m0", "metrics": "all"}
    for kind in ("float32", "float64", "float16", "logits", "100 values"):
        data = Shape(3, rows, 0.3, kind).columns() | extra
        for options in ({}, {"baseline": "m0", "at": ["top=99", "fpr<=0.1", "youden"]}, rich):
            found, expected = (
                on_gpu(data, **options),
                gpu_eval.evaluate(data, backend="cpu", **options),
            )
            for name in ("metrics", "operating_points", "curves", "slices", "comparisons"):
                ours, theirs = getattr(found, name), getattr(expected, name)
                for field in ours.schema:
                    a, b = ours[field.name], theirs[field.name]
                    close = field.type == "double" and np.allclose(
                        a, b, 1e-12, 1e-12, equal_nan=True
                    )
                    same = close or field.name == "crossing_fprs" or a == b
                    require(same, f"{name}.{field.name} of {kind} with {options}")
    print("Parity with the NumPy backend: passed.")


def argsort_baseline(y: Any, scores: Any) -> float:
    """The usual way on a GPU. It ignores ties, and gives only ROC-AUC."""
    ordered = y[cupy.argsort(scores)]
    return float(cupy.cumsum(~ordered)[ordered].sum() / (ordered.sum() * (~ordered).sum()))


def stages(
    columns: dict[str, np.ndarray], path: Path, shape: Shape
) -> dict[str, Callable[[], object]]:
    """Each stage alone, on all the models."""
    rows = Rows(columns["y"])
    device_rows, scores = (
        DeviceRows(rows),
        HostScores([columns[name] for name in shape.names], "float32"),
    )
    cupy.cuda.Device().synchronize()  # The uploader reads the rows on a stream of its own.
    with closing(upload.Uploader(0, THREADS)) as uploader:
        unsorted, _ = uploader.load(device_rows, scores)
        uploader.stream.synchronize()
    batch = DeviceBatch(device_rows, "float32", unsorted.copy())
    sizes, options = np.diff(rows.offsets), Options.validate(**gpu_eval.evaluate.__kwdefaults__)
    query = model_query(options, np.zeros((shape.models, 1), np.uint64), sizes, sizes)
    pinned, staging = cupyx.empty_pinned(shape.rows, np.float32), cupy.empty(shape.rows, np.float32)

    def sort(keep: Rows = rows) -> None:  # DeviceRows does not keep its rows alive.
        batch.keys[:] = unsorted
        sorting.sort_parts(batch, ordered=False)

    return {
        "decode": lambda: rivals.decode(str(path), shape.names),
        "copy": lambda: [staging.set(pinned) for _ in shape.names],
        "sort": sort,
        "sweep": lambda: (sweep.sweep(batch, query, Sum.TRAPEZOID), sweep.probe(batch, query)),
    }


def time_shape(shape: Shape, folder: Path, rounds: int, try_settings: bool) -> None:
    columns, path = shape.columns(), shape.write(folder)
    resident = {name: cupy.asarray(values) for name, values in columns.items()}
    y, models = resident["y"], [resident[name] for name in shape.names]
    ours = on_gpu(resident, scores="m0").metrics["roc_auc"][0].as_py()
    require(abs(ours - argsort_baseline(y, models[0])) < 1e-4, "the argsort baseline disagrees")
    whole = {"from Parquet": lambda: on_gpu(path), "resident": lambda: on_gpu(resident)}
    work = whole | stages(columns, path, shape)
    work["argsort + cumsum, resident"] = lambda: [argsort_baseline(y, scores) for scores in models]
    if "torchmetrics" in rivals.INSTALLED and importlib.import_module("torch").cuda.is_available():
        work["torchmetrics, resident"] = lambda: [rivals.torchmetrics_areas(y, s) for s in models]
    times = race({name: finished(each) for name, each in work.items()}, rounds)
    print_header(str(shape), "Time", "G scores/s", "× decode", "× resident")
    for name, time in times.items():
        rate = shape.models * shape.rows / time.seconds / 1e9
        print_row(
            name, time, f"{rate:.3g}", *(f"{time / times[n]:.2f}" for n in ("decode", "resident"))
        )
    for setting, values in SETTINGS.items() if try_settings else ():
        for value in values:
            with mock.patch(setting, value):
                tried = race(whole, rounds)
            print_row(
                f"{setting} = {value}", *(f"{n}: {tried[n] / times[n]:.2f}×" for n in whole), "", ""
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--sweep", action="store_true", help="also try other tile and batch sizes")
    parser.add_argument("--tiny", action="store_true", help="only to see that the script works")
    arguments = parser.parse_args()
    print_machine(["numpy", "pyarrow", "cupy-cuda12x", "cupy-cuda13x", "torchmetrics"])
    print(f"{availability.describe(0)}; driver for {availability.driver_version()}")
    check_parity(300 if arguments.tiny else 1_000_003)
    shapes = [Shape(), Shape(share=0.5), Shape(1, 100_000_000), Shape(2000, 20_000)]
    with tempfile.TemporaryDirectory() as folder:
        for shape in [Shape(2, 2000)] if arguments.tiny else shapes:
            time_shape(shape, Path(folder), 1 if arguments.tiny else 3, arguments.sweep)


if __name__ == "__main__":
    main()
