"""Tell columns that are separated by spaces from one column of text that holds spaces."""

import re

from .cells import is_value
from .rows import DELIMITERS, QUOTED_CELL, Row, usual_width


def is_spaced_table(header: Row, below: list[Row], has_row_names: bool) -> bool:
    """Whether rows that were split at spaces are a table. In doubt, they are not."""
    if not below or _is_delimited([header]) or _is_delimited(below):
        return False
    width, named = usual_width(below), len(header.cells)
    if named + has_row_names < 2:
        return False
    if header.starts_quoted and not header.stray_quotes and (named > 1 or below[0].starts_quoted):
        return True
    if width < 2 or all(is_value(row.text.strip()) for row in below):
        return False  # Spaces may stand before units and between thousands.
    rows = [row.cells for row in below if len(row.cells) == width]
    cells = (cell for row in rows for cell in row)
    has_fractions = any(re.search("[.,][0-9]", cell) and is_value(cell) for cell in cells)
    if has_row_names and not has_fractions and not _count_up(below):
        return False
    columns = list(zip(*rows, strict=True))[has_row_names:]
    words = [column for column in columns if not _holds_numbers(column)]
    numeric = len(columns) - len(words)
    is_top = header.start == 0 or header.after_gap
    if any(map(is_value, header.cells)) and not is_top:
        return False
    if not words:
        return True
    if not numeric or named + has_row_names != width:
        return False
    if named <= 2 and _are_phrases(rows, words, has_fractions):
        return False
    return numeric > 1 or has_fractions or (is_top and len(rows) == len(below))


def _is_delimited(rows: list[Row]) -> bool:
    """Whether half of the rows hold another delimiter, and not only as decimal commas."""
    bare = [re.sub(QUOTED_CELL, "", row.text) for row in rows]
    marked = [[cell for cell in text.split(" ") if set(DELIMITERS) & set(cell)] for text in bare]
    are_numbers = all(is_value(cell) for cells in marked for cell in cells)
    return 2 * sum(map(bool, marked)) >= len(rows) and not are_numbers


def _count_up(rows: list[Row]) -> bool:
    """Whether the rows start with their numbers, as they do by default in R and pandas."""
    return [row.cells[0] for row in rows[:2]] in (["0", "1"], ["1", "2"])


def _holds_numbers(column: tuple[str, ...]) -> bool:
    """Booleans count, but not yes, no and none, with which a phrase may start."""
    values = list(filter(is_value, column))
    has_number = re.search("(?i)[0-9]|true|false", "".join(values))
    return 2 * len(values) > len(column) and bool(has_number)


def _are_phrases(rows: list[list[str]], words: list[tuple[str, ...]], has_fractions: bool) -> bool:
    """Labels such as "class 1" and "2 stars" share a word or recur, as ids and scores do not."""
    if has_fractions and len(rows) == 1:
        return False
    shares_word = any(len(set(column)) == 1 for column in words)
    return shares_word or (not has_fractions and len(set(map(tuple, rows))) < len(rows))
