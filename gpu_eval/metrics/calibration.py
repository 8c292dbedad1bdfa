"""Scores judged as probabilities."""

from collections.abc import Sequence

import numpy as np

from ..arrow import texts
from ..core.arrays import Array
from ..core.contract import CALIBRATION_BINS, Summary
from ..core.keys import KeyCodec
from ..options import CALIBRATION_METRICS
from .sheet import Sheet

NOT_PROBABILITIES = "scores lie outside [0, 1], so they are not probabilities; are they `logits`?"


def _by_bin(summary: Summary) -> tuple[Array, Array, Array, Array]:
    """Rows, weight, predicted positives and true positives, each as (segments, bins)."""
    assert summary.calibration is not None
    sums = summary.calibration[..., :-2].reshape(-1, 2, 3, CALIBRATION_BINS)
    rows, weight, predicted = sums.sum(axis=1).swapaxes(0, 1)
    return rows, weight, predicted, sums[:, 0, 1]


def _outside(summary: Summary, codec: KeyCodec, logits: bool) -> Array:
    highest, lowest = codec.decode(summary.ends["key"]).T
    return ((highest > 1) | (lowest < 0)) & (summary.ends["value"][:, 0] == 0) & (not logits)


def add_calibration_metrics(sheet: Sheet, summary: Summary, codec: KeyCodec, logits: bool) -> None:
    assert summary.calibration is not None
    with np.errstate(all="ignore"):
        _, weight, predicted, observed = _by_bin(summary)
        total, (loss, squared_error) = weight.sum(axis=1), summary.calibration[..., -2:].sum(1).T
        sheet.add(
            log_loss=loss / total,
            brier=squared_error / total,
            ece=np.abs(observed - predicted).sum(axis=1) / total,
            calibration_ratio=np.where(observed.any(1), predicted.sum(1) / observed.sum(1), np.nan),
        )
    sheet.undefine(_outside(summary, codec, logits), CALIBRATION_METRICS, NOT_PROBABILITIES)


def reliability(summary: Summary, names: Sequence[str], codec: KeyCodec, logits: bool) -> Sheet:
    """A row for each model and bin."""
    sheet, edges = Sheet(len(names) * CALIBRATION_BINS), np.linspace(0, 1, CALIBRATION_BINS + 1)
    sheet.add(model=texts(names, CALIBRATION_BINS))
    sheet.add(bin_low=np.tile(edges[:-1], len(names)), bin_high=np.tile(edges[1:], len(names)))
    with np.errstate(all="ignore"):
        rows, weight, predicted, observed = (values.ravel() for values in _by_bin(summary))
        sheet.add(rows=rows, mean_score=predicted / weight, observed=observed / weight)
    outside = np.repeat(_outside(summary, codec, logits), CALIBRATION_BINS)
    sheet.undefine(outside, ("rows", "mean_score", "observed"), NOT_PROBABILITIES)
    sheet.note((rows == 0) & ~outside, "no score falls in this bin")
    return sheet
