"""Printing results and verdicts in the format that was asked for."""

import sys
from pathlib import Path
from typing import TextIO

from ..errors import InputError, RunError
from ..report import formats
from ..report.hints import answer, hints
from ..results.gate import Verdict, tally
from ..results.result import Result


def print_result(result: Result, verdict: Verdict | None, format: str, table: str | None) -> None:
    chosen = getattr(result, table or "metrics")
    if format == "json":
        sys.stdout.write(formats.result_json(result, verdict))
    elif format == "csv":
        sys.stdout.write(formats.as_csv(chosen))
    elif format == "markdown":
        sys.stdout.write(formats.as_markdown(chosen))
        for line in [] if table else answer(result) + hints(result):
            print(f"\n{formats.markdown_text(line)}")
    else:
        from rich.console import Console

        from ..report import terminal

        if table:
            terminal.print_table(Console(), chosen)
        else:
            terminal.print_result(Console(), result)
    if verdict is not None and format == "csv":  # Standard output holds one table only.
        print_verdict(verdict, "table", sys.stderr)
    elif verdict is not None and format != "json":
        print()
        print_verdict(verdict, format, sys.stdout)


def print_verdict(verdict: Verdict, format: str, stream: TextIO) -> None:
    if format == "json":
        stream.write(formats.verdict_json(verdict))
    elif format == "csv":
        stream.write(formats.as_csv(verdict.table))
    elif format == "markdown":
        stream.write(f"**{tally(verdict)}**\n\n{formats.as_markdown(verdict.table)}")
    elif format == "junit":
        from ..report.junit import as_junit

        stream.write(as_junit(verdict))
    else:
        from rich.console import Console

        from ..report import terminal

        terminal.print_verdict(Console(file=stream), verdict)


def check_junit_path(path: Path) -> None:
    """Refuse a place that cannot be written, or a file that is not an earlier verdict of ours."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab+") as file:
            file.seek(0)
            start = file.read(1000)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    if start and b'name="gpu-eval"' not in start:
        raise InputError(f"{path} was not written by gpu-eval. Give --junit another file.")


def write_junit(verdict: Verdict, path: Path) -> None:
    check_junit_path(path)
    try:
        with path.open("w") as file:
            print_verdict(verdict, "junit", file)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from error
