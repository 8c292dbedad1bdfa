"""What a result says in a sentence, and help in reading it, given only where it applies."""

from collections.abc import Sequence

from ..errors import counted
from ..metrics.declarations import default_metrics
from ..results.result import Result
from ..text import number, printable

RARE_PREVALENCE = 0.1
BANDS = ((0.9, "outstanding"), (0.8, "excellent"), (0.7, "acceptable"))  # Hosmer and Lemeshow's.


def names(models: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(map(printable, models[:most]))
    return shown if len(models) <= most else f"{shown} and {len(models) - most:,} more"


def prevalence(row: dict[str, float]) -> float | None:
    """Of a row of `metrics`, by weight where there are weights."""
    positives = row.get("positive_weight", row["positives"])
    negatives = row.get("negative_weight", row["negatives"])
    return None if positives is None else positives / (positives + negatives)


def answer(result: Result) -> list[str]:
    """The best model, and those that cannot be told from it where that was tested."""
    rows, metric = result.metrics.to_pylist(), result.manifest["options"]["rank_by"]
    if rows[0][metric] is None:
        return [f"No model has a {metric}, so none is best."]
    lines = [f"Best by {metric}: {printable(rows[0]['model'])} ({number(rows[0][metric])})."]
    tested = [row for row in rows[1:] if row.get("tied_with_best") is not None]
    level = f"{result.manifest['options']['confidence'] * 100:g}%"
    if tied := [row["model"] for row in tested if row["tied_with_best"]]:
        lines.append(f"Cannot be told from it at {level}: {names(tied, 8)}.")
    elif tested:
        lines.append(
            f"It beats each of the {counted(len(tested), 'other model')} tested, at {level}."
        )
    elif len(rows) > 1 and rows[1][metric] is not None:
        lines.append(f"Ties with it were not tested: {_how_to_test(result)}.")
    return lines


def _how_to_test(result: Result) -> str:
    options = result.manifest["options"]
    if options["rank_by"] not in default_metrics():
        return "--baseline best does that, with --rank-by roc_auc, average_precision or pr_auc"
    flags = ["--baseline best"] * (options["baseline"] != "best")
    if not options["bootstrap"] and (options["weight"] or options["rank_by"] != "roc_auc"):
        flags.append("--bootstrap 1000")
    if flags:
        return f"use {' '.join(flags)}"
    reasons = result.comparisons["notes"].drop_null()
    return printable(reasons[0].as_py()) if len(reasons) else "there was no test"


def hints(result: Result) -> list[str]:
    rows = [row for row in result.metrics.to_pylist() if row["roc_auc"] is not None]
    if not rows:
        return []
    share, best = prevalence(rows[0]) or 0.0, max(row["roc_auc"] for row in rows)
    lines = [
        f"No skill would give ROC-AUC 0.5 and average precision {share:.3g} (the prevalence); "
        f"always guessing the larger class has accuracy {max(share, 1 - share):.4g}."
    ]
    if best > 0.5:
        band = next((name for least, name in BANDS if best >= least), "less than acceptable")
        lines.append(
            f"The top ROC-AUC is {band} by rule of thumb "
            "(0.7 acceptable, 0.8 excellent, 0.9 outstanding)."
        )
    if inverted := [row for row in reversed(rows) if row["roc_auc"] < 0.5]:
        others = f" Also below 0.5: {names([row['model'] for row in inverted[1:]])}."
        lines.append(
            f"{printable(inverted[0]['model'])} is below 0.5: inverted, it would score "
            f"{number(1 - inverted[0]['roc_auc'])}.{others * (len(inverted) > 1)}"
        )
    if constant := [row["model"] for row in rows if row["constant"]]:
        lines.append(f"Constant, giving every row the same score: {names(constant)}.")
    if share < RARE_PREVALENCE and result.manifest["options"]["rank_by"] == "roc_auc":
        lines.append(
            "With positives this rare, accuracy and ROC flatter; "
            "--rank-by average_precision tells more."
        )
    return lines
