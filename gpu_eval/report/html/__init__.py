"""The report: one HTML file that works offline."""

from pathlib import Path

from ...results.result import Result
from .. import files
from .page import GENERATOR, page

__all__ = ["write_report"]

MARKED_BYTES = 1024  # The generator tag lies within them.


def write_report(result: Result, folder: Path) -> Path:
    """Write `report.html` into the folder, replacing only an earlier report."""
    path = folder / "report.html"
    files.require_ours(path, GENERATOR, MARKED_BYTES)
    files.write(path, page(result).encode())
    return path
