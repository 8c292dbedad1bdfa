"""Sums of squared influences."""

import itertools

import numpy as np

from gpu_eval.core.arrays import Array, read_only
from gpu_eval.core.terms import Blend
from gpu_eval.core.threads import blocks

from .stretches import stretches_within
from .toolkit import Toolkit

UNIT_BLOCK = 1 << 15  # Over all the models of a block, so that its terms stay in the cache.
COLUMNS_TOGETHER = 8  # A loop is compiled for each number of columns, so that is rounded up.


def squares(offsets: Array, own: Blend, less: Blend | None, tools: Toolkit) -> Array:
    """As `Backend.squares`."""
    units, slices = int(offsets[-1]), offsets.size // 2
    models = len(own.gradients[0].slopes) // slices
    if tools.compiled and units >= UNIT_BLOCK:
        return _compiled(offsets, own, less, models, tools)

    def add_up(task: tuple[slice, slice]) -> tuple[Array, Array]:
        these, block = task
        parts, firsts = stretches_within(offsets, block)
        of_unit = parts[:1] // 2
        if parts[0] // 2 != parts[-1] // 2:
            of_unit = np.repeat(parts // 2, np.diff(firsts, append=block.stop - block.start))

        def influence(blend: Blend, number: int) -> Array:
            totals, slopes = blend.gradients[number]
            slopes = _of_models(slopes.reshape(-1, slices, len(totals)), these)
            return sum(  # type: ignore[return-value]
                _of_models(blend.columns[total], these)[:, block] * slopes[:, of_unit, place]
                for place, total in enumerate(totals)
            )

        sums = np.empty((these.stop - these.start, parts.size, len(own.gradients)))
        with np.errstate(all="ignore"):  # An undefined number has undefined slopes.
            for number in range(len(own.gradients)):
                values = influence(own, number)
                if less:
                    values -= influence(less, number)
                sums[..., number] = np.add.reduceat(np.square(values, out=values), firsts, axis=1)
        return parts, sums

    together = max(UNIT_BLOCK // max(units, 1), 1)
    tasks = [(m, block) for m in blocks(models, together) for block in blocks(units, UNIT_BLOCK)]
    total = np.zeros((models, 2 * slices, len(own.gradients)))
    for (these, _), (parts, sums) in zip(tasks, tools.threads.map(add_up, tasks), strict=True):
        total[these, parts] += sums
    return total.reshape(models * slices, 2, -1)


def _compiled(offsets: Array, own: Blend, less: Blend | None, models: int, tools: Toolkit) -> Array:
    def add_up(task: tuple[int, int]) -> Array:
        (model, number), columns, slopes = task, [], []
        these = slice(model, model + 1)
        for blend, sign in ((own, 1), (less, -1)):
            if blend:
                totals, by_segment = blend.gradients[number]
                columns += [_of_models(blend.columns[total], these)[0] for total in totals]
                by_model = by_segment.reshape(-1, offsets.size // 2, len(totals))
                slopes.append(sign * _of_models(by_model, these)[0])
        columns += columns[:1] * (-len(columns) % COLUMNS_TOGETHER)
        alike = tuple(read_only(np.ascontiguousarray(each, float)) for each in columns)
        assert tools.compiled
        return tools.compiled.rowwise.squares(
            alike, np.ascontiguousarray(np.hstack(slopes)), offsets
        )

    tasks = list(itertools.product(range(models), range(len(own.gradients))))
    sums = np.reshape(tools.threads.map(add_up, tasks), (models, len(own.gradients), -1))
    return sums.transpose(0, 2, 1).reshape(-1, 2, len(own.gradients))


def _of_models(values: Array, models: slice) -> Array:
    """A single row serves every model."""
    return values if len(values) == 1 else values[models]
