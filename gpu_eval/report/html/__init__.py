"""The report: one HTML file that works offline."""

from collections.abc import Sequence
from pathlib import Path

from ...results.result import Result
from .. import files
from .page import GENERATOR, page

__all__ = ["write_report"]

MARKED_BYTES = 1024  # The generator tag lies within them.


def write_report(result: Result, folder: Path, labels: Sequence[str] = ()) -> Path:
    """Write `report.html` into the folder, replacing only an earlier report.

    `labels` can be shown in full, besides the worst ones.
    """
    path = folder / "report.html"
    files.require_ours(path, GENERATOR, MARKED_BYTES)
    files.write(path, page(result, labels).encode())
    return path
