"""Whether a GPU gives the NumPy backend's answers: counts exactly, and other numbers to 1e-9."""

from typing import Any

import cupy
import numpy as np
import pyarrow as pa

import gpu_eval
from bench.measure import require
from bench.shapes import Shape
from gpu_eval.metrics.schema import TABLES

JOBS: list[dict[str, Any]] = [
    {"baseline": "m0", "at": ["top=99", "fpr<=0.1", "youden"]},
    {"weight": "w", "by": "g", "bootstrap": 3, "baseline": "m0", "metrics": "all"},
    {"weight": "w", "by": "g", "group": "user", "intervals": True, "baseline": "best"},
]


def on_gpu(data: Any, **options: Any) -> gpu_eval.Result:
    return gpu_eval.evaluate(data, backend="cuda", devices=0, **options)


def require_same(found: gpu_eval.Result, expected: gpu_eval.Result, job: str) -> None:
    for name in TABLES:
        ours, theirs = getattr(found, name), getattr(expected, name)
        for field in ours.schema:
            a, b = ours[field.name], theirs[field.name]
            if pa.types.is_list(field.type):
                a, b = a.combine_chunks().flatten(), b.combine_chunks().flatten()
            if a.type == pa.float64() and field.name != "threshold":
                a, b = (each.to_numpy(zero_copy_only=False) for each in (a, b))
                same = a.shape == b.shape and np.allclose(a, b, 1e-9, 1e-11, equal_nan=True)
            else:
                same = a == b
            require(same, f"{name}.{field.name} of {job}")


def check(rows: int) -> None:
    numbers = np.arange(rows)
    facts = {"w": numbers % 5, "g": numbers % 7, "user": numbers * 7919 % (rows // 9)}
    for kind in ("float32", "float64", "float16", "100 values"):
        data = Shape(3, rows, 0.3, kind).columns() | facts
        resident = {name: cupy.asarray(values) for name, values in data.items()}
        for options in JOBS:
            expected = gpu_eval.evaluate(data, backend="cpu", scores="m*", **options)
            for given in (data, resident):
                require_same(on_gpu(given, scores="m*", **options), expected, f"{kind}, {options}")
