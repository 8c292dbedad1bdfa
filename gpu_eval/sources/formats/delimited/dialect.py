"""Find the delimiter and the header from the first lines."""

from collections.abc import Iterable
from dataclasses import dataclass

from ....errors import InputError, listing
from .cells import is_value
from .row_names import has_row_names
from .rows import DELIMITERS, SPACES, Row, same_names, split_rows, usual_width
from .spaces import is_spaced_table
from .text import MAX_LINE_CHARACTERS, line_too_long

_NO_DELIMITER = "\x1f"
# The sample reaches well past any title, but takes fewer rows where they are very wide.
_MOST_SAMPLE_ROWS, _FEWEST_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 200, 6, 200_000


@dataclass(frozen=True)
class Dialect:
    """How one file is written: its delimiter, its header, and where its data begins."""

    delimiter: str
    names: list[str]  # Empty for an unnamed column.
    has_row_names: bool  # Whether the header lacks a cell for the first column.
    skips_repeats: bool  # Whether a row that repeats the header is known not to be data.
    header_width: int  # Less than the rows' width if a delimiter trails them alone.
    header_line: int
    data_line: int
    data_offset: int  # In characters.


def find_dialect(chunks: Iterable[str], name: str) -> Dialect:
    text = _first_lines(chunks, name)
    delimiter, rows, position, row_names = _find_table(text, name)
    header, below = rows[position], _rows_below(rows, position)
    line = text.count("\n", 0, header.start) + 1
    names = ["", *header.names] if row_names else _names(header, below)
    if _holds_values(names, below):
        values = list(filter(None, names))
        raise InputError(
            f"{name}, line {line:,} holds values ({listing(values, len(values))}) where the header "
            "should be. Add a line above it that names each column with a word."
        )
    return Dialect(
        delimiter=delimiter,
        names=names,
        has_row_names=row_names,
        skips_repeats=_cannot_be_data(names, below),
        header_width=len(header.cells),
        header_line=line,
        data_line=line + header.text.count("\n") + 1,
        data_offset=header.start + len(header.text) + 1,
    )


def _find_table(text: str, name: str) -> tuple[str, list[Row], int, bool]:
    """Give the delimiter, the rows, the header's place among them, and whether rows have names."""
    splits = {mark: _split(text, mark, name) for mark in DELIMITERS}
    lines = _split(text, _NO_DELIMITER, name)
    if not (lines and all(splits.values())):
        raise InputError(f"{name} is empty. It needs a header line and rows of values.")
    try:
        rows = _split(text.replace('\\"', '""'), SPACES, name)
    except InputError:
        rows = []  # A long text may have more words than a table has columns.
    if rows:
        position, row_names = _find_any_header(rows, SPACES)
        if is_spaced_table(rows[position], _rows_below(rows, position), row_names):
            return SPACES, rows, position, row_names
    delimiter = max(splits, key=lambda mark: _plausibility(splits[mark]))
    if _is_one_column(lines, splits[delimiter]):
        return _NO_DELIMITER, lines, _find_lone_name(lines), False
    return delimiter, splits[delimiter], *_find_any_header(splits[delimiter], delimiter)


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


def _split(text: str, delimiter: str, name: str) -> list[Row]:
    """Split the first rows that are not empty."""
    rows = []
    for row in split_rows(text, delimiter, name):
        rows.append(row)
        is_wide = row.start + len(row.text) >= _SAMPLE_CHARACTERS
        if len(rows) >= (_FEWEST_SAMPLE_ROWS if is_wide else _MOST_SAMPLE_ROWS):
            break
    return rows


def _rows_below(rows: list[Row], position: int) -> list[Row]:
    """Leaves out those that may be the header again."""
    names = rows[position].names
    return [row for row in rows[position + 1 :] if not same_names(row.names, names)]


