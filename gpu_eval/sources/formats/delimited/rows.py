"""Split text into rows in Python: slow but lenient, as the delimiter may be the wrong one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import mode

from ....errors import InputError

MAX_COLUMNS = 100_000
QUOTED_CELL = '"[^"]*(?:""[^"]*)*"'
COMMENT = r"^#\s+"
DELIMITERS = "\t;,|"
SPACES = " "  # As a delimiter, it stands for one or more of them.


@dataclass(frozen=True)
class Row:
    """One row of the text, as some delimiter splits it."""

    cells: list[str]
    text: str
    start: int
    after_gap: bool  # Whether an empty row or a comment stands just above it.
    stray_quotes: int  # Those that do not enclose a cell.

    @property
    def filled(self) -> int:
        """Leaves out the first cell, which a title fills and a header with an index does not."""
        return sum(map(bool, self.cells[1:]))

    @property
    def names(self) -> list[str]:
        """The cells as a header, which NumPy's savetxt writes as a comment."""
        return [re.sub(COMMENT, "", self.cells[0]), *self.cells[1:]]

    @property
    def starts_quoted(self) -> bool:
        return self.text.lstrip().startswith('"')


def split_rows(text: str, delimiter: str, name: str) -> Iterator[Row]:
    """Yield the rows that are not empty."""
    if delimiter == SPACES:
        pattern = f"(?m) *(?:({QUOTED_CELL})|((?:^# +)?[^ \n]*))( *\n| )"
    else:
        pattern = f"(?: *({QUOTED_CELL}) *|([^{delimiter}\n]*))([{delimiter}\n])"
    cells: list[str] = []
    start, after_gap, stray_quotes = 0, False, 0
    for match in re.finditer(pattern, text):
        in_quotes, bare, terminator = match.groups()
        cells.append((in_quotes[1:-1].replace('""', '"') if in_quotes else bare).strip())
        stray_quotes += (bare or "").count('"')
        if len(cells) > MAX_COLUMNS:
            raise InputError(f"{name} has over {MAX_COLUMNS:,} columns. Save it as Parquet.")
        if not terminator.endswith("\n"):
            continue
        line = text[start : match.end() - 1]
        is_content = any(cells) and not re.fullmatch("sep=.?", line)
        if is_content:
            yield Row(cells, line, start, after_gap, stray_quotes)
        after_gap = not is_content or cells[0].startswith("#")
        cells, start, stray_quotes = [], match.end(), 0


def same_names(first: list[str], second: list[str]) -> bool:
    """Whether two rows hold the same names, in any order."""
    return sorted(filter(None, first)) == sorted(filter(None, second))


def usual_width(rows: list[Row]) -> int:
    """Goes by the lower half, which is below any title."""
    return mode(len(row.cells) for row in rows[len(rows) // 2 :])
