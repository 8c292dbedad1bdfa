"""Finding the values that a requirement speaks of."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ...arrow import rows_of
from ...errors import InputError, listing, quoted
from ...metrics.declarations import default_metrics, optional_metrics
from ...metrics.intervals import NO_WIDTH, ROUNDING
from ...metrics.operating_points import CARRIED, broken_bound
from ...metrics.schema import interval_columns, tested_metrics
from ...rules import parse_rule
from ...text import slice_label
from .requirements import Requirement

if TYPE_CHECKING:  # It imports the gate.
    from ..result import Result

BLOCK_ROWS = 2000  # As Python objects, rows take twenty times the room.


class Value(NamedTuple):
    """The number that a requirement speaks of, for one model and slice."""

    value: float | None
    note: str | None  # Why it is undefined, if it is.
    caveat: str | None = None  # What to know of it otherwise.


def require_options(wanted: Requirement, options: Mapping[str, Any]) -> None:
    """Refuse a requirement that a run with these options cannot answer."""
    tested = tested_metrics(options["bootstrap"])
    metric, _, end = wanted.column.rpartition("_")
    remedy = None
    if wanted.slice_rows is not None and not options["by"]:
        remedy = "`by`"
    elif wanted.at and wanted.at not in map(parse_rule, options["at"]):
        remedy = f"`at` {wanted.at} (not only {listing(options['at'], len(options['at']))})"
        remedy += ", made before it serves as `thresholds_from`" * ("thresholds_from" in options)
    elif wanted.compared and options["baseline"] is None:
        remedy = "`baseline`"
    elif wanted.compared and wanted.compared not in (*tested, options["rank_by"]):
        is_default = wanted.compared in default_metrics()
        remedy = "`bootstrap`" if is_default else f"`rank_by` {wanted.compared}"
    elif end in ("low", "high") and metric in default_metrics() and metric not in tested:
        remedy = "`bootstrap`"
    elif wanted.column in optional_metrics() and wanted.column not in options["metrics"]:
        remedy = f"`metrics` {wanted.column}"
    if remedy:
        raise InputError(f"The requirement {quoted(wanted.text)} needs a run with {remedy}.")


def values_of(wanted: Requirement, result: "Result") -> dict[str, dict[str | None, Value]]:
    """By model, then by slice; the slice is None for the whole data."""
    options, sliced = result.manifest["options"], wanted.slice_rows is not None
    require_options(wanted, options)
    if wanted.at:
        name, key = "slice_operating_points" if sliced else "operating_points", "rule"
        accepted = [rule for rule in options["at"] if parse_rule(rule) == wanted.at]
    elif wanted.compared:
        name, key, accepted = "comparisons", "metric", [wanted.compared]
    else:
        name, key, accepted = "slices" if sliced else "metrics", "", []
    by = result.slices.column_names[: len(options["by"])] if sliced else []
    sizes = rows_of(result.slices.select([*by, "model", "rows"])) if wanted.slice_rows else []
    small = {subject for subject, row in _subjects(sizes, by) if row["rows"] < wanted.slice_rows}
    batches = getattr(result, name).to_batches(BLOCK_ROWS)
    rows = (row for batch in batches for row in rows_of(batch) if not key or row[key] in accepted)
    is_carried = bool(wanted.at) and "thresholds_from" in options
    values: dict[str, dict[str | None, Value]] = defaultdict(dict)
    for (model, label), row in _subjects(rows, by):
        if (model, label) not in small:
            values[model][label] = _value(row, wanted.column, is_carried)
    return dict(values)


def _subjects(
    rows: Iterable[dict[str, Any]], by: list[str]
) -> Iterator[tuple[tuple[str, str | None], dict[str, Any]]]:
    """Each row's model and slice, distinct from every other row's, and the row."""
    seen = set()
    for row in rows:
        label = slice_label({name: row[name] for name in by}) if by else None
        while (row["model"], label) in seen:  # A null and the text "null" are two slices.
            label = f"{label}'"
        seen.add((row["model"], label))
        yield (row["model"], label), row


def _value(row: Mapping[str, Any], column: str, is_carried: bool) -> Value:
    if column in interval_columns() and row[column] is not None:
        metric = column.rpartition("_")[0]
        if row[f"{metric}_high"] - row[f"{metric}_low"] < ROUNDING:  # The first release kept these.
            return Value(None, NO_WIDTH)
    caveat = "; ".join(filter(None, (CARRIED, broken_bound(row)))) if is_carried else None
    return Value(row[column], row["notes"], caveat)
