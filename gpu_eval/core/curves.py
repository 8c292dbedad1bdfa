"""Work on whole curves. NumPy dispatches these functions to CuPy, so both backends run them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arrays import Array
from .contract import Dominance
from .parts import Segment

LISTED_CROSSINGS = 20  # Near-identical curves cross thousands of times; list an even sample.
WEIGHT_ROUNDING = 1e-12  # Gaps below this share of a class are noise in sums of weights.
Locate = Callable[[Array, Array], tuple[Array, Array]]  # As `locating.locate`.


def _distinct(keys: Array) -> Array:
    """The distinct values of a sorted array."""
    return np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])


def whole_curve(segment: Segment) -> tuple[Array, Array, Array]:
    """Every distinct key, with its tp and fp."""
    keys = _distinct(np.sort(np.concatenate([part.keys for part in segment])))
    return keys, segment.positives.count_through(keys), segment.negatives.count_through(keys)


def _search(haystack: Array, needles: Array) -> tuple[Array, Array]:
    return haystack.searchsorted(needles), haystack.searchsorted(needles, "right")


class Rises(NamedTuple):
    """The stretches where a ROC curve climbs; between them it is level."""

    tp0: Array
    fp0: Array
    tp: Array
    fp: Array

    @classmethod
    def of(cls, segment: Segment, locate: Locate = _search) -> "Rises":
        positives, negatives = segment
        keys = _distinct(positives.keys)
        tp = positives.count(locate(positives.keys, keys)[1])
        fp0, fp = map(negatives.count, locate(negatives.keys, keys))
        return cls(np.concatenate([np.zeros_like(tp[:1]), tp[:-1]]), fp0, tp, fp)

    def fp_between(self, starts: Array, stops: Array, locate: Locate) -> Array:
        """The curve's fp at both ends of intervals of tp that each lie within one rise."""
        rise, _ = locate(self.tp.view(np.uint64), stops.view(np.uint64))  # Bits order like counts.
        rise = np.minimum(rise, self.tp.size - 1)
        tp0, fp0 = self.tp0[rise], self.fp0[rise]
        slope = (self.fp[rise] - fp0) / (self.tp[rise] - tp0)
        return np.stack([fp0 + slope * (tp - tp0) for tp in (starts, stops)], axis=1).ravel()


def dominance(segment: Segment, baseline: Rises, locate: Locate = _search) -> Dominance:
    """Compare two curves of the same rows exactly, as fp against tp.

    Both are straight between neighbouring corners of either, so those intervals' ends tell all.
    """
    model, negatives = (
        Rises.of(segment, locate),
        segment.negatives.count(segment.negatives.keys.size),
    )
    stops = np.sort(np.concatenate([model.tp, baseline.tp]))
    stops = stops[stops <= min(float(model.tp[-1]), float(baseline.tp[-1]))]
    starts = np.concatenate([np.zeros_like(stops[:1]), stops[:-1]])
    real = stops - starts > WEIGHT_ROUNDING * stops[-1]
    starts, stops = starts[real], stops[real]
    ours, theirs = (rises.fp_between(starts, stops, locate) for rises in (model, baseline))
    lead = theirs - ours
    apart = np.flatnonzero(np.abs(lead) > WEIGHT_ROUNDING * negatives)
    ahead = lead[apart] > 0
    turns = apart[1:][ahead[1:] != ahead[:-1]]
    count = int(turns.size)
    if count > LISTED_CROSSINGS:
        turns = turns[np.linspace(0, count - 1, LISTED_CROSSINGS).round().astype(np.int64)]
    # At an interval's end, the lines met inside it; at its start, the curves part from a level.
    inside = turns % 2 == 1
    before = np.where(inside, lead[turns - 1], 0)
    met = ours[turns - 1] + (ours[turns] - ours[turns - 1]) * before / (before - lead[turns])
    where = np.where(inside, met, np.minimum(ours[turns], theirs[turns])) / negatives
    return Dominance(bool(ahead.any()), not bool(ahead.all()), count, where.tolist())
