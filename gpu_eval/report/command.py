"""Builds the command that repeats a run from its manifest, which holds no secrets."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from ..metrics.declarations import default_metrics
from ..metrics.quantities import Quantity
from ..options import Options
from ..rules import parse_rule
from ..text import as_flags

IN_MEMORY = "(in memory)"
# A flag is left out if it is unset, or has its default. These are the defaults of `evaluate`.
_DEFAULTS = {"average": "macro", "duplicates": "error", "missing": "error", "beta": 1.0}
_DEFAULTS |= {"rank_by": "roc_auc", "curve_points": 1000, "confidence": 0.95, "seed": 0}
_DEFAULTS |= {"bootstrap": 0, "logits": False, "intervals": False, "flips": False}


def _not_by_default(options: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    for name in Options.declared():
        value = options.get(name)
        if value is None or (name in _DEFAULTS and value == _DEFAULTS[name]):
            continue
        is_usual = value == ["0.5", "max_f1"] and not (options["logits"] or options["costs"])
        if name == "at" and (is_usual or options.get("thresholds_from")):
            continue
        if name == "thresholds_from" and value == options.get("picks_from"):
            continue
        if name in ("costs", "metrics") and value:
            value = ",".join(map(str, value))
        yield name, value


def _has_more_than_the_usual_tests(options: Mapping[str, Any]) -> bool:
    """Say whether the run has intervals or tests that only `intervals` or a gate would add."""
    usual = ["roc_auc", options["rank_by"], *default_metrics() * bool(options["bootstrap"])]
    families = {Quantity.parse(name).family for name in usual}
    if options.get("thresholds_from") and (options["weight"] or options["group"]):
        families |= {f"{parse_rule(rule).rate}@" for rule in options["at"]}
    more = {*options["with_intervals"]} - families, {*options["compared"]} - {*usual}
    return any(more) or bool(options["compared_in_slices"])


def repeating_command(manifest: Mapping[str, Any]) -> str | None:
    """Return the command, or None if some input was in memory.

    Settings that do not affect the numbers, such as the backend, are left out. So is a gate, but
    the command computes the intervals and tests that the gate needed.
    """
    inputs, options = manifest["inputs"], manifest["options"]
    given = inputs["given"]
    patterns = [
        *given["models"],
        *(options.get(n) or "" for n in ("thresholds_from", "picks_from")),
    ]
    if given["data"] == IN_MEMORY or any(str(each).endswith(IN_MEMORY) for each in patterns):
        return None
    words = ["gpu-eval", "run", *(f"./{p}" if p.startswith("-") else p for p in given["data"])]
    group = options["group"] or (None if "group" in inputs["guessed"] else [])
    intervals = options["intervals"] or _has_more_than_the_usual_tests(options)
    settings = _not_by_default(
        options | {"models": given["models"], "group": group, "intervals": intervals}
    )
    return f"{shlex.join(words)} {as_flags(dict(settings))}".strip()
