"""The record of how a run was made. It holds no credentials."""

import math
import platform
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from .._version import __version__
from ..metrics.comparisons import Findings
from ..options import Options
from ..results.store import FORMAT, FORMAT_VERSION
from ..sources.dataset import Dataset
from ..sources.files.locations import is_path, redact
from .thresholds import CarriedThresholds

LISTED_FILES = 1000


def _place(data: object) -> Any:
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        return [_place(item) for item in data]
    return redact(str(data)) if is_path(data) else "(in memory)"


def _describe_inputs(
    dataset: Dataset, options: Options, models: Sequence[Findings]
) -> dict[str, Any]:
    origins = {model.name: model.origin for model in models}
    file_counts = {m.owner: n for m in dataset.models if (n := origins[m.name].get("file_count"))}
    positive = dataset.classes.positive
    is_wide = options.models is None and not options.model_column
    return {
        "table": dataset.source.name,
        "label": dataset.roles.label,
        "positive": positive if isinstance(positive, str | int) else _as_json(positive),
        "weight": dataset.roles.weight,
        "scores": {m.name: m.column or origins[m.name].get("column") for m in dataset.models},
        "guessed": ["label"] * (options.label is None) + ["scores"] * (not options.scores),
        "pairing": "row" if is_wide else "id" if options.id else "position",
        "file_count": len(dataset.source.files),
        "files": [str(file) for file in dataset.source.files[:LISTED_FILES]],
        "models": {name: _place(data) for name, data in dataset.model_inputs.items()},
        "model_file_count": sum(file_counts.values()),
    }


def _as_json(value: Any) -> Any:
    return value if isinstance(value, float) and math.isfinite(value) else str(value)


def describe_run(
    dataset: Dataset,
    options: Options,
    carried: CarriedThresholds | None,
    models: Sequence[Findings],
) -> dict[str, Any]:
    settings = options.describing_results() | {
        "rank_by": options.rank_by,
        "baseline": options.baseline,
    }
    if carried:
        settings |= {"at": carried.rules, "thresholds_from": _place(options.thresholds_from)}
    libraries = {name: sys.modules.get(name) for name in ("numpy", "pyarrow", "cupy", "numba")}
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {
            "gpu-eval": __version__,
            "python": platform.python_version(),
            **{name: module.__version__ for name, module in libraries.items() if module},
        },
        "inputs": _describe_inputs(dataset, options, models),
        "options": settings,
        "failures": {model.name: model.error for model in models if model.error},
    }
