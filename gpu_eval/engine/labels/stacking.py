"""The micro average: all labels' rows, one label after another, as a single binary problem."""

from collections.abc import Sequence
from dataclasses import replace

from ...sources.budget import MemoryBudget, RowValues
from ...sources.columns import ScoreColumn
from ...sources.truth import Truth


def stacked_truth(truths: Sequence[Truth], memory: MemoryBudget) -> Truth:
    """The rows that one row of the table has become are a group, unless it is in one already."""
    length = sum(map(len, truths))

    def stacked(field: str) -> RowValues | None:
        if (first := getattr(truths[0], field)) is None:
            return None
        chunks = (chunk for truth in truths for chunk in getattr(truth, field).chunks())
        return RowValues.of(memory, length, first.dtype, chunks)

    positive, ids = stacked("positive"), stacked("unit_ids")
    assert positive
    return Truth(
        positive,
        weights=stacked("weights"),
        slices=stacked("slices"),
        slice_values=truths[0].slice_values,
        groups=ids,
        group_count=truths[0].group_count or max(map(len, truths)),
        weightless=sum(truth.weightless for truth in truths),
        unit_ids=ids,
        sliced_unit_ids=stacked("sliced_unit_ids") if truths[0].slices else None,
        id_digest=truths[0].id_digest,
    )


def stacked_column(columns: Sequence[ScoreColumn], truth: Truth) -> ScoreColumn:
    """From one model's column for each label."""
    pieces = [piece for column in columns for piece in column.table.pieces]
    return replace(columns[0], truth=truth, table=replace(columns[0].table, pieces=pieces))
