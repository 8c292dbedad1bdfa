"""A few units that stand for all of a part's rows, where only squares of their blends are wanted.

They are the triangle of a QR decomposition, by modified Gram-Schmidt. Unlike sums of products, it
keeps its precision where a blend nearly cancels.
"""

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from gpu_eval.core.arrays import Array
from gpu_eval.core.query import Sum
from gpu_eval.core.terms import ClassWeight, Terms

from .gap_totals import GapTotals

LEAST_LENGTH = 1e-145
_ONES = np.empty(0)  # The derivatives of a class's own weight.


def merged_terms(
    segments: Sequence[GapTotals], sums: Sequence[Sum], max_fpr: float, loops: ModuleType
) -> Terms:
    """Of one model: for those sums and for both classes' weights."""
    size = 1 + len(sums)
    units = np.empty((size, len(segments), 2, size))  # The class's weight first, then each sum.
    earlier = np.empty((len(sums), len(segments), 2))
    for number, segment in enumerate(segments):
        assert segment.squares
        found = [segment.derivatives(which, max_fpr, loops) for which in sums]
        earlier[:, number] = np.reshape([each.earlier for each in found], (-1, 2))
        for side, squares in enumerate(segment.squares):
            columns = [each.of_negatives if side else each.of_positives for each in found]
            units[:, number, side] = _triangle(squares, [_ONES, *columns], loops)
    terms = Terms({}, dict(zip(sums, earlier, strict=True)), np.arange(0, units[0].size + 1, size))
    for which, own in zip(sums, units[1:], strict=True):
        terms.columns[which] = own.reshape(1, -1)
    for weight, is_its_side in zip(ClassWeight, np.eye(2), strict=True):
        terms.columns[weight] = (units[0] * is_its_side[:, None]).reshape(1, -1)
    return terms


def _triangle(squares: Array, columns: Sequence[Array], loops: ModuleType) -> Array:
    """As (columns, units), from each gap's squared weights and derivatives. Overwrites those."""
    units = np.zeros((len(columns), len(columns)))
    for number, own in enumerate(columns):
        length_squared = loops.gaps.weighted_product(squares, own, own)
        units[number, number] = length = np.sqrt(length_squared)
        # A sum whose terms underflow or are undefined must not spoil the others.
        is_sound = length > 0 if own is _ONES else LEAST_LENGTH < length < np.inf
        for later in range(number + 1, len(columns)) if is_sound else ():
            product = loops.gaps.weighted_product(squares, own, columns[later])
            loops.gaps.take_away(columns[later], product / length_squared, own)
            units[later, number] = product / length
    return units
