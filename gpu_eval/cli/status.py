"""The command's exit statuses, and its messages on standard error."""

import sys
from collections.abc import Iterable
from enum import IntEnum

from ..text import printable


class Exit(IntEnum):
    """An exit status."""

    FINE = 0
    GATE_FAILED = 1
    BAD_INPUT = 2
    MODELS_FAILED = 3
    FAILURE = 4


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")
