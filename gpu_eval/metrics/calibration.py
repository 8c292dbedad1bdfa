"""The reliability curve, and when scores can be judged as probabilities at all."""

from collections.abc import Sequence

import numpy as np

from ..arrow import texts
from ..core.arrays import Array
from ..core.keys import KeyCodec
from ..core.summary import CALIBRATION_BINS, Summary, exists
from .sheet import Sheet

NOT_PROBABILITIES = "scores lie outside [0, 1], so they are not probabilities; are they `logits`?"


def are_not_probabilities(summary: Summary, codec: KeyCodec) -> Array:
    outside = (codec.decode(summary.first["key"]) > 1) | (codec.decode(summary.last["key"]) < 0)
    return outside & exists(summary.first) & (not summary.query.logits)


def reliability(summary: Summary, names: Sequence[str], codec: KeyCodec) -> Sheet:
    """A row for each model and bin."""
    bins, edges = summary.calibration, np.linspace(0, 1, CALIBRATION_BINS + 1)
    sheet = Sheet(bins.rows.size, model=texts(names, CALIBRATION_BINS), rows=bins.rows.ravel())
    sheet.add(bin_low=np.tile(edges[:-1], len(names)), bin_high=np.tile(edges[1:], len(names)))
    with np.errstate(all="ignore"):
        sheet.add(mean_score=(bins.predicted / bins.weight).ravel())
        sheet.add(observed=(bins.observed / bins.weight).ravel())
    outside = np.repeat(are_not_probabilities(summary, codec), CALIBRATION_BINS)
    sheet.undefine(outside, ("rows", "mean_score", "observed"), NOT_PROBABILITIES)
    sheet.note(sheet["rows"] == 0, "no score falls in this bin")
    return sheet
