"""What each command does."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ..api import evaluate
from ..engine.run import run
from ..errors import InputError, counted
from ..options import Options
from ..report.progress import ProgressDisplay
from ..results.gates.gate import Gate, Verdict
from ..results.result import Result, load
from ..text import printable
from . import junit_file, output
from .status import Exit, tell

# What a run needs for each table that is otherwise empty.
_TABLE_NEEDS: dict[str, tuple[str, Callable[[Options], object]]] = {
    "curves": ("--curve-points above 0", lambda options: options.curve_points),
    "slices": ("--by", lambda options: options.by),
    "slice_operating_points": ("--by", lambda options: options.by),
    "calibration": ("--metrics calibration", lambda options: options.calibration),
    "comparisons": ("--baseline", lambda options: options.baseline is not None),
}


def _warn(warnings: Sequence[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")


def _empty_table(table: str | None, options: Options) -> list[str]:
    if table not in _TABLE_NEEDS:
        return []
    flag, is_given = _TABLE_NEEDS[table]
    return [] if is_given(options) else [f"--table {table} is empty without {flag}."]


def _evaluate(data: Any, options: Options, warnings: Sequence[str]) -> Result:
    """`warnings` are about the command line, and join the run's own."""
    with closing(ProgressDisplay(lines=True)) as display:
        result = run(data, options, display.update, warnings)
    manifest = result.manifest
    for notice in manifest["notices"]:
        tell(notice)
    _warn(manifest["warnings"])
    for model, error in manifest["failures"].items():
        tell(f"error: {model} failed. {error}")
    reused = f", reused {manifest['models_reused']:,}" * bool(manifest["models_reused"])
    tell(
        f"Evaluated {counted(manifest['models_evaluated'], 'model')}{reused} in "
        f"{sum(manifest['seconds'].values()):.1f} s on {manifest['backend']} "
        f"({manifest['backend_reason']})."
    )
    return result


def _judge(gate: Gate, result: Result, earlier: Result | None, junit: str | None) -> Verdict:
    verdict = gate.judge(result, earlier)
    _warn(gate.doubts(result, earlier))
    if junit:
        from ..report.junit import verdict_xml

        junit_file.write(Path(junit), verdict_xml(verdict))
    return verdict


def run_command(
    data: list[str],
    format: str,
    table: str | None,
    require: list[str],
    rules: str | None,
    model: str | None,
    against: str | None,
    junit: str | None,
    repeats: Sequence[str] = (),
    **keywords: Any,
) -> Exit:
    options, gate, earlier, verdict = Options.validate(**keywords), None, None, None
    if table and format == "json":
        raise InputError("JSON holds every table but `curves`, so leave --table out, or use csv.")
    if require or rules or model or against or junit:
        gate = Gate.read(require, rules, model, against)
        options = gate.extend(options)
        earlier = load(gate.against) if gate.against else None
        out = Path(options.out).resolve() if options.out else None
        if earlier and Path(gate.against).expanduser().resolve() == out:
            raise InputError(
                "--against and --out are the same folder, so a failed gate would pass on a retry. "
                "Copy the accepted results elsewhere, and compare with those."
            )
        if earlier:
            gate.refuse_other_quantities(options.affecting_numbers(), earlier)
    if junit:
        junit_file.check(Path(junit))
    result = _evaluate(data, options, [*repeats, *_empty_table(table, options)])
    try:
        if gate:
            verdict = _judge(gate, result, earlier, junit)
    finally:  # A misspelt model in a requirement must not cost the results.
        output.print_result(result, verdict, format, table)
    if verdict is not None and not verdict:
        return Exit.GATE_FAILED
    return Exit.MODELS_FAILED if result.manifest["failures"] else Exit.FINE


def check_command(
    results: str,
    format: str,
    require: list[str],
    rules: str | None,
    model: str | None,
    against: str | None,
    junit: str | None,
    repeats: Sequence[str] = (),
) -> Exit:
    _warn(repeats)
    gate = Gate.read(require, rules, model, against)
    result = load(results)
    if format == "csv":  # Every other format has room for them in the verdict.
        _warn(result.manifest["warnings"])
    verdict = _judge(gate, result, load(gate.against) if gate.against else None, junit)
    output.print_verdict(verdict, format, sys.stdout)
    return Exit.FINE if verdict else Exit.GATE_FAILED


def report_command(
    results: str, plots: str | None, models: list[str] | None, repeats: Sequence[str] = ()
) -> Exit:
    from ..report.html import write_report

    _warn(repeats)
    if models and not plots:
        raise InputError("--model chooses what --plots draws, so give --plots png or svg too.")
    result, folder = load(results), Path(results).expanduser()
    print(printable(write_report(result, folder)))
    if plots:
        from ..report.figures import save_figures

        print("\n".join(map(printable, save_figures(result, folder, plots, models))))
    return Exit.FINE


def demo_command(
    backend: str, out: str | None, format: str, table: str | None, repeats: Sequence[str] = ()
) -> Exit:
    from .demo import write_checkpoints

    chosen = {"backend": backend, "out": out}
    if out:  # Enough for every section of the report.
        chosen |= {"baseline": "best", "by": "channel", "metrics": "calibration"}
    options = Options.validate(**(evaluate.__kwdefaults__ or {}) | chosen)
    with tempfile.TemporaryDirectory() as folder:
        path = write_checkpoints(Path(folder) / "demo.parquet", bool(out))
        result = _evaluate(path, options, [*repeats, *_empty_table(table, options)])
    output.print_result(result, None, format, table)
    if out:
        from ..report.html import write_report

        tell(f"Open {write_report(result, Path(out).expanduser())} for the curves.")
    else:
        tell("Next: gpu-eval run YOUR_FILE.parquet, or gpu-eval demo --out results/ for a report.")
    return Exit.FINE


def doctor_command() -> Exit:
    from .doctor import examine

    healthy = True
    for subject, finding, is_healthy in examine():
        print(f"{subject:<12}{printable(finding)}", flush=True)
        healthy &= is_healthy
    return Exit.FINE if healthy else Exit.FAILURE


COMMANDS: dict[str, Callable[..., Exit]] = {
    "run": run_command,
    "check": check_command,
    "report": report_command,
    "demo": demo_command,
    "doctor": doctor_command,
}
