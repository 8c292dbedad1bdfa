"""Results in a terminal. All text goes in as `Text`, so that no name is taken for markup."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ..arrow import python_values
from ..errors import counted
from ..metrics.declarations import default_metrics
from ..results.gates.gate import Verdict, tally
from ..results.reading import what_was_read
from ..results.result import Result
from ..text import number, printable
from .formats import BLOCK_ROWS, cell_text, used_columns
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


class Screen(Console):
    """A console that lets a closed pipe raise. rich would exit with 1, as if a gate failed."""

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class _Column:
    """A column's title and cells, as text."""

    def __init__(self, title: str, cells: list[str], is_text: bool = False) -> None:
        self._cells, self._is_text = [title, *cells], is_text
        self._widths = [*map(len if "".join(self._cells).isascii() else cell_len, self._cells)]
        self.widest = max(self._widths)
        self.width = min(self.widest, WIDEST_TEXT) if is_text else self.widest

    def fitted(self, console: Console, width: int) -> list[str]:
        """The title and the cells, each padded or wrapped to that width."""
        sized = zip(self._cells, self._widths, strict=True)
        if not self._is_text:
            return [" " * (width - own) + cell for cell, own in sized]
        wrap = functools.partial(Text.wrap, console=console, width=width, justify="left")
        return [
            cell + " " * (width - own) if own <= width else "\n".join(map(str, wrap(Text(cell))))
            for cell, own in sized
        ]


def _column_of(name: str, values: Sequence[Any]) -> _Column:
    is_text = any(isinstance(value, str | list) for value in values)
    cells = ["" if is_text and value is None else cell_text(name, value) for value in values]
    return _Column(printable(name), cells, is_text)


def _column(rows: Sequence[dict[str, Any]], name: str) -> _Column:
    return _column_of(name, [row[name] for row in rows])


def _print_columns(console: Console, keys: Sequence[_Column], others: Sequence[_Column]) -> None:
    """As many tables as it takes to show every number whole, each repeating the keys."""
    room = console.width - sum(column.width + GAP for column in keys) + GAP
    panels: list[list[_Column]] = [[]]
    for column in others:
        if panels[-1] and sum(each.width + GAP for each in (*panels[-1], column)) > room:
            panels.append([])
        panels[-1].append(column)
    for panel in panels:
        columns, spare = [*keys, *panel], max(room - sum(each.width + GAP for each in panel), 0)
        cells = []
        for column in columns:
            spare -= (extra := min(spare, column.widest - column.width))
            cells.append(column.fitted(console, column.width + extra))
        # Joined here: rich's own tables take a millisecond and 10 kB for each row.
        title, *rows = map(_joined, zip(*cells, strict=True))
        console.out(title.rstrip(), style="bold", highlight=False)
        rule = ("-" if console.options.ascii_only else "─") * cell_len(title.partition("\n")[0])
        console.file.write("".join(f"{line.rstrip()}\n" for line in (rule, *rows, "")))


def _joined(cells: Sequence[str]) -> str:
    """One row of a table: a single line, unless some text has wrapped."""
    if "\n" not in (line := (" " * GAP).join(cells)):
        return line
    wrapped = [cell.split("\n") for cell in cells]
    height = max(map(len, wrapped))
    padded = (lines + [" " * cell_len(lines[0])] * (height - len(lines)) for lines in wrapped)
    return "\n".join(map(_joined, zip(*padded, strict=True)))


def _say(console: Console, line: str, style: str = "") -> None:
    console.print(Text(line, style))


def print_table(console: Console, table: pa.Table) -> None:
    """Any table of a result, whole. A long one is printed in parts, each with its titles."""
    shown = used_columns(table)
    keys = [*shown[: shown.index("model") + 1], *(n for n in ("rule", "metric") if n in shown)]
    for start in range(0, max(len(table), 1), 5 * BLOCK_ROWS):
        part = table.slice(start, 5 * BLOCK_ROWS)
        columns = {name: _column_of(name, python_values(part[name])) for name in shown}
        _print_columns(console, [columns.pop(name) for name in keys], list(columns.values()))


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
    for metric in dict.fromkeys([options["rank_by"], *default_metrics(), *options["metrics"]]):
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
    for line in what_was_read(result.manifest):
        _say(console, line)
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
    for warning in verdict.warnings:
        _say(console, f"warning: {printable(warning)}", "yellow")
    _say(console, tally(verdict), "bold green" if verdict else "bold red")
