"""The record of how a run was made. It holds no credentials."""

import platform
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from .._version import __version__
from ..metrics.comparisons import Findings
from ..options import Options
from ..results.folder import FORMAT, FORMAT_VERSION
from ..sources.dataset import Dataset
from ..sources.locations import redact
from ..sources.opening import is_path
from .thresholds import CarriedThresholds

LISTED_FILES = 1000


def _place(data: object) -> Any:
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        return [_place(item) for item in data]
    return redact(str(data)) if is_path(data) else "(in memory)"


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
    files = [str(file) for file in dataset.source.files]
    libraries = {name: sys.modules.get(name) for name in ("numpy", "pyarrow", "cupy", "numba")}
    model_inputs: Mapping[str, object] = dataset.model_inputs
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {
            "gpu-eval": __version__,
            "python": platform.python_version(),
            **{name: module.__version__ for name, module in libraries.items() if module},
        },
        "inputs": {
            "table": dataset.source.name,
            "label": dataset.label,
            "file_count": len(files),
            "files": files[:LISTED_FILES],
            "models": {name: _place(data) for name, data in model_inputs.items()},
        },
        "options": settings,
        "failures": {model.name: model.error for model in models if model.error},
    }