def _plausibility(rows: list[Row]) -> tuple[bool, bool, int, int, int]:
    """The right delimiter respects quotes, gives rows of equal width, and isolates numbers."""
    width = usual_width(rows)
    regular = sum(len(row.cells) == width > 1 for row in rows)
    values = sum(map(is_value, rows[-1].cells))
    tidy = regular > 0 and not any(row.stray_quotes for row in rows)
    return width > 1, tidy, regular, values, len(rows[0].cells)


def _is_one_column(lines: list[Row], rows: list[Row]) -> bool:
    header = lines[_find_lone_name(lines)]
    split = [row for row in rows if len(row.cells) > 1 and row.start >= header.start]
    if split and split[0].start == header.start:
        return False
    numbers = {line.start for line in lines if is_value(line.cells[0])}
    only_decimal_commas = all(row.start in numbers for row in split)
    return only_decimal_commas or usual_width(rows) == 1


def _find_lone_name(lines: list[Row]) -> int:
    """Only a gap tells a title above one column from a name above a mistyped first value."""
    first_value = next((at for at, line in enumerate(lines) if is_value(line.cells[0])), 0)
    above = max(first_value - 1, 0)
    is_numeric = is_value(lines[-1].cells[0])
    return above if is_numeric and lines[above].after_gap else 0


def _find_any_header(rows: list[Row], delimiter: str) -> tuple[int, bool]:
    """The header's position, and whether it is a cell short because the rows have names."""
    position, width = _find_header(rows), usual_width(rows)
    widths = [len(row.cells) for row in rows]
    first = widths.index(width)
    if not first or position > first:
        return position, False
    if position == first and not _holds_values(rows[first].names, rows[first + 1 :]):
        return position, False
    short = rows[first - 1]
    is_top = short.after_gap or width - 1 not in widths[: first - 1]
    if is_top and has_row_names(short, rows[first:], delimiter):
        return first - 1, True
    return position, False


def _find_header(rows: list[Row]) -> int:
    """Take the first row of several cells, unless a later one shows it to be a title."""
    width = usual_width(rows)
    best = next((at for at, row in enumerate(rows) if row.filled), 0)
    first_cells = [row.cells[0] for row in rows[best - 1 : best + 1]]
    if best > 1 and all(cell and is_value(cell) for cell in first_cells):
        return _find_lone_name(rows)  # One named column, with notes in the margin.
    for at in range(best + 1, len(rows) - 1):
        row, above = rows[at], rows[best]
        if len(row.cells) != width:
            continue
        has_values = any(cell and is_value(cell) for cell in row.cells)
        is_comment = row.cells[0].startswith("#")
        is_likelier = (
            row.filled > above.filled
            or len(above.cells) != width
            or (row.after_gap and row.filled == above.filled and not has_values)
        )
        if is_likelier and _names_values(row.cells, rows[at + 1 :], every=True):
            best = at
        elif has_values and max(row.filled, above.filled) >= rows[-1].filled and not is_comment:
            break  # The data has begun, so a later header must not discard it.
    return best


def _names_values(cells: list[str], below: list[Row], every: bool = False) -> bool:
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


def _holds_values(header: list[str], below: list[Row]) -> bool:
    names = list(filter(None, header))
    values = sum(map(is_value, names))
    return values == len(names) or bool(values and below and not _names_values(header, below))


def _cannot_be_data(names: list[str], below: list[Row]) -> bool:
    """Whether a row that spells the names is surely a header."""
    data = [row.cells for row in below]
    words = {name for name in names if not is_value(name)}
    for name, *column in zip(names, *data, strict=False):
        if name in words and any(column) and all(map(is_value, column)):
            return True
    # Among text, one word may match by chance, as may words that the rows use too.
    return len(words) > 1 and bool(data) and all(map(words.isdisjoint, data))


def _names(header: Row, below: list[Row]) -> list[str]:
    names = header.names
    width = usual_width(below) if below else len(names)
    # A delimiter may trail the header alone, or the rows alone.
    if len(names) > 1 and not any(any(row.cells[len(names) :]) for row in below):
        names += [""] * (width - len(names))
    return names if any(names[width:]) else names[:width]
