"""What one cell may spell. The patterns suit both RE2 and Python's `re`."""

import re
from enum import IntEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


class Kind(IntEnum):
    """What a cell spells, judged without its neighbours."""

    TEXT = 0
    MISSING = auto()
    BOOLEAN = auto()
    NAN = auto()
    INTEGER = auto()
    SIGNED = auto()  # An integer whose sign int64 would not give back: +1, -0.
    IDENTIFIER = auto()  # Digits that int64 would not give back: 007, or too many.
    UNMARKED = auto()  # 1e-5, inf
    POINT = auto()  # 0.5
    COMMA = auto()  # 0,5
    POINT_OR_THOUSANDS = auto()  # 1.234
    COMMA_OR_THOUSANDS = auto()  # 1,234
    FORMATTED = auto()  # 12%, $5, 1,234.5


INTEGERS = {Kind.INTEGER, Kind.SIGNED}
MINUS_SIGN = "\u2212"
MISSING = r"(?i:|na|n/a|n\.a\.|#n/a|#na|<na>|null|none|nil|\\n|--|[-.?]|" + "\u2013|\u2014)"
TRUE = "(?i:true|yes)"
_SIGN = f"[-+{MINUS_SIGN}]?"
_EXPONENT = "[eE][-+]?[0-9]+"
_UNIT = "[%$€£¥() \u00a0\u202f]*"

# The first match wins, and the commonest come as early as that allows.
_PATTERNS = {
    Kind.POINT_OR_THOUSANDS: rf"{_SIGN}[1-9][0-9]{{0,2}}\.[0-9]{{3}}",
    Kind.POINT: rf"{_SIGN}(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:{_EXPONENT})?",
    Kind.INTEGER: "0|-?[1-9][0-9]{0,18}",
    Kind.COMMA_OR_THOUSANDS: f"{_SIGN}[1-9][0-9]{{0,2}},[0-9]{{3}}",
    Kind.COMMA: f"{_SIGN}[0-9]*,[0-9]+(?:{_EXPONENT})?",
    Kind.MISSING: MISSING,
    Kind.BOOLEAN: f"{TRUE}|(?i:false|no)",
    Kind.SIGNED: f"{_SIGN}(?:0|[1-9][0-9]{{0,18}})",
    Kind.IDENTIFIER: f"{_SIGN}[0-9]+",
    Kind.UNMARKED: f"{_SIGN}(?:[0-9]+{_EXPONENT}|(?i:inf|infinity))",
    Kind.NAN: f"{_SIGN}(?i:nan)",
    Kind.FORMATTED: (
        f"{_SIGN}{_UNIT}{_SIGN}[0-9]+(?:[.,'\u2019 \u00a0\u202f][0-9]{{3}})*(?:[.,][0-9]+)?{_UNIT}"
    ),
}
_VALUE = re.compile("|".join(_PATTERNS.values()))
_INT64_DIGITS = 19


def is_value(cell: str) -> bool:
    """Whether the cell is a number, a boolean or a missing value, rather than a word."""
    # Nothing longer is a number, and `re` would take quadratic time to find that out.
    return len(cell) < 100 and _VALUE.fullmatch(cell) is not None


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def classify(cells: pa.Array) -> NDArray[np.uint8]:
    """Give each cell's `Kind`. Each pattern sees only the cells that no earlier one took."""
    kinds = np.full(len(cells), Kind.TEXT, np.uint8)
    positions = np.arange(len(cells))
    for kind, pattern in _PATTERNS.items():
        found = matches(cells, pattern).to_numpy(zero_copy_only=False)
        if kind in INTEGERS:
            found[found] = _fits_int64(cells.filter(found))
        if found.any():
            kinds[positions[found]] = kind
            cells, positions = cells.filter(~found), positions[~found]
    return kinds


def _fits_int64(integers: pa.Array) -> NDArray[np.bool_]:
    fits = pc.binary_length(integers).to_numpy() < _INT64_DIGITS
    long = integers.filter(~fits)
    magnitudes = pc.utf8_ltrim(long, f"-+{MINUS_SIGN}").cast(pa.uint64()).to_numpy()
    negative = pc.starts_with(long, "-").to_numpy(zero_copy_only=False)
    fits[~fits] = magnitudes - negative < 2**63
    return fits
