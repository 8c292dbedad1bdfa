"""Results in a terminal. All text goes in as `Text`, so that no name is taken for markup."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ..arrow import floats, from_numpy, python_values, rows_of
from ..errors import counted
from ..metrics.quantities import goodness
from ..results.gates.gate import Verdict, tally
from ..results.labels import is_an_average, label_names, view
from ..results.reading import what_was_read
from ..results.result import Result
from ..text import number, printable
from .formats import BLOCK_ROWS, cell_text, used_columns
from .hints import answer, confidence_level, hints, known_values, names, shown_metrics

MODELS_WITH_POINTS = 3  # With more models than this, only the best one's operating points show.
SHOWN_LABELS = 10
WIDEST_TEXT = 30  # Longer names and notes wrap.
GAP = 2
_COUNTS = ("tp", "fp", "fn", "tn")
_RATES = ("accuracy", "precision", "recall", "fpr", "f1")


class Screen(Console):
    """A console that lets a closed pipe raise. rich would exit with 1, as if a gate failed."""

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class _Column:
    """A column's title and cells, as text."""

    def __init__(self, title: str, cells: list[str], is_text: bool = False) -> None:
        self._cells, self._is_text = [title, *cells], is_text
        self.follower: _Column | None = None  # Its interval, which must stay beside it.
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


def _column(table: pa.Table, name: str) -> _Column:
    values = python_values(table[name])
    is_text = any(isinstance(value, str | list) for value in values)
    cells = ["" if is_text and value is None else cell_text(name, value) for value in values]
    return _Column(printable(name), cells, is_text)


def _print_columns(console: Console, keys: Sequence[_Column], others: Sequence[_Column]) -> None:
    """As many tables as it takes to show every number whole, each repeating the keys."""
    room = console.width - sum(column.width + GAP for column in keys) + GAP
    panels: list[list[_Column]] = [[]]
    for column in others:
        together = [column, column.follower] if column.follower else [column]
        if panels[-1] and sum(each.width + GAP for each in (*panels[-1], *together)) > room:
            panels.append([])
        panels[-1] += together
    for panel in panels:
        columns, spare = [*keys, *panel], max(room - sum(each.width + GAP for each in panel), 0)
        cells = []
        for column in columns:
            spare -= (extra := min(spare, column.widest - column.width))
            cells.append(column.fitted(console, column.width + extra))
        # Joined here: rich's own tables take a millisecond and 10 kB for each row.
        title, *rows = map(_joined, zip(*cells, strict=True))
        console.out(title.rstrip(), style="bold", highlight=False)
        dashes = ("-" if console.options.ascii_only else "─") * cell_len(title.partition("\n")[0])
        console.file.write("".join(f"{line.rstrip()}\n" for line in (dashes, *rows, "")))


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
    keys = [
        *shown[: shown.index("model") + 1],
        *(n for n in ("label", "rule", "metric", "actual") if n in shown[shown.index("model") :]),
    ]
    for start in range(0, max(len(table), 1), 5 * BLOCK_ROWS):
        part = table.slice(start, 5 * BLOCK_ROWS)
        columns = {name: _column(part, name) for name in shown}
        _print_columns(console, [columns.pop(name) for name in keys], list(columns.values()))


def _with_interval(table: pa.Table, name: str, level: str) -> _Column:
    column = _column(table, name)
    if f"{name}_low" in table.column_names and table[f"{name}_low"].null_count < len(table):
        ends = zip(table[f"{name}_low"].to_pylist(), table[f"{name}_high"].to_pylist(), strict=True)
        cells = ["-" if low is None else f"{low:.4f} to {high:.4f}" for low, high in ends]
        column.follower = _Column(f"{level} interval", cells)
    return column


def _print_leaderboard(console: Console, result: Result, evaluated: pa.Table) -> None:
    options, tied = result.manifest["options"], known_values(result, "tied_with_best")
    models = evaluated["model"].to_pylist()
    ranks = [f"= {rank}" if tied.get(model) else str(rank) for rank, model in enumerate(models, 1)]
    columns: list[_Column] = []
    for metric in shown_metrics(options):
        columns.append(_with_interval(evaluated, metric, confidence_level(result)))
    if len(set(evaluated["rows"].to_pylist())) > 1:
        columns.append(_column(evaluated, "rows"))
    if is_an_average(result):
        columns.append(_column(evaluated, "worst_label"))
        columns[-1].follower = _column(evaluated, "worst_label_value")
    if "worst_slice" in evaluated.column_names:
        columns += [_column(evaluated, "worst_slice"), _column(evaluated, "worst_slice_value")]
    _print_columns(console, [_Column("#", ranks), _column(evaluated, "model")], columns)


