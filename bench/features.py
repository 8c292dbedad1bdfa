"""What each feature costs over the plain run."""

import io
import os
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import gpu_eval
from bench import rivals
from bench.measure import print_header, print_row, race, require
from bench.shapes import Shape
from gpu_eval.cli import main

MORE_RULES = [
    *("max_f_beta", "youden", "top_left", "min_cost", "top=1000"),
    *("fpr<=0.01", "fpr<=0.001", "precision>=0.5", "recall>=0.9", 0.8),
]
FEATURES = {
    "plain": {},
    "ten more rules": {"at": [0.5, "max_f1", *MORE_RULES], "costs": (1, 10), "beta": 2},
    "weights": {"weight": "w"},
    "100 slices": {"by": "g"},
    "paired tests, named baseline": {"baseline": "m0"},
    "paired tests, against the best": {"baseline": "best"},
    "calibration": {"metrics": "calibration"},
    "spilling under 64 MB": {"memory_limit": "64MB"},
}


def feature_costs(folder: Path, shape: Shape) -> None:
    from sklearn.metrics import roc_auc_score

    random = np.random.default_rng(1)
    weights, groups = random.random(shape.rows), random.integers(0, 100, shape.rows)
    path = shape.write(folder, w=weights, g=groups)
    y, scores = (column.to_numpy() for column in pq.read_table(path, columns=["y", "m0"]).columns)

    def run(**options: object) -> gpu_eval.Result:
        return gpu_eval.evaluate(path, backend="cpu", **{"scores": "m*"} | options)

    for table, expected in (
        (run(scores="m0", weight="w").metrics, roc_auc_score(y, scores, sample_weight=weights)),
        (run(scores="m0", by="g").slices, roc_auc_score(y[groups == 0], scores[groups == 0])),
        (run(scores="m0", memory_limit="64MB").metrics, roc_auc_score(y, scores)),
    ):
        require(abs(table["roc_auc"][0].as_py() - expected) < 1e-12, "a feature's ROC-AUC")
    times = race(
        {name: lambda options=options: run(**options) for name, options in FEATURES.items()}
    )
    print_header(str(shape), "Time", "× plain")
    for name, time in times.items():
        print_row(name, time, f"{time / times['plain']:.2f}")


def many_models(folder: Path, shape: Shape) -> None:
    """What thousands of short columns cost, part by part."""
    path = shape.write(folder)

    def run(**options: object) -> gpu_eval.Result:
        return gpu_eval.evaluate(path, backend="cpu", **options)

    def compiled() -> None:
        with mock.patch.dict(os.environ, GPU_EVAL_NUMBA="1"):
            run()

    def save_and_print() -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            status = main(["run", str(path), "--backend=cpu", f"--out={folder / 'out'}", "--fresh"])
        require(status == 0, "the command failed")

    times = race(
        {
            "the floor": lambda: rivals.floor(str(path), shape.names),
            "plain": run,
            "without curves": lambda: run(curve_points=0),
            "with Numba forced": compiled,
            "paired tests, against the best": lambda: run(baseline="best"),
            "saved and printed": save_and_print,
        },
        rounds=15,
    )
    print_header(str(shape), "Time", "× floor", "× plain")
    for name, time in times.items():
        print_row(name, time, *(f"{time / times[base]:.2f}" for base in ("the floor", "plain")))


def alignment_costs(folder: Path, shape: Shape) -> None:
    columns, random = shape.columns(), np.random.default_rng(2)
    labels, models = folder / "labels.parquet", folder / "step_*"

    def run(**options: object) -> list[float]:
        result = gpu_eval.evaluate(labels, models=models, backend="cpu", **options)
        return result.metrics["roc_auc"].to_pylist()

    def read_ids() -> None:
        for path in (labels, *folder.glob("step_*")):
            pq.ParquetFile(path).read(["id"])

    print_header(f"{shape}, a file each", "Time", "× (no ids, plus reading them)")
    expected = gpu_eval.evaluate(columns, backend="cpu").metrics["roc_auc"].to_pylist()
    dense, sparse = np.arange(shape.rows), random.integers(0, 2**62, shape.rows)
    for title, ids, shuffled in (
        ("ids in order", dense, False),
        ("row numbers, shuffled", dense, True),
        ("random 62-bit ids, shuffled", sparse, True),
    ):
        pq.write_table(pa.table({"id": ids, "y": columns["y"]}), labels)
        for name in shape.names:
            order = random.permutation(shape.rows) if shuffled else dense
            table = pa.table({"id": ids[order], "p": columns[name][order]})
            pq.write_table(table, folder / f"step_{name}.parquet")
        require(run(id="id") == expected, title)
        times = race({"ids": lambda: run(id="id"), "none": run, "reading": read_ids}, rounds=3)
        baseline = times["none"].seconds + times["reading"].seconds
        print_row(title, times["ids"], f"{times['ids'].seconds / baseline:.2f}")
