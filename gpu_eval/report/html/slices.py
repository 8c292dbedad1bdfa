"""Chooses the slices for the heat map, which has room for few."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrow import floats, from_numpy, rows_of, to_numpy
from ...core.arrays import Array
from ...metrics.quantities import goodness
from ...results.result import Result
from ...text import printable, slice_label

LARGEST = WORST = 20
DECIMALS = 5


def _codes(column: pa.ChunkedArray) -> Array:
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return to_numpy(pc.fill_null(encoded.indices.cast(pa.int64()), -1)) + 1


def _number_slices(keys: pa.Table) -> tuple[Array, Array]:
    """Each slice's first row and each row's slice. In a long table, models may differ in them."""
    first, slices = np.zeros(1, np.int64), np.zeros(len(keys), np.int64)
    for codes in map(_codes, keys.columns):
        crossed = slices * (codes.max() + 1) + codes
        _, first, slices = np.unique(crossed, return_index=True, return_inverse=True)
    return first, slices


def heat_map(
    result: Result, models: Sequence[str], metrics: Sequence[str]
) -> dict[str, Any] | None:
    """`values[metric][model][slice]`, worst slice first by the first of the models and metrics."""
    table, by = result.slices, result.manifest["options"]["by"]
    if not len(table) or not models:
        return None
    keys = table.select(range(len(by))).rename_columns(by)
    first, slices = _number_slices(keys)
    owners = to_numpy(pc.index_in(table["model"], pa.array(models)).fill_null(-1).combine_chunks())
    listed = owners >= 0

    def grid(column: str) -> Array:
        values = np.full((len(models), first.size), np.nan)
        values[owners[listed], slices[listed]] = floats(table[column])[listed]
        return values

    rows, positives = (np.nan_to_num(grid(name)).max(axis=0) for name in ("rows", "positives"))
    grids = {metric: grid(metric) for metric in metrics}
    worst_first = np.argsort(goodness(grids[metrics[0]][0], metrics[0]), kind="stable")
    chosen = worst_first
    if first.size > LARGEST + WORST:
        largest = np.argsort(-rows, kind="stable")[:LARGEST]
        chosen = chosen[np.isin(chosen, [*largest, *worst_first[:WORST]])]
    labels = map(slice_label, rows_of(keys.take(from_numpy(first[chosen]))))
    return {
        "total": first.size,
        "selection": f"the {LARGEST} largest and the best model's {WORST} worst",
        "labels": [*map(printable, labels)],
        "rows": rows[chosen].tolist(),
        "positives": positives[chosen].tolist(),
        "values": {name: g[:, chosen].round(DECIMALS).tolist() for name, g in grids.items()},
    }
