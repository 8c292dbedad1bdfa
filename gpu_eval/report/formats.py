"""Tables as JSON, CSV and Markdown, in which users' text stays text."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ..arrow import python_values, rows_of
from ..results.gates.gate import Verdict
from ..results.result import Result, tables_of
from ..text import number, printable

BLOCK_ROWS = 2000
_FORMULA = re.compile(r"\s*[=+\-@]")
# An underscore between letters or digits starts no emphasis, so step_100 stays as it is.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


def _strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return "Infinity" if value > 0 else "-Infinity" if value < 0 else None
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return [_strict(item) for item in value] if isinstance(value, list) else value


def _dump(value: Any) -> str:
    return json.dumps(_strict(value), indent=2, allow_nan=False, default=str)


def _blocks(table: pa.Table) -> Iterator[pa.Table]:
    """The table's rows a block at a time: as Python objects, they take twenty times the room."""
    return (table.slice(start, BLOCK_ROWS) for start in range(0, len(table), BLOCK_ROWS))


def result_json(result: Result, verdict: Verdict | None) -> Iterator[str]:
    """One JSON object, in pieces."""
    names = "format_version", "backend", "backend_reason", "inputs", "warnings"
    head = {name: result.manifest[name] for name in names}
    yield _dump(head if verdict is None else head | {"gate": _gate(verdict)}).removesuffix("\n}")
    for name, table in tables_of(result).items():
        if name != "curves":
            yield f',\n  "{name}": ['
            for index, rows in enumerate(map(rows_of, _blocks(table))):
                yield "," * bool(index) + _dump(rows)[1:-2].replace("\n", "\n  ")
            yield "\n  ]" if len(table) else "]"
    yield "\n}\n"


def _gate(verdict: Verdict) -> dict[str, Any]:
    checks = verdict.table.to_pylist()
    return {"passed": verdict.passed, "checks": checks, "warnings": list(verdict.warnings)}


def verdict_json(verdict: Verdict) -> str:
    return _dump(_gate(verdict)) + "\n"


def _csv_cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    return f"'{printable(value)}" if _FORMULA.match(value) else printable(value)


def _csv_lines(rows: Iterable[Iterable[object]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
    return out.getvalue()


def as_csv(table: pa.Table) -> Iterator[str]:
    yield _csv_lines([table.column_names])
    for block in _blocks(table):
        yield _csv_lines(zip(*map(python_values, block.columns), strict=True))


def cell_text(column: str, value: object) -> str:
    """For people. A threshold keeps every digit, because they will pass it back in."""
    if isinstance(value, float) and column != "threshold":
        return number(value, 6 if column in ("value", "bound") else 4)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(number, value))
    if column == "threshold" and value is not None:
        return repr(value)
    return number(value) if isinstance(value, int | None) else printable(value)


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def used_columns(table: pa.Table) -> list[str]:
    """Leaves out the text columns that are null throughout."""
    return [
        field.name
        for field, column in zip(table.schema, table.columns, strict=True)
        if field.type != pa.string() or column.null_count < len(table) or not len(table)
    ]


def as_markdown(table: pa.Table) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |\n"

    table = table.select(used_columns(table))
    yield line(markdown_text(printable(name)) for name in table.column_names)
    yield line("---" if field.type == pa.string() else "---:" for field in table.schema)
    for rows in map(rows_of, _blocks(table)):
        yield "".join(line(markdown_text(cell_text(*c)) for c in row.items()) for row in rows)