def _print_comparisons(console: Console, result: Result) -> None:
    metric = result.manifest["options"]["rank_by"]
    wanted = [each == metric for each in result.comparisons["metric"].to_pylist()]
    if any(wanted):
        tests = result.comparisons.filter(from_numpy(np.array(wanted)))
        _say(console, f"{metric} against {printable(tests['baseline'][0].as_py())}", "bold")
        columns = [_with_interval(tests, "difference", confidence_level(result))]
        columns += [
            _column(tests, name)
            for name in ("p_adjusted", "dominance")
            if name in used_columns(tests)
        ]
        _print_columns(console, [_column(tests, "model")], columns)


def _print_labels(console: Console, result: Result, model: str) -> None:
    """The best model's, the worst first."""
    count, options = len(label_names(result.manifest)), view(result, None).manifest["options"]
    own, metrics = result.label_metrics.slice(0, count), shown_metrics(options)
    metrics = [name for name in metrics if name in own.column_names]
    order = goodness(floats(own[metrics[0]]), metrics[0]).argsort(kind="stable")[:SHOWN_LABELS]
    own, which = (
        own.take(from_numpy(order)),
        f"The {SHOWN_LABELS} worst labels" if count > SHOWN_LABELS else "Labels",
    )
    _say(console, f"{which} of {printable(model)} (--show-label NAME shows any in full)", "bold")
    columns = [_with_interval(own, name, confidence_level(result)) for name in metrics]
    _print_columns(console, [_column(own, "label")], [_column(own, "positives"), *columns])


def _print_points(
    console: Console, result: Result, points: pa.Table, models: Sequence[str]
) -> None:
    beta, level = result.manifest["options"]["beta"], confidence_level(result)
    whose = f" of {printable(models[0])}" if len(models) == 1 else ""
    _say(console, f"Operating points{whose}", "bold")
    keys = [_column(points, name) for name in (["rule"] if whose else ["model", "rule"])]
    shown = ["threshold", *_COUNTS, *_RATES, *["f_beta"] * (beta != 1), "specificity", "mcc"]
    shown = [
        name
        for name in shown
        if name not in _COUNTS or not is_an_average(result) or points[name][0].is_valid
    ]
    columns = [_with_interval(points, name, level) for name in shown]
    _print_columns(console, keys, columns)


def _notes(evaluated: pa.Table, points: pa.Table) -> Iterator[str]:
    subjects: dict[str, list[str]] = {}
    for row in rows_of(evaluated.select(["model", "notes"])) + rows_of(points):
        if row["notes"]:
            subject = f"{row['model']} at {row['rule']}" if "rule" in row else row["model"]
            subjects.setdefault(row["notes"], []).append(subject)
    return (f"{names(who)}: {printable(note)}." for note, who in subjects.items())


def print_result(console: Console, whole: Result, label: str | None = None) -> None:
    """With several labels: their average, or else that one."""
    result = view(whole, label)
    options, failed = result.manifest["options"], list(known_values(result, "error"))
    evaluated = result.metrics.slice(0, len(result.metrics) - len(failed))  # Failures come last.
    models = evaluated["model"].to_pylist()
    with_points = models if len(models) <= MODELS_WITH_POINTS else models[:1]
    points = result.operating_points.slice(0, len(with_points) * len(options["at"]))

    title = counted(len(result.metrics), "model")
    rows, positives = (set(evaluated[name].to_pylist()) for name in ("rows", "positives"))
    if len(rows) == len(positives) == 1:
        title += f" on {counted(rows.pop(), 'row')}"
        title += "" if is_an_average(result) else f", {positives.pop():,} positive"
        if len(groups := set(known_values(result, "groups").values())) == 1:
            title += f", in {counted(groups.pop(), 'group')}"
    _say(console, title, "bold")
    for line in what_was_read(result.manifest):
        _say(console, line)
    if models:
        _print_leaderboard(console, result, evaluated)
        _print_comparisons(console, result)
        if is_an_average(result):
            _print_labels(console, whole, models[0])
    if len(points):
        _print_points(console, result, points, with_points)
    for line in answer(result):
        _say(console, line, "bold")
    if failed:
        _say(console, f"Failed: {names(failed, 8)}.", "bold red")
    for line in (*_notes(evaluated, points), *hints(result)):
        _say(console, line)


def print_verdict(console: Console, verdict: Verdict) -> None:
    table, rows = verdict.table, verdict.table.to_pylist()
    keys = [_Column("verdict", ["pass" if row["passed"] else "FAIL" for row in rows], is_text=True)]
    keys += [_column(table, "requirement"), _column(table, "model")]
    _print_columns(console, keys, [_column(table, "value")])
    for row in rows:
        worst = row["slice"] and f"worst is {row['slice']}"
        bound = f"the bound is {number(row['bound'], 6)}" * ("previous" in row["requirement"])
        if facts := "; ".join(filter(None, (worst, bound, row["notes"]))):
            subject = ", ".join(filter(None, (row["requirement"], row["model"])))
            _say(console, printable(f"{subject}: {facts}"))
    for warning in verdict.warnings:
        _say(console, f"warning: {printable(warning)}", "yellow")
    _say(console, tally(verdict), "bold green" if verdict else "bold red")
