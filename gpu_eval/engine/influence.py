"""The second look at a sorted batch: its groups, its quantile bins, and its rows' influence."""

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, on_host
from ..core.contract import Backend
from ..core.formulas import NUDGE
from ..core.summary import GroupCounts, Summary
from ..core.terms import Blend, ClassWeight, Gradient, GroupSum, TermQuery, Total
from ..metrics.quantities import Quantity
from ..metrics.spread import Recipe, Spread, Subject
from .held import Held


def _by_slice(values: Array, offsets: Array) -> Array:
    """Adds up (models, groups) to (models, slices)."""
    starts, sums = offsets[:-1:2], np.zeros((len(values), offsets.size // 2))
    is_filled = offsets[1::2] > starts
    sums[:, is_filled] = np.add.reduceat(values, starts[is_filled], axis=1, dtype=float)
    return sums


def add_groups(summary: Summary, held: Held, with_aucs: bool) -> None:
    """Fill in the summary's counts of groups, and the sums of their AUCs if those are wanted."""
    counts, weight, squared_weight = np.zeros((3, 1, 1))
    sums: dict[GroupSum, Array] = {}
    for block in held.groups(with_aucs):
        has_class = block.class_weights > 0
        flags = np.stack([has_class.any(axis=0), *has_class, has_class.all(axis=0)])
        counts = counts + _by_slice(flags, block.offsets)
        own = block.class_weights.sum(axis=0, keepdims=True)
        weight = weight + _by_slice(own, block.offsets)
        squared_weight = squared_weight + _by_slice(own * own, block.offsets)
        for total, terms in block.terms().items() if with_aucs else ():
            sums[total] = sums.get(total, 0) + _by_slice(terms, block.offsets)
    shape = len(summary.ends) // counts.shape[1], counts.shape[1]
    by_slice = *counts.astype(np.int64), (weight**2 / (squared_weight + NUDGE))[0]
    summary.group_counts = GroupCounts(*(np.tile(each, shape[0]) for each in by_slice))
    summary.group_sums = {t: np.broadcast_to(values, shape).ravel() for t, values in sums.items()}


class UnitBlock(NamedTuple):
    """Some units' terms on the host. Its methods take a factor for each segment."""

    ids: Array
    slice_sizes: Array
    terms: Mapping[Total, Array]
    gradients: Mapping[Subject, Gradient]

    def _scaled(self, total: Total, factors: Array) -> Array:
        factors = factors.reshape(-1, self.slice_sizes.size)
        if self.slice_sizes.size > 1:
            factors = np.repeat(factors, self.slice_sizes, axis=1)
        with np.errstate(invalid="ignore"):
            scaled = self.terms[total] * factors
        # The terms of what is undefined, and so has no factor, may be infinite.
        return scaled if factors.all() else np.where(factors == 0, 0, scaled)

    def influence(self, quantity: Quantity, factors: Array) -> Array:
        """As (models, units)."""
        totals, slopes = self.gradients[quantity]
        with np.errstate(invalid="ignore"):
            slopes = np.where(factors[:, None] == 0, 0, slopes * factors[:, None])
            return functools.reduce(operator.iadd, map(self._scaled, totals, slopes.T))

    def of_positives(self, factors: Array) -> Array:
        return self._scaled(ClassWeight.POSITIVES, factors)


class Influence:
    """The influence of each row or group on a batch's numbers."""

    def __init__(
        self, recipe: Recipe, held: Held | None, class_rows: Array, backend: Backend
    ) -> None:
        """`held` is needed only if the recipe has gradients, and not afterwards."""
        self.values, self._gradients = recipe.values, recipe.gradients
        self._class_rows, self._backend = class_rows, backend
        self._groups = recipe.summary.group_counts if recipe.options.group else None
        self._is_coarse = {rule: course.is_coarse for rule, course in recipe.courses.items()}
        if recipe.gradients and held:
            is_weighed = recipe.options.average == "weighted"  # By the label's positives.
            totals = list(dict.fromkeys(recipe.totals + [ClassWeight.POSITIVES] * is_weighed))
            self._blocks = held.terms(TermQuery(totals=totals, bands=recipe.bands))

    def spreads(
        self,
        baseline: "Influence | None" = None,
        compared: Sequence[Quantity] = (),
        unneeded: Sequence[Quantity] = (),
    ) -> tuple[Spread, Spread]:
        """Of its own numbers, and of those quantities' differences from the baseline's."""
        subjects = [each for each in self._gradients if each not in unneeded]
        own, paired = np.zeros((2, 1))
        theirs = iter(baseline._blocks()) if baseline and compared else None
        for offsets, columns, _ in self._blocks() if subjects or theirs else ():
            if gradients := [self._gradients[each] for each in subjects]:
                own = own + self._backend.squares(offsets, Blend(columns, gradients))
            if baseline and theirs:
                ours = Blend(columns, [self._gradients[each] for each in compared])
                less = Blend(next(theirs).columns, [baseline._gradients[q] for q in compared])
                paired = paired + self._backend.squares(offsets, ours, less)
        return self._spread(subjects, own), self._spread(compared if theirs else (), paired)

    def unit_blocks(self) -> Iterator[UnitBlock]:
        for offsets, columns, ids in self._blocks():
            assert ids is not None
            terms = {total: on_host(column) for total, column in columns.items()}
            yield UnitBlock(ids, np.diff(offsets[::2]), terms, self._gradients)

    def differences(
        self, baseline: "Influence", compared: Sequence[Quantity]
    ) -> dict[Quantity, Array]:
        """For each segment, from the baseline's value on the same slice."""
        with np.errstate(invalid="ignore"):  # Two log losses may both be infinite.
            pairs = ((each, self.values[each], baseline.values[each]) for each in compared)
            return {
                q: (ours.reshape(-1, theirs.size) - theirs).ravel() for q, ours, theirs in pairs
            }

    def _spread(self, subjects: Sequence[Subject], squares: Array) -> Spread:
        by_subject = [squares[..., number] for number in range(len(subjects))]
        return Spread(
            dict(zip(subjects, by_subject, strict=True)),
            self._class_rows,
            self._groups,
            self._is_coarse,
        )
