"""Points of the ROC and PR curves, which share their thresholds."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..arrow import from_numpy, nullable, texts
from ..core.arrays import Array
from ..core.contract import Summary
from ..core.keys import KeyCodec
from .intervals import class_totals


def _thinned(summary: Summary) -> tuple[list[Array], Array]:
    """The distinct probed points of all models in order, after a place for each origin."""
    ends, levels = summary.ends, summary.levels
    fields = [
        np.concatenate([ends[name][:, :1], ends[name], levels[name]], axis=1)
        for name in ("key", "tp", "fp", "value")
    ]
    keys = np.where(fields.pop() == 0, fields[0], fields[0][:, :1])
    order = keys.argsort(axis=1, kind="stable")  # Merges the two classes' sorted runs.
    order += np.arange(0, keys.size, keys.shape[1])[:, None]
    keys = keys.take(order)
    keep = np.ones(keys.shape, bool)
    keep[:, 2:] = keys[:, 2:] != keys[:, 1:-1]
    return [field.take(order[keep]) for field in fields], keep.sum(axis=1)


def _whole(summary: Summary) -> tuple[list[Array], Array]:
    fields = [
        np.concatenate([part for c in summary.curves for part in (c[name][:1], c[name])])
        for name in ("key", "tp", "fp")
    ]
    return fields, np.array([curve.size + 1 for curve in summary.curves])


def curve_table(
    summary: Summary, names: Sequence[str], codec: KeyCodec, schema: pa.Schema
) -> tuple[pa.Table, Array]:
    """Each model's origin, then its points by descending threshold; and each model's rows."""
    (keys, tp, fp), counts = _whole(summary) if summary.curves else _thinned(summary)
    thresholds, origins = (
        codec.decode(keys).astype(np.float64, copy=False),
        counts.cumsum() - counts,
    )
    thresholds[origins], tp[origins], fp[origins] = np.nan, 0, 0
    positives, negatives = (np.repeat(total, counts) for total in class_totals(summary))
    with np.errstate(invalid="ignore"):
        rates = fp / negatives, tp / positives, tp / (tp + fp)
    whole = pa.types.is_integer(schema.field("tp").type)
    tallies = (from_numpy(count.astype(np.int64) if whole else count) for count in (tp, fp))
    columns = [texts(names, counts), nullable(thresholds), *tallies, *map(nullable, rates)]
    return pa.Table.from_arrays(columns, schema=schema), counts
