"""A last look at a finished run, for anything that its reader should doubt."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..errors import listing
from ..messages import Message
from ..results.batch import BatchResults
from ..results.labels import OF_LABELS
from ..sources import doubts
from ..sources.columns import Origin
from . import caveats
from .job import Job


def origins(results: BatchResults) -> dict[str, Origin]:
    """Of the models that have files of their own."""
    described = results["details"]["origin"].to_pylist() if results.names else []
    return {
        n: Origin.from_json(text) for n, text in zip(results.names, described, strict=True) if text
    }


def review(job: Job, results: BatchResults, manifest: Mapping[str, Any]) -> Iterator[Message]:
    if not results.names:
        return
    for origin in origins(results).values():
        yield from origin.doubts
    metrics, details = results["metrics"], results["details"]

    def by_model(column: Any) -> dict[str, Any]:
        pairs = zip(results.names, column.to_pylist(), strict=True)
        return {name: value for name, value in pairs if value is not None}

    rows = metrics["positives"], metrics["negatives"], details["rows_digest"]
    if any(len(set(column.to_pylist())) > 1 for column in rows):
        yield Message("The models are on different rows, so they are not comparable.")
    if dropped := by_model(details["dropped"]):
        yield Message(f"Rows were dropped for {listing(dropped, len(dropped))}; see their notes.")
    if job.dataset.labels:
        yield from caveats.about_the_labels(results, job.dataset.labels)
    else:
        yield from doubts.about_the_ranking(job.dataset, by_model(metrics["roc_auc"]), job.options)
    yield from caveats.about_the_intervals(results, job.options)
    yield from caveats.about_the_winner(results, job.options)
    if job.given_thresholds:
        has_average = job.options.average == "micro" or not job.dataset.labels
        points = "operating_points" if has_average else OF_LABELS + "operating_points"
        yield from job.given_thresholds.doubts(manifest, results[points])
