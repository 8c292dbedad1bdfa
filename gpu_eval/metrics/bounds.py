"""How a threshold that a bound chose moves with the data.

A sample with a few more high-scoring negatives pushes the threshold of fpr<=x up, and recall down.
So a rate's influence is that at the given threshold, less the curve's slope times the influence on
the bounded rate. The slope comes from the points that a tighter and a looser bound would choose.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..rules import TOP, Rule
from .rates import FLAGGED_SHARE, RATES, Cells, Rate

REACH = 3  # Standard errors on each side of the bound.
WIDEST_SHIFT = 1.0  # On the logit scale. The curve bends too much beyond it.
PRECISION_SHIFTS = 6  # Halvings to try, since precision's error is known only afterwards.


class ClassSizes(NamedTuple):
    """The rows and the weight of the two classes."""

    rows: Array
    weight: Array


def bounded_rate(rule: Rule) -> Rate:
    return FLAGGED_SHARE if rule.kind == TOP else RATES[rule.kind[:-2]]


def moves(rate: str, rule: Rule) -> bool:
    """Whether the interval of that rate allows for the threshold's moving."""
    if not rule.is_bounded:
        return False
    alike = {"fpr", "specificity"} if rule.kind[:-2] in ("fpr", "specificity") else {rule.kind[:-2]}
    return rate not in alike


def _level(rule: Rule, sizes: ClassSizes) -> float:
    return float(rule.value / sizes.weight.sum() if rule.kind == TOP else rule.value)


def _shift(rows: Array, level: float) -> Array:
    with np.errstate(divide="ignore"):
        return np.minimum(REACH / np.sqrt(rows * level * (1 - level)), WIDEST_SHIFT)


def _rows_among(rule: Rule, cells: Cells, sizes: ClassSizes) -> Array:
    """About how many rows the bounded rate is a share of."""
    among = bounded_rate(rule).among
    assert among
    per_positive, per_negative = sizes.rows / np.where(sizes.weight > 0, sizes.weight, 1)
    scales = per_positive, per_negative, per_negative, per_positive
    return among(Cells(*(cell * scale for cell, scale in zip(cells, scales, strict=True))))


def neighbours(rule: Rule, sizes: ClassSizes) -> dict[float, tuple[Rule, Rule]]:
    """The rule with a lower and a higher bound, for each shift, the widest first."""
    level = _level(rule, sizes)
    if not rule.is_bounded or not 0 < level < 1:
        return {}
    if rule.kind == "precision>=":
        shifts = [WIDEST_SHIFT / 2**halvings for halvings in range(PRECISION_SHIFTS)]
    else:
        everything = Cells(*np.append(sizes.weight, [0, 0])[:, None])
        shifts = _shift(_rows_among(rule, everything, sizes), level).tolist()

    def shifted(shift: float) -> Rule:
        odds = level / (1 - level) * math.exp(shift)
        return Rule(rule.kind, rule.value / level * odds / (1 + odds))

    return {shift: (shifted(-shift), shifted(shift)) for shift in shifts}


def slope(
    formula: Callable[[Cells], Array],
    rule: Rule,
    cells: Cells,
    sizes: ClassSizes,
    cells_at: Callable[[Rule], Cells],
) -> Array:
    """Of a rate against the bounded one. `cells_at` gives NaN where a rule is not met."""
    found, level = np.zeros(cells.tp.size), _level(rule, sizes)
    with np.errstate(all="ignore"):
        wanted = _shift(_rows_among(rule, cells, sizes), level)
        for number, (shift, pair) in enumerate(neighbours(rule, sizes).items()):
            values = np.array([formula(cells_at(each)) for each in pair])
            levels = np.array([[_level(each, sizes)] for each in pair])
            # A side that no threshold meets gives way to the rule's own point.
            levels = np.where(np.isnan(values), level, levels)
            values = np.where(np.isnan(values), formula(cells), values)
            own = np.nan_to_num((values[1] - values[0]) / (levels[1] - levels[0]))
            found = np.where((shift >= wanted) | (number == 0), own, found)
    return found
