"""R's row names: a first column for which the header has no cell."""

from itertools import pairwise, takewhile

from .cells import is_value
from .rows import Row


def has_row_names(header: Row, below: list[Row], delimiter: str) -> bool:
    """Whether each row has a cell more than the header, and nothing but a name explains it."""
    # Names start again below a repeated header.
    rows = list(takewhile(lambda row: len(row.cells) == len(header.cells) + 1, below))
    names = {row.cells[0] for row in rows}
    if header.cells[0].startswith("#") or not any(row.cells[-1] for row in rows):
        return False
    if len(names) < len(rows) or "" in names:
        return False
    is_quoted = header.starts_quoted and all(row.starts_quoted for row in rows)
    are_numbers = all(map(str.isdigit, names))
    if is_quoted and are_numbers and rows[0].cells[0] != "0":
        return True
    if delimiter == "," and _may_hold_split_numbers(rows):
        return False
    are_labels_or_scores = names <= {"0", "1"} or (not are_numbers and all(map(is_value, names)))
    return not are_labels_or_scores and (is_quoted or any(map(is_value, rows[0].cells)))


def _may_hold_split_numbers(rows: list[Row]) -> bool:
    """Beside decimal points, a comma can mark only thousands."""
    has_points = any("." in cell[1:] and is_value(cell) for row in rows for cell in row.cells)
    return all(
        any(
            left and is_value(f"{left},{right}") and (not has_points or _is_group(left, right))
            for left, right in pairwise(row.cells)
        )
        for row in rows
    )


def _is_group(left: str, right: str) -> bool:
    return "." not in left and len(right.partition(".")[0]) == 3
