"""What bounds the jobs that tell rows apart: each bare pass over a column, on every thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import rivals
from bench.measure import THREADS, print_header, print_row, race
from bench.nightly_data import integer_ids, row_facts, text_ids
from bench.shapes import Shape
from gpu_eval.core.keys import codec_for


def _passes(shape: Shape) -> dict[str, Callable[[], object]]:
    """With arrays of their own, which are allocated beforehand wherever the loop allows."""
    from cpu_fallback.compiled import gaps, rowwise, sorting
    from gpu_eval.sources.ids import loops

    columns, facts = Shape(1, shape.rows, shape.share).columns(), row_facts(shape.rows)
    keys = codec_for("float32").encode(columns["m0"], np.empty(shape.rows, np.uint32))
    ties, found, moved = np.unique(keys[columns["y"]]), np.empty_like(keys), np.empty_like(keys)
    known, size = gaps.index_ties(ties), 2 * ties.size + 1
    gaps.look_up(known, keys, found)
    table, by_user = np.ones(size), np.zeros(facts["user"].max() + 1)
    order = np.random.default_rng(0).permutation(shape.rows).astype(np.uint32)
    return {
        "find each row's gap": lambda: gaps.look_up(known, keys, found),
        "add each row to its gap": lambda: gaps.weigh(found, facts["weight"], size),
        "add each row's term to its group": lambda: rowwise.spread(
            table, found, facts["weight"], facts["user"], by_user
        ),
        "lay the rows out by group": lambda: sorting.gather(keys, order),
        "move each score to its label": lambda: loops.scatter(keys, order, moved),
    }


def _id_passes(kind: str, ids: pa.Array, path: Path) -> dict[str, Callable[[], object]]:
    """All threads share one index, as they do in a run."""
    from gpu_eval.sources.ids.index import IdIndex
    from gpu_eval.sources.ids.values import comparable

    shuffled = ids.take(np.random.default_rng(0).permutation(len(ids)))
    pq.write_table(pa.table({"id": shuffled}), path)
    known, asked = ([pa.chunked_array([comparable(each)])] for each in (ids, shuffled))
    index = IdIndex(known, compiled=True)

    def decode() -> int:
        return sum(map(len, pq.ParquetFile(path).iter_batches(use_threads=False)))

    return {
        f"decode each {kind} id": decode,
        f"find and compare each {kind} id": lambda: index.rows(asked),
    }


def bare_passes(folder: Path, shape: Shape) -> None:
    path = str(shape.write(folder))
    shared = _id_passes("62-bit", integer_ids(shape.rows), folder / "integer-ids.parquet")
    shared |= _id_passes("32-character", text_ids(shape.rows), folder / "text-ids.parquet")
    own = [_passes(shape) | shared for _ in range(THREADS)]

    def once_a_model(name: str) -> None:
        turns = range(-(-shape.models // THREADS))
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda passes: [passes[name]() is None for _ in turns], own))

    work = {
        "the floor": lambda: rivals.floor(path, shape.names),
        "decode": lambda: rivals.decode(path, shape.names),
    }
    times = race(work | {name: lambda name=name: once_a_model(name) for name in own[0]})
    print_header(f"One pass for each of {shape}", "Time", "× floor")
    for name, time in times.items():
        print_row(name, time, f"{time / times['the floor']:.2f}")
