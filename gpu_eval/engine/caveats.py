"""Reasons to doubt a finished run's intervals, tests or winner."""

from collections.abc import Iterator

import numpy as np

from ..arrow import floats
from ..errors import counted, quoted
from ..messages import Message
from ..metrics.quantities import goodness
from ..options import Options
from ..results.batch import BatchResults

# Below these, intervals covered too seldom in `python -m bench.coverage`.
FEW_GROUPS = 30


def about_the_intervals(ranked: BatchResults, options: Options) -> Iterator[Message]:
    if not options.group:
        return
    metrics = ranked["metrics"]
    groups, scarcer = floats(metrics["groups"]), floats(ranked["details"]["scarcer_class_groups"])
    counts = [(groups, "there are only {}"), (scarcer, "only {} have rows of the rarer class")]
    if options.per_group:
        counts.append((floats(metrics["groups_used"]), "only {} have both classes"))
    for count, fact in counts:
        if count.min() < FEW_GROUPS:
            yield Message(
                f"Intervals and tests rest on few groups: {fact.format(int(count.min()))}. Below "
                f"{FEW_GROUPS}, they can be too narrow, and they say little of other such groups."
            )
            return


def about_the_winner(ranked: BatchResults, options: Options) -> Iterator[Message]:
    """Simpson's paradox: a model can win on all rows by telling the slices apart."""
    if not options.by or len(ranked.names) < 2:
        return
    (slices, counts), columns = ranked.tables["slices"], len(options.by)
    if options.rank_by not in slices.column_names[columns:]:
        return
    values, size = goodness(floats(slices[options.rank_by]), options.rank_by), int(counts[0])
    keys, is_defined = slices.select(range(columns)), ~np.isnan(values[:size])
    pooled = goodness(floats(ranked["metrics"][options.rank_by]), options.rank_by)
    alike = np.flatnonzero((counts == size) & (pooled < pooled[0]))
    starts = ranked.tables["slices"].starts[alike]
    theirs = values[starts[:, None] + np.flatnonzero(is_defined)]
    wins = (theirs > values[:size][is_defined]).all(axis=1) & (is_defined.sum() > 1)
    for rival, start in zip(alike[wins], starts[wins], strict=True):
        if keys.slice(start, size).equals(keys.slice(0, size)):
            yield Message(
                f"{quoted(ranked.names[0])} is best by {options.rank_by} on all rows, but "
                f"{quoted(ranked.names[rival])} beats it in each of the "
                f"{counted(int(is_defined.sum()), 'slice')}. If decisions are made within slices, "
                "give that column as `group`, and rank by group_roc_auc."
            )
            return
