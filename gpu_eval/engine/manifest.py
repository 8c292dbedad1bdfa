"""The record of how a run was made. It holds no credentials."""

import math
import platform
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from .._version import __version__
from ..inputs.dataset import Dataset
from ..inputs.files.locations import is_path, redact
from ..inputs.open_models import Origin
from ..names import natural_key
from ..options import Options
from ..results.batch import BatchResults
from ..results.leaderboard import are_on_the_same_rows
from ..results.store import FORMAT, FORMAT_VERSION
from .job import Job

LISTED_FILES = 1000


def _place(data: object) -> Any:
    """Return a path without its credentials, or a placeholder for data in memory."""
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        return [_place(item) for item in data]
    return redact(str(data)) if is_path(data) else "(in memory)"


def _given(data: Any, options: Options) -> dict[str, Any]:
    """Return the paths and patterns as the caller wrote them, so that the run can be repeated."""

    def pattern(text: Any) -> Any:
        name, equals, path = str(text).partition("=")
        is_named = is_path(text) and equals and "/" not in name
        return f"{name}={redact(path)}" if is_named else _place(text)

    models = options.models
    if isinstance(models, Mapping):
        models = [f"{name}={each}" if is_path(each) else None for name, each in models.items()]
    listed = [] if models is None else models if isinstance(models, list | tuple) else [models]
    return {"data": _place([data] if is_path(data) else data), "models": [*map(pattern, listed)]}


def _describe_labels(dataset: Dataset) -> dict[str, Any]:
    if not (labels := dataset.labels):
        return {}
    facts = {"labels_are_classes": labels.are_classes, "labels_matched_by": labels.matched_by}
    return {"labels": list(labels.names), **facts}


def _score_types(results: BatchResults) -> dict[str, str]:
    types = results["details"]["score_type"].to_pylist() if results.names else []
    return dict(zip(results.names, types, strict=True))


def _origins(results: BatchResults) -> dict[str, Origin]:
    """Return the origin of each model that has files of its own."""
    described = results["details"]["origin"].to_pylist() if results.names else []
    pairs = zip(results.names, described, strict=True)
    return {name: Origin.from_json(text) for name, text in pairs if text}


def _describe_inputs(dataset: Dataset, options: Options, results: BatchResults) -> dict[str, Any]:
    known = _origins(results)
    file_counts = {m.owner: known[m.name].file_count for m in dataset.models if m.name in known}
    columns = {model.name: model.column for model in dataset.models}
    positive = dataset.classes.positive
    is_json = isinstance(positive, str | int | float) and positive not in (math.inf, -math.inf)
    guessed = {"label": not options.label, "scores": not options.scores}
    guessed["group"] = options.guesses_group
    return {
        "table": dataset.source.name,
        "label": ", ".join(dataset.roles.labels),
        **_describe_labels(dataset),
        "positive": positive if is_json and positive == positive else str(positive),
        "row_sample": dataset.row_sample,
        "weight": dataset.roles.weight,
        "scores": columns | {name: origin.column for name, origin in known.items()},
        "score_types": _score_types(results),
        "guessed": [role for role, is_guessed in guessed.items() if is_guessed],
        "rows_paired_by": "row" if options.is_wide else "id" if options.id else "position",
        "file_count": len(dataset.source.files),
        "files": [str(file) for file in dataset.source.files[:LISTED_FILES]],
        "models": {name: _place(data) for name, data in dataset.model_inputs.items()},
        "model_file_count": sum(file_counts.values()),
    }


def describe_run(data: Any, job: Job, results: BatchResults) -> dict[str, Any]:
    dataset, options = job.dataset, job.options
    settings = options.described()
    if given := job.given_thresholds:
        settings |= {"at": given.rules, "thresholds_from": _place(options.thresholds_from)}
    if options.picks_from is not None:
        settings["picks_from"] = _place(options.picks_from)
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
        "inputs": _describe_inputs(dataset, options, results) | {"given": _given(data, options)},
        "options": settings,
        "fields": job.fields,
        "chosen_earlier": job.chosen_earlier and job.chosen_earlier._asdict(),
        "same_rows": are_on_the_same_rows(results),
        "failures": dict(sorted(results.errors.items(), key=lambda item: natural_key(item[0]))),
    }
