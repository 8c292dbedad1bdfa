"""The record of how a run was made. It holds no credentials."""

import math
import platform
import sys
from datetime import UTC, datetime
from typing import Any

from .._version import __version__
from ..names import natural_key
from ..options import Options
from ..results.batch import BatchResults
from ..results.store import FORMAT, FORMAT_VERSION
from ..sources.dataset import Dataset
from ..sources.files.locations import is_path, redact
from .job import Job
from .review import origins

LISTED_FILES = 1000


def _place(data: object) -> Any:
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        return [_place(item) for item in data]
    return redact(str(data)) if is_path(data) else "(in memory)"


def _describe_labels(dataset: Dataset) -> dict[str, Any]:
    if not (labels := dataset.labels):
        return {}
    facts = {"labels_are_classes": labels.are_classes, "labels_matched_by": labels.matched_by}
    return {"labels": list(labels.names), **facts}


def _describe_inputs(dataset: Dataset, options: Options, results: BatchResults) -> dict[str, Any]:
    known = origins(results)
    file_counts = {m.owner: known[m.name].file_count for m in dataset.models if m.name in known}
    columns = {model.name: model.column for model in dataset.models}
    positive = dataset.classes.positive
    is_json = isinstance(positive, str | int | float) and positive not in (math.inf, -math.inf)
    is_wide = options.models is None and not options.model_column
    return {
        "table": dataset.source.name,
        "label": ", ".join(dataset.roles.labels),
        **_describe_labels(dataset),
        "positive": positive if is_json and positive == positive else str(positive),
        "weight": dataset.roles.weight,
        "scores": columns | {name: origin.column for name, origin in known.items()},
        "guessed": ["label"] * (options.label is None) + ["scores"] * (not options.scores),
        "rows_paired_by": "row" if is_wide else "id" if options.id else "position",
        "file_count": len(dataset.source.files),
        "files": [str(file) for file in dataset.source.files[:LISTED_FILES]],
        "models": {name: _place(data) for name, data in dataset.model_inputs.items()},
        "model_file_count": sum(file_counts.values()),
    }


def describe_run(job: Job, results: BatchResults) -> dict[str, Any]:
    dataset, options = job.dataset, job.options
    settings = options.described()
    if given := job.given_thresholds:
        settings |= {"at": given.rules, "thresholds_from": _place(options.thresholds_from)}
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
        "inputs": _describe_inputs(dataset, options, results),
        "options": settings,
        "failures": dict(sorted(results.errors.items(), key=lambda item: natural_key(item[0]))),
    }
