"""The report: one HTML file that works offline."""

import os
from pathlib import Path

from ...errors import InputError
from ...results.result import Result
from ...results.store import explained, write_atomically
from .page import GENERATOR, page

__all__ = ["write_report"]

MARKED_BYTES = 1024  # The generator tag lies within them.


def write_report(result: Result, folder: Path) -> Path:
    """Write `report.html` into the folder, replacing only an earlier report."""
    path = folder / "report.html"
    if os.path.lexists(path) and not _is_ours(path):
        raise InputError(f"{path} was not written by gpu-eval. Move it, or use another folder.")
    content = page(result).encode()
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content, folder)
    return path


def _is_ours(path: Path) -> bool:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return GENERATOR.encode() in file.read(MARKED_BYTES)
