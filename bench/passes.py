"""What bounds a job: each bare pass that it takes over a column, on every thread, and their sum."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import rivals
from bench.measure import THREADS, print_header, print_row, race
from bench.nightly_data import SLICES, integer_ids, row_facts, text_ids
from bench.shapes import Shape
from cpu_fallback.loading import FEW_POSITIVES
from gpu_eval.core.arrays import scatter
from gpu_eval.core.keys import codec_for
from gpu_eval.core.parts import Part, Segment
from gpu_eval.core.rows import Rows
from gpu_eval.core.threads import blocks

Passes = dict[str, Callable[[], object]]
CODEC, NO_WEIGHTS = codec_for("float32"), np.empty(0)


def _jobs(models: int) -> dict[str, dict[str, float]]:
    """How often each takes a pass, for each model. What a run does once is shared by all."""
    once = 1 / models
    by_gap = ("sort and index the positives", "find each row's gap", "sweep")
    by_id = {"decode each 62-bit id": 1 + once, "index the 62-bit ids": once}
    by_id |= {"find and compare each 62-bit id": 1, "check and move each score": 1}
    by_slice = {"decode the slices": once, "find each row's place among the slices": once}
    by_slice["lay the rows out by slice"] = 1
    sorting = {"the floor": 1, "split by class": 1, "sweep": 1}
    looking_up = {"decode": 1, "split by class": 1} | dict.fromkeys(by_gap, 1)
    return {
        "50% positive": {"the floor": 1, "split by class, 50%": 1, "sweep, 50%": 1},
        "calibration": sorting | {"calibration's sums": 1},
        "weights": looking_up
        | {"decode the weights": once, "add each weight to its gap": 1, "pick the curve's rows": 1},
        "against the best": looking_up
        | sorting
        | {"split by class": 2, "count each gap's rows": 1, "compare each row with the best": 1},
        "`group_roc_auc`": looking_up
        | {"count each gap's rows": 1, "pick the curve's rows": 1}
        | {"add each term to its group": 1, "lay the rows out by group": 1},
        "32-character ids": sorting
        | {name.replace("62-bit", "32-character"): count for name, count in by_id.items()},
        # The whole, the slices, and once the best is known, the comparison.
        "the nightly job": {"the floor": 1, "sort the slices": 1, "calibration's sums": 2}
        | dict.fromkeys([*by_gap, "count each gap's rows", "compare each row with the best"], 1)
        | {"split by class": 2, "sweep": 2}
        | by_id
        | by_slice,
        "with weights and groups too": {"decode": 1, "decode the weights": once}
        | dict.fromkeys([*by_gap, "add each weight to its gap", "add each term to its group"], 3)
        | {"split by class": 2, "sweep": 2, "pick the curve's rows": 2, "calibration's sums": 2}
        | by_id
        | by_slice,
    }


def _keys(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    columns = replace(shape, models=1).columns()
    return CODEC.encode(columns["m0"], np.empty(shape.rows, np.uint32)), columns["y"]


def _class_passes(shape: Shape, ending: str) -> Passes:
    from cpu_fallback import compiled

    keys, y = _keys(shape)
    rows, out, scores = Rows(y), np.empty_like(keys), CODEC.decode(keys).astype(np.float32)
    segment = Segment(*(Part(np.sort(keys[own]), total=float(own.sum())) for own in (y, ~y)))

    def encode(values: np.ndarray, into: np.ndarray) -> np.ndarray:
        return CODEC.encode(values, into, compiled)

    def split() -> None:
        for block in blocks(keys.size, 1 << 18):
            if shape.share > FEW_POSITIVES:
                rows.split_in_order(encode(scores[block], keys[block]), block.start, out)
            else:
                rows.split_into_parts(scores[block], block.start, encode, out)

    return {
        f"split by class{ending}": split,
        f"sweep{ending}": lambda: compiled.sweeping.sums(segment, 0, segment.positives.keys.size),
    }


def _gap_passes(shape: Shape) -> Passes:
    from cpu_fallback.compiled import finding, gaps, rowwise, sorting

    (keys, y), facts = _keys(shape), row_facts(shape.rows)
    positives, found, picked = keys[y], np.empty_like(keys), np.empty(keys.size + 1, np.uint32)
    known = finding.index_ties(ties := np.unique(positives))
    finding.look_up(known, keys, found)
    size, weights, by_user = 2 * ties.size + 1, facts["weight"], np.zeros(facts["user"].max() + 1)
    room, table, placements = np.ones(4 * size + 4), np.ones(size), np.ones(size, np.uint32)
    users, weighed = facts["user"].astype(np.int32), gaps.Weighed(*np.ones((2, size)))
    wanted = np.packbits(np.arange(size) % 2000 == 0)
    by_group = Rows(y, group_codes=facts["user"], compiled=True).mixed_groups.order
    return {
        "sort and index the positives": lambda: (np.sort(positives), finding.index_ties(ties)),
        "find each row's gap": lambda: finding.look_up(known, keys, found),
        "count each gap's rows": lambda: gaps.count(found, size),
        "add each weight to its gap": lambda: gaps.weigh(found, weights, room, weighed),
        "pick the curve's rows": lambda: gaps.rows_in(found, wanted, picked),
        "compare each row with the best": lambda: rowwise.squared_differences(
            placements, found, keys
        ),
        "lay the rows out by group": lambda: sorting.gather(keys, by_group),
        "add each term to its group": lambda: rowwise.spread(table, found, weights, users, by_user),
    }


def _slice_passes(shape: Shape) -> Passes:
    from cpu_fallback import compiled
    from cpu_fallback.compiled import rowwise

    keys, y = _keys(shape)
    rows = Rows(y, None, row_facts(shape.rows)["country"].astype(np.int32), SLICES, compiled=True)
    laid_out, unsorted, ranked = np.empty_like(keys), rows.arranged(keys), np.sort(keys)
    edges = ranked[:: ranked.size // 20].copy()

    def sort() -> None:
        for start, stop in pairwise(rows.offsets):
            np.sort(unsorted[start:stop])

    def calibration() -> None:
        for block in blocks(ranked.size):
            chances = CODEC.decode(ranked[block], compiled)
            rowwise.losses(chances, rowwise.log_losses(chances, np.True_), NO_WEIGHTS, 0.0)
            rowwise.sums_by_both_bins(edges, ranked[block], chances, NO_WEIGHTS)

    return {
        "find each row's place among the slices": lambda: replace(rows).positions,
        "lay the rows out by slice": lambda: scatter(keys, rows.positions, laid_out, True),
        "sort the slices": sort,
        "calibration's sums": calibration,
    }


def _decoding(values: pa.Array | np.ndarray, path: Path) -> Callable[[], int]:
    pq.write_table(pa.table({"values": values}), path)
    return lambda: sum(map(len, pq.ParquetFile(path).iter_batches(use_threads=False)))


def _id_passes(kind: str, ids: pa.Array, order: np.ndarray, folder: Path) -> Passes:
    """All threads share one index, as they do in a run."""
    from gpu_eval.sources.ids.index import IdIndex
    from gpu_eval.sources.ids.values import comparable

    known, asked = (pa.chunked_array([comparable(each)]) for each in (ids, ids.take(order)))
    index, chunks = IdIndex([known], compiled=True), blocks(len(ids), 1 << 18)
    return {
        f"decode each {kind} id": _decoding(ids.take(order), folder / f"{kind}.parquet"),
        f"index the {kind} ids": lambda: IdIndex([known], compiled=True),
        f"find and compare each {kind} id": lambda: sum(
            index.rows([asked[chunk]]).size for chunk in chunks
        ),
    }


def _shared_passes(shape: Shape, folder: Path) -> Passes:
    from gpu_eval.sources.ids.loops import tick_off

    order, facts = np.random.default_rng(0).permutation(shape.rows), row_facts(shape.rows)
    targets, (keys, _) = order.astype(np.int32), _keys(shape)

    def move() -> None:
        """Into new memory, since every model's column is kept until the best is known."""
        tick_off(targets, 0, keys.size, np.zeros(keys.size // 8 + 1, np.uint8))
        scatter(keys, targets, np.empty_like(keys), True)

    return {
        "decode the weights": _decoding(facts["weight"], folder / "weights.parquet"),
        "decode the slices": _decoding(facts["country"], folder / "slices.parquet"),
        **_id_passes("62-bit", integer_ids(shape.rows), order, folder),
        **_id_passes("32-character", text_ids(shape.rows), order, folder),
        "check and move each score": move,
    }


def bare_passes(folder: Path, shape: Shape) -> None:
    """Each works on arrays that were made beforehand, with nothing around it."""
    path, shared = str(shape.write(folder)), _shared_passes(shape, folder)
    own = [
        _class_passes(shape, "")
        | _class_passes(replace(shape, share=0.5), ", 50%")
        | _gap_passes(shape)
        | _slice_passes(shape)
        | shared
        for _ in range(THREADS)
    ]

    def once_a_model(name: str) -> None:
        turns = range(-(-shape.models // THREADS))
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda passes: [passes[name]() is None for _ in turns], own))

    work = {
        "the floor": lambda: rivals.floor(path, shape.names),
        "decode": lambda: rivals.decode(path, shape.names),
    }
    times = race(work | {name: lambda name=name: once_a_model(name) for name in own[0]}, rounds=3)
    ratios = {name: time / times["the floor"] for name, time in times.items()}
    print_header(f"One pass for each of {shape}", "Time", "× floor")
    for name, time in times.items():
        print_row(name, time, f"{ratios[name]:.2f}")
    print_header("A job's bare passes together", "Time", "× floor")
    for job, counts in _jobs(shape.models).items():
        ratio = sum(ratios[name] * count for name, count in counts.items())
        print_row(job, f"{ratio * times['the floor'].seconds:.3g} s", f"{ratio:.1f}")
