"""Printing results and verdicts in the format that was asked for."""

import sys
from typing import TextIO

from ..report import formats
from ..report.hints import answer, hints
from ..results.gates.gate import Verdict, tally
from ..results.labels import view
from ..results.reading import what_was_read
from ..results.result import Result
from ..text import printable
from .status import tell


def print_result(
    result: Result,
    verdict: Verdict | None,
    format: str,
    table: str | None,
    label: str | None = None,
) -> None:
    """`label` chooses one of several, in place of their average."""
    whole, viewed = result, view(result, label)
    result = whole if label is None else viewed
    chosen = getattr(result, table or "metrics")
    if format == "csv" or table:  # Standard output then holds the table alone.
        for line in what_was_read(result.manifest):
            tell(line)
    if format == "json":
        sys.stdout.writelines(formats.result_json(result, verdict))
    elif format == "csv":
        sys.stdout.writelines(formats.as_csv(chosen))
    elif format == "markdown":
        for line in [] if table else what_was_read(result.manifest):
            print(f"{formats.markdown_text(line)}\n")
        sys.stdout.writelines(formats.as_markdown(chosen))
        for line in [] if table else answer(viewed) + hints(viewed):
            print(f"\n{formats.markdown_text(line)}")
    else:
        from ..report import terminal

        if table:
            terminal.print_table(terminal.Screen(), chosen)
        else:
            terminal.print_result(terminal.Screen(), whole, label)
    if verdict is not None and format == "csv":
        print_verdict(verdict, "table", sys.stderr)
    elif verdict is not None and format != "json":
        print()
        print_verdict(verdict, format, sys.stdout)


def print_verdict(verdict: Verdict, format: str, stream: TextIO) -> None:
    if format == "json":
        stream.write(formats.verdict_json(verdict))
    elif format == "csv":
        stream.writelines(formats.as_csv(verdict.table))
    elif format == "markdown":
        stream.write(f"**{tally(verdict)}**\n\n")
        stream.writelines(formats.as_markdown(verdict.table))
        for warning in verdict.warnings:
            stream.write(f"\nWarning: {formats.markdown_text(printable(warning))}\n")
    elif format == "junit":
        from ..report.junit import verdict_xml

        stream.write(verdict_xml(verdict))
    else:
        from ..report import terminal

        terminal.print_verdict(terminal.Screen(file=stream), verdict)
