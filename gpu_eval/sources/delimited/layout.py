"""Find the delimiter and the header from the first lines."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mode

from gpu_eval.errors import InputError, listing
from gpu_eval.sources.delimited.cells import is_value
from gpu_eval.sources.delimited.text import MAX_LINE_CHARACTERS, line_too_long

MAX_COLUMNS = 100_000
QUOTED_CELL = '"[^"]*(?:""[^"]*)*"'

_DELIMITERS = "\t;,|"
_NO_DELIMITER = "\x1f"
# The sample reaches well past any title, but takes fewer rows where they are very wide.
_MOST_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 6, 200_000


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: list[str]  # Empty for an unnamed column.
    header_width: int  # Less than the rows' width if a delimiter trails them alone.
    header_line: int
    data_line: int
    data_offset: int  # In characters.


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    start: int
    end: int
    after_gap: bool  # Whether an empty row or a comment stands just above it.
    stray_quotes: int  # Those that do not enclose a cell.

    @property
    def filled(self) -> int:
        """Leaves out the first cell, which a title fills and a header with an index does not."""
        return sum(map(bool, self.cells[1:]))


def find_layout(chunks: Iterable[str], name: str) -> Layout:
    text = _first_lines(chunks, name)
    splits = {mark: _split(text, mark, name) for mark in _DELIMITERS}
    lines = _split(text, _NO_DELIMITER, name)
    if not (lines and all(splits.values())):
        raise InputError(f"{name} is empty. It needs a header line and rows of values.")
    delimiter = max(splits, key=lambda mark: _plausibility(splits[mark]))
    if _is_one_column(lines, splits[delimiter]):
        delimiter, rows = _NO_DELIMITER, lines
        position = _find_lone_name(rows)
    else:
        rows = splits[delimiter]
        position = _find_header(rows)
    header, below = rows[position], rows[position + 1 :]
    line = text.count("\n", 0, header.start) + 1
    names = _names(header, below)
    _check_names(names, below, f"{name}, line {line:,}")
    data_line = text.count("\n", 0, header.end) + 1
    return Layout(delimiter, names, len(header.cells), line, data_line, header.end)


def _first_lines(chunks: Iterable[str], name: str) -> str:
    text = ""
    for chunk in chunks:
        text += chunk
        if len(text) > MAX_LINE_CHARACTERS or text.count("\n") > 2 * _MOST_SAMPLE_ROWS:
            break
    whole_lines = text[: text.rfind("\n") + 1]
    if len(text) > MAX_LINE_CHARACTERS and not whole_lines.strip():
        raise line_too_long(name, text.count("\n") + 1)
    return whole_lines


def _split(text: str, delimiter: str, name: str) -> list[_Row]:
    """Split the first rows that are not empty. Lenient, as the delimiter may be the wrong one."""
    cell_pattern = re.compile(f"(?: *({QUOTED_CELL}) *|([^{delimiter}\n]*))([{delimiter}\n])")
    rows: list[_Row] = []
    cells: list[str] = []
    start, after_gap, stray_quotes = 0, False, 0
    for match in cell_pattern.finditer(text):
        in_quotes, bare, terminator = match.groups()
        cells.append((in_quotes[1:-1].replace('""', '"') if in_quotes else bare).strip())
        stray_quotes += (bare or "").count('"')
        if len(cells) > MAX_COLUMNS:
            raise InputError(f"{name} has over {MAX_COLUMNS:,} columns. Save it as Parquet.")
        if terminator != "\n":
            continue
        is_content = any(cells) and not re.fullmatch("sep=.?", text[start : match.end() - 1])
        if is_content:
            rows.append(_Row(cells, start, match.end(), after_gap, stray_quotes))
        after_gap = not is_content or cells[0].startswith("#")
        cells, start, stray_quotes = [], match.end(), 0
        if len(rows) >= (_FEWEST_SAMPLE_ROWS if start > _SAMPLE_CHARACTERS else _MOST_SAMPLE_ROWS):
            break
    return rows


def _usual_width(rows: list[_Row]) -> int:
    """Goes by the lower half, which is below any title."""
    return mode(len(row.cells) for row in rows[len(rows) // 2 :])


def _plausibility(rows: list[_Row]) -> tuple[bool, bool, int, int, int]:
    """The right delimiter respects quotes, gives rows of equal width, and isolates numbers."""
    width = _usual_width(rows)
    regular = sum(len(row.cells) == width > 1 for row in rows)
    values = sum(map(is_value, rows[-1].cells))
    tidy = regular > 0 and not any(row.stray_quotes for row in rows)
    return width > 1, tidy, regular, values, len(rows[0].cells)


def _is_one_column(lines: list[_Row], rows: list[_Row]) -> bool:
    header = lines[_find_lone_name(lines)]
    split = [row for row in rows if len(row.cells) > 1 and row.start >= header.start]
    if split and split[0].start == header.start:
        return False
    numbers = {line.start for line in lines if is_value(line.cells[0])}
    only_decimal_commas = all(row.start in numbers for row in split)
    return only_decimal_commas or _usual_width(rows) == 1


def _find_lone_name(lines: list[_Row]) -> int:
    """Only a gap tells a title above one column from a name above a mistyped first value."""
    first_value = next((at for at, line in enumerate(lines) if is_value(line.cells[0])), 0)
    above = max(first_value - 1, 0)
    is_numeric = is_value(lines[-1].cells[0])
    return above if is_numeric and lines[above].after_gap else 0


def _find_header(rows: list[_Row]) -> int:
    """Take the first row of several cells, unless a later one shows it to be a title."""
    width = _usual_width(rows)
    best = next((at for at, row in enumerate(rows) if row.filled), 0)
    for at in range(best + 1, len(rows) - 1):
        row, above = rows[at], rows[best]
        if len(row.cells) != width:
            continue
        has_values = any(cell and is_value(cell) for cell in row.cells)
        is_comment = row.cells[0].startswith("#")
        outranks = (
            row.filled > above.filled
            or len(above.cells) != width
            or (row.after_gap and row.filled == above.filled and not has_values)
        )
        if outranks and _names_values(row.cells, rows[at + 1 :], every=True):
            best = at
        elif has_values and max(row.filled, above.filled) >= rows[-1].filled and not is_comment:
            break  # The data has begun, so a later header must not discard it.
    return best


def _names_values(cells: list[str], below: list[_Row], every: bool = False) -> bool:
    """Whether names stand above some column of numbers or booleans, or above every one."""
    sample = [lower.cells for lower in below[:_FEWEST_SAMPLE_ROWS]]
    named = [
        not is_value(top) or (_is_step(top) and not any(map(str.isdigit, column)))
        for top, *column in zip(cells, *sample, strict=False)
        if top and any(column) and 2 * sum(map(is_value, column)) > len(column)
    ]
    return any(named) and (all(named) or not every)


def _is_step(cell: str) -> bool:
    """Checkpoints are often named by their step."""
    return len(cell) > 1 and cell.isdigit()


def _check_names(header: list[str], below: list[_Row], place: str) -> None:
    names = list(filter(None, header))
    values = sum(map(is_value, names))
    if values == len(names) or (values and below and not _names_values(header, below)):
        raise InputError(
            f"{place} holds values ({listing(names, len(names))}) where the header should be. "
            "Add a line above it that names each column with a word."
        )


def _names(header: _Row, below: list[_Row]) -> list[str]:
    # NumPy's savetxt writes the header as a comment.
    names = [re.sub(r"^#\s+", "", header.cells[0]), *header.cells[1:]]
    width = _usual_width(below) if below else len(names)
    # A delimiter may trail the header alone, or the rows alone.
    if len(names) > 1 and not any(any(row.cells[len(names) :]) for row in below):
        names += [""] * (width - len(names))
    return names if any(names[width:]) else names[:width]
