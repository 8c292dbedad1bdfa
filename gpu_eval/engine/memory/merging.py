"""Adding up summaries of key ranges. Areas are never averaged: their sums add."""

import numpy as np

from ...core.contract import Summary


def add_range(total: Summary, segment: int, part: Summary) -> None:
    """Fold in a one-segment summary of keys that all come after those added so far."""
    total.sums[segment] += part.sums[0]
    if np.isneginf(total.ends["value"][segment, 0]):
        total.ends[segment, 0] = part.ends[0, 0]
    total.ends[segment, 1] = part.ends[0, 1]
    better = part.best["value"][0] > total.best["value"][segment]
    total.best[segment, better] = part.best[0, better]
    for name in ("cutoffs", "budgets", "levels"):
        found = getattr(part, name)[0]
        getattr(total, name)[segment, found["value"] == 0] = found[found["value"] == 0]
    total.curves += part.curves


def put_segments(total: Summary, first: int, part: Summary) -> None:
    """Copy in the summary of whole consecutive segments."""
    for name in ("sums", "ends", "best", "cutoffs", "budgets", "levels"):
        getattr(total, name)[first : first + len(part.sums)] = getattr(part, name)
    total.curves += part.curves
