"""What looking rows up tells of one segment: its weight, gap by gap."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.curves import Rises
from gpu_eval.core.query import Sum
from gpu_eval.core.slopes import slopes
from gpu_eval.core.threads import blocks

TIE_BLOCK = 1 << 14  # So that the slopes' temporaries stay in the cache.


class Derivatives(NamedTuple):
    """Of one `Sum`, by the weight of a row."""

    of_positives: Array  # For each tie.
    of_negatives: Array  # For each gap.
    earlier: Array  # For each side, and a row that comes before the whole segment.

    def by_gap(self, side: int) -> Array:
        return self.of_negatives if side else np.repeat(self.of_positives, 2)


class GapTotals(NamedTuple):
    """Gap 2k lies just before the positives' tie k, and gap 2k + 1 is that tie."""

    tp: Array  # The positives' weight before each tie, then of all.
    fp: Array  # The negatives' weight before each gap, then of all.
    # The sums of squared weights, where terms may be merged: by tie, and for the negatives by gap.
    squares: tuple[Array, Array] | None

    @property
    def rises(self) -> Rises:
        """One for each tie."""
        return Rises(self.tp[:-1], self.fp[1:-1:2], self.tp[1:], self.fp[2::2])

    def derivatives(self, which: Sum, max_fpr: float, loops: ModuleType) -> Derivatives:
        """As `Gaps.derivatives`."""
        found = Derivatives(np.empty(self.tp.size - 1), np.empty(self.fp.size - 1), np.zeros(2))
        of_tied = found.of_positives, found.of_negatives[1::2]
        found.of_negatives[-1], rises = 0, self.rises
        for here in reversed(blocks(self.tp.size - 1, TIE_BLOCK)):
            with np.errstate(all="ignore"):  # A tie group too light to count may divide by zero.
                own = slopes(which, tuple(each[here] for each in rises), max_fpr * self.fp[-1])
            lower = np.empty(here.stop - here.start + 1)  # What each tie and those below it add.
            for side, (tied, higher) in enumerate(zip(own[:2], own[2:], strict=True)):
                if np.ndim(higher):
                    loops.gaps.add_up_from_below(higher, found.earlier[side], lower)
                else:  # It is 0 for every tie.
                    lower.fill(found.earlier[side])
                np.add(tied, lower[1:], out=of_tied[side][here])
                found.earlier[side] = lower[0]
            found.of_negatives[::2][here] = lower[:-1]
        return found


class LookedUp(NamedTuple):
    """Where a batch's rows lie among its positives."""

    gaps: Array  # (models, arranged rows)
    totals: list[GapTotals]  # For each segment.
