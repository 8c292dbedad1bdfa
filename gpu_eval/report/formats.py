"""Tables as JSON, CSV and Markdown, in which users' text stays text."""

import csv
import io
import json
import math
import re
from typing import Any

import pyarrow as pa

from ..results.gate import Verdict
from ..results.result import Result, tables_of
from ..text import number, printable

_FORMULA = re.compile(r"\s*[=+\-@]")
# An underscore between letters or digits starts no emphasis, so step_100 stays as it is.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")


def _strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return "Infinity" if value > 0 else "-Infinity" if value < 0 else None
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return [_strict(item) for item in value] if isinstance(value, list) else value


def _dump(document: dict[str, Any]) -> str:
    return json.dumps(_strict(document), indent=2, allow_nan=False, default=str) + "\n"


def result_json(result: Result, verdict: Verdict | None) -> str:
    document = {
        name: result.manifest[name] for name in ("format_version", "backend", "backend_reason")
    }
    tables = tables_of(result)
    document |= {name: table.to_pylist() for name, table in tables.items() if name != "curves"}
    if verdict is not None:
        document["gate"] = _gate(verdict)
    return _dump(document)


def _gate(verdict: Verdict) -> dict[str, Any]:
    return {"passed": verdict.passed, "checks": verdict.table.to_pylist()}


def verdict_json(verdict: Verdict) -> str:
    return _dump(_gate(verdict))


def _csv_cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    return f"'{printable(value)}" if _FORMULA.match(value) else printable(value)


def as_csv(table: pa.Table) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_csv_cell, table.column_names))
    for batch in table.to_batches(1 << 16):
        columns = ([_csv_cell(value) for value in column.to_pylist()] for column in batch.columns)
        writer.writerows(zip(*columns, strict=True))
    return out.getvalue()


def cell_text(column: str, value: object) -> str:
    """For people. A threshold keeps every digit, because they will pass it back in."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(number, value))
    if column == "threshold" and value is not None:
        return repr(value)
    if isinstance(value, int | float) or value is None:
        return number(value, 6 if column in ("value", "bound") else 4)
    return printable(value)


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def used_columns(table: pa.Table) -> list[str]:
    """Leaves out the text columns that are null throughout."""
    return [
        field.name
        for field, column in zip(table.schema, table.columns, strict=True)
        if field.type != pa.string() or column.null_count < len(table) or not len(table)
    ]


def as_markdown(table: pa.Table) -> str:
    table = table.select(used_columns(table))
    rules = ["---" if field.type == pa.string() else "---:" for field in table.schema]
    lines = [[markdown_text(printable(name)) for name in table.column_names], rules]
    lines += [
        [markdown_text(cell_text(*cell)) for cell in row.items()] for row in table.to_pylist()
    ]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
