"""Adding up summaries of key ranges. Areas are never averaged: their sums add."""

import numpy as np

from ...core.summary import Calibration, Summary, exists


def add_range(total: Summary, segment: int, part: Summary) -> None:
    """Fold in a one-segment summary of keys that all come after those added so far."""
    total.sums[segment] += part.sums[0]
    if not exists(total.first[segment]):
        total.first[segment] = part.first[0]
    total.last[segment] = part.last[0]
    better = part.best["value"][0] > total.best["value"][segment]
    total.best[segment, better] = part.best[0, better]
    for name in ("cutoffs", "budgets", "shares", "levels"):
        found = getattr(part, name)[0]
        getattr(total, name)[segment, exists(found)] = found[exists(found)]
    total.curves += part.curves


def add_calibration(total: Summary, part: Summary, is_first: bool) -> None:
    """Fold in the calibration of some other rows."""
    with np.errstate(invalid="ignore"):  # Infinite scores are no probabilities.
        sums = part.calibration if is_first else map(np.add, total.calibration, part.calibration)
        total.calibration = Calibration(*sums)


def put_segments(total: Summary, first: int, part: Summary) -> None:
    """Copy in the summary of whole consecutive segments."""
    for name in ("sums", "ends", "best", "cutoffs", "budgets", "shares", "levels"):
        getattr(total, name)[first : first + len(part.sums)] = getattr(part, name)
    total.curves += part.curves
