"""Finds training runs among model names, such as step_500 or large/epoch=3."""

import re
from collections.abc import Sequence
from typing import Any

# The finest unit first, for names that hold several.
_UNITS = ("step", "iter(?:ation)?", "update", "ckpt", "checkpoint", "epoch", "ep", "round")
_NUMBER = r"([0-9]{1,15})(k(?![a-z]))?"
_PATTERNS = [
    *(re.compile(rf"(?<![a-z]){unit}s?[-_=:. ]?{_NUMBER}", re.IGNORECASE) for unit in _UNITS),
    re.compile(rf"^{_NUMBER}$"),
]


def _parse(name: str) -> tuple[int, str, str] | None:
    """The step, and the text before and after all counters."""
    found = [match for pattern in _PATTERNS if (match := pattern.search(name))]
    if not found:
        return None
    step = int(found[0][1]) * (1000 if found[0][2] else 1)
    return step, name[: min(m.start() for m in found)], name[max(m.end() for m in found) :]


def training_runs(names: Sequence[str]) -> list[dict[str, Any]]:
    """Each run with two steps or more: its name, and (step, index into `names`) in order."""
    parsed = {index: found for index, name in enumerate(names) if (found := _parse(name))}
    # A suffix may name the run (step_5_ema), or vary with the step (step_5_loss_0.31).
    for by_suffix in (True, False):
        runs: dict[str, list[tuple[int, int]]] = {}
        for index, (step, prefix, suffix) in parsed.items():
            name = f"{prefix}…{suffix * by_suffix}".strip("…-_/. ")
            runs.setdefault(name, []).append((step, index))
        if several := [
            {"name": name, "points": sorted(points)}
            for name, points in runs.items()
            if len({step for step, _ in points}) > 1
        ]:
            return several
    return []
