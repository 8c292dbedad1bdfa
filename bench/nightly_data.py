"""The data of a nightly job: labels with ids, slices, weights and users, and a file a model."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.shapes import Shape

SLICES = 50
ROWS_FOR_A_USER = 20


def row_facts(rows: int) -> dict[str, np.ndarray]:
    """Each is drawn on its own, so a user's rows lie anywhere, and in many slices."""
    random = np.random.default_rng(1)
    return {
        "weight": random.random(rows) + 0.01,
        "country": random.integers(0, SLICES, rows),
        "user": random.integers(0, rows // ROWS_FOR_A_USER, rows),
    }


def integer_ids(rows: int) -> pa.Array:
    return pa.array(np.random.default_rng(2).integers(0, 2**62, rows))


def text_ids(rows: int) -> pa.Array:
    """32 hexadecimal digits each."""
    digits = np.random.default_rng(2).bytes(16 * rows).hex().encode()
    fixed = pa.Array.from_buffers(pa.binary(32), rows, [None, pa.py_buffer(digits)])
    return fixed.cast(pa.binary()).cast(pa.string())


def write_checkpoints(folder: Path, shape: Shape, ids: pa.Array, orders: int | None = None) -> None:
    """`labels.parquet` and `step_*.parquet`. The models have so many shuffled orders among them:
    by default, one each."""
    folder.mkdir(exist_ok=True)
    columns = shape.columns()
    labels = {"id": ids, "y": columns["y"], **row_facts(shape.rows)}
    labels["home"] = labels["user"] % SLICES  # Slices that keep each user whole.
    pq.write_table(pa.table(labels), folder / "labels.parquet")
    for number, name in enumerate(shape.names):
        table = pa.table({"id": ids, "p": columns[name]})
        if orders != 0:
            random = np.random.default_rng(3 + number % (orders or shape.models))
            table = table.take(random.permutation(shape.rows))
        pq.write_table(table, folder / f"step_{name}.parquet")
