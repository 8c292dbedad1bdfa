"""What bounds the jobs that tell rows apart: each bare pass over a column, on every thread."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import rivals
from bench.measure import THREADS, print_header, print_row, race
from bench.nightly_data import integer_ids, row_facts
from bench.shapes import Shape
from gpu_eval.core.keys import codec_for


def _passes(shape: Shape) -> dict[str, Callable[[], object]]:
    """With arrays of their own, which are allocated beforehand wherever the loop allows."""
    from cpu_fallback.compiled import gaps, rowwise, sorting
    from gpu_eval.sources.ids import loops
    from gpu_eval.sources.ids.index import IdIndex

    columns, facts = Shape(1, shape.rows, shape.share).columns(), row_facts(shape.rows)
    keys = codec_for("float32").encode(columns["m0"], np.empty(shape.rows, np.uint32))
    ties, found, moved = np.unique(keys[columns["y"]]), np.empty_like(keys), np.empty_like(keys)
    known, size = gaps.index_ties(ties), 2 * ties.size + 1
    gaps.look_up(known, keys, found)
    table, by_user = np.ones(size), np.zeros(facts["user"].max() + 1)
    order, ids = np.random.default_rng(0).permutation(shape.rows), integer_ids(shape.rows)
    index, shuffled = IdIndex([pa.chunked_array([ids])], True), pa.chunked_array([ids.take(order)])
    order = order.astype(np.uint32)
    return {
        "find each row's gap": lambda: gaps.look_up(known, keys, found),
        "add each row to its gap": lambda: gaps.weigh(found, facts["weight"], size),
        "add each row's term to its group": lambda: rowwise.spread(
            table, found, facts["weight"], facts["user"], by_user
        ),
        "lay the rows out by group": lambda: sorting.gather(keys, order),
        "find and compare each 62-bit id": lambda: index.rows([shuffled]),
        "move each score to its label": lambda: loops.scatter(keys, order, moved),
    }


def bare_passes(folder: Path, shape: Shape) -> None:
    path, own = str(shape.write(folder)), [_passes(shape) for _ in range(THREADS)]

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
