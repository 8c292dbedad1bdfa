"""Results in a terminal. All text goes in as `Text`, so that no name is taken for markup."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..errors import counted
from ..options import DEFAULT_METRICS
from ..results.gate import Verdict, tally
from ..results.result import Result
from ..text import number, printable
from .formats import cell_text, used_columns
from .hints import answer, hints, names

MODELS_WITH_POINTS = 3  # With more models than this, only the best one's operating points show.
WIDEST_TEXT = 30  # Longer names and notes wrap.
GAP = 2
_POINT_COLUMNS = (
    "threshold",
    "tp",
    "fp",
    "fn",
    "tn",
    "accuracy",
    "precision",
    "recall",
    "fpr",
    "f1",
)


class _Column(NamedTuple):
    title: str
    cells: list[str]
    is_text: bool = False

    @property
    def width(self) -> int:
        widest = max(map(cell_len, [self.title, *self.cells]))
        return min(widest, WIDEST_TEXT) if self.is_text else widest


def _column(rows: Sequence[dict[str, Any]], name: str) -> _Column:
    is_text = any(isinstance(row[name], str | list) for row in rows)
    cells = ["" if is_text and row[name] is None else cell_text(name, row[name]) for row in rows]
    return _Column(printable(name), cells, is_text)


def _print_columns(console: Console, keys: Sequence[_Column], others: Sequence[_Column]) -> None:
    """As many tables as it takes to show every number whole, each repeating the keys."""
    room = console.width - sum(column.width + GAP for column in keys) + GAP
    panels: list[list[_Column]] = [[]]
    for column in others:
        if panels[-1] and sum(each.width + GAP for each in (*panels[-1], column)) > room:
            panels.append([])
        panels[-1].append(column)
    for panel in panels:
        columns = [*keys, *panel]
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        spare = max(room - sum(column.width + GAP for column in panel), 0)
        for column in columns:
            extra = min(spare, max(map(cell_len, column.cells), default=0) - column.width)
            width, spare = column.width + max(extra, 0), spare - max(extra, 0)
            table.add_column(
                Text(column.title),
                justify="left" if column.is_text else "right",
                overflow="fold",
                max_width=width,
                no_wrap=not column.is_text,
            )
        for cells in zip(*(column.cells for column in columns), strict=True):
            table.add_row(*map(Text, cells))
        console.print(table)
        console.print()


def _say(console: Console, line: str, style: str = "") -> None:
    console.print(Text(line, style))


def print_table(console: Console, table: pa.Table) -> None:
    """Any table of a result, whole."""
    rows = table.to_pylist()
    shown = used_columns(table)
    keys = [*shown[: shown.index("model") + 1], *(n for n in ("rule", "metric") if n in shown)]
    others = [_column(rows, name) for name in shown if name not in keys]
    _print_columns(console, [_column(rows, name) for name in keys], others)


def _interval(rows: Sequence[dict[str, Any]], name: str, level: str) -> Iterator[_Column]:
    ends = [(row.get(f"{name}_low"), row.get(f"{name}_high")) for row in rows]
    if any(low is not None for low, _ in ends):
        cells = ["-" if low is None else f"{low:.4f} to {high:.4f}" for low, high in ends]
        yield _Column(f"{level} interval", cells)


def _print_leaderboard(console: Console, result: Result, rows: Sequence[dict[str, Any]]) -> None:
    options = result.manifest["options"]
    level = f"{options['confidence'] * 100:g}%"
    ranks = [f"{'= ' * bool(row.get('tied_with_best'))}{i + 1}" for i, row in enumerate(rows)]
    columns = []
    for metric in dict.fromkeys([options["rank_by"], *DEFAULT_METRICS, *options["metrics"]]):
        columns += [_column(rows, metric), *_interval(rows, metric, level)]
    if len({row["rows"] for row in rows}) > 1:
        columns.append(_column(rows, "rows"))
    if options["by"]:
        columns += [_column(rows, "worst_slice"), _column(rows, "worst_slice_value")]
    _print_columns(console, [_Column("#", ranks), _column(rows, "model")], columns)

    tests = [row for row in result.comparisons.to_pylist() if row["metric"] == options["rank_by"]]
    if tests:
        _say(console, f"{options['rank_by']} against {printable(tests[0]['baseline'])}", "bold")
        columns = [_column(tests, "difference"), *_interval(tests, "difference", level)]
        columns += [_column(tests, "p_adjusted"), _column(tests, "dominance")]
        _print_columns(console, [_column(tests, "model")], columns)


def _print_points(
    console: Console, result: Result, rows: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    models = len(rows) if len(rows) <= MODELS_WITH_POINTS else 1
    rules = len(result.manifest["options"]["at"])
    points = result.operating_points.slice(0, models * rules).to_pylist()
    if points:
        whose = f" of {printable(rows[0]['model'])}" * (models == 1)
        _say(console, f"Operating points{whose}", "bold")
        keys = [_column(points, name) for name in ("model", "rule")[models == 1 :]]
        extra = ["f_beta"] * (result.manifest["options"]["beta"] != 1)
        names = (*_POINT_COLUMNS, *extra, "specificity", "mcc")
        _print_columns(console, keys, [_column(points, name) for name in names])
    return list(points)


def _notes(rows: Sequence[dict[str, Any]], points: Sequence[dict[str, Any]]) -> Iterator[str]:
    subjects: dict[str, list[str]] = {}
    for row in (*rows, *points):
        if row["notes"]:
            subject = f"{row['model']} at {row['rule']}" if "rule" in row else row["model"]
            subjects.setdefault(row["notes"], []).append(subject)
    return (f"{names(who)}: {printable(note)}." for note, who in subjects.items())


def print_result(console: Console, result: Result) -> None:
    every = result.metrics.to_pylist()
    rows = [row for row in every if not row["error"]]
    title = counted(len(every), "model")
    if len({(row["rows"], row["positives"]) for row in rows}) == 1:
        title += f" on {counted(rows[0]['rows'], 'row')}, {rows[0]['positives']:,} positive"
    _say(console, title, "bold")
    points: list[dict[str, Any]] = []
    if rows:
        _print_leaderboard(console, result, rows)
        points = _print_points(console, result, rows)
    for line in answer(result):
        _say(console, line, "bold")
    if failed := [row["model"] for row in every if row["error"]]:
        _say(console, f"Failed: {names(failed, 8)}.", "bold red")
    for line in (*_notes(rows, points), *hints(result)):
        _say(console, line)


def print_verdict(console: Console, verdict: Verdict) -> None:
    rows = verdict.table.to_pylist()
    keys = [_Column("verdict", ["pass" if row["passed"] else "FAIL" for row in rows], True)]
    keys += [_column(rows, "requirement"), _column(rows, "model")]
    _print_columns(console, keys, [_column(rows, "value")])
    for row in rows:
        bound = (
            f"the bound is {number(row['bound'], 6)}" if "previous" in row["requirement"] else None
        )
        if facts := list(
            filter(None, (row["slice"] and f"worst is {row['slice']}", bound, row["notes"]))
        ):
            subject = ", ".join(filter(None, (row["requirement"], row["model"])))
            _say(console, printable(f"{subject}: {'; '.join(facts)}"))
    _say(console, tally(verdict), "bold green" if verdict else "bold red")
