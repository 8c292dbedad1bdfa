"""A last look at a finished run, for anything that its reader should doubt."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ..errors import listing
from ..messages import Message
from ..metrics.comparisons import Findings
from ..options import Options
from ..sources import doubts
from ..sources.dataset import Dataset


def review(
    dataset: Dataset, options: Options, models: Sequence[Findings], tables: Mapping[str, pa.Table]
) -> Iterator[Message]:
    for model in models:
        yield from (Message(*doubt) for doubt in model.origin.get("doubts", ()))
    names = ["model", "positives", "negatives", "roc_auc", "notes"]
    rows = tables["metrics"].select(names).to_pylist()
    kinds = {
        (row["positives"], row["negatives"], model.rows_digest)
        for row, model in zip(rows, models, strict=True)
        if not model.error
    }
    if len(kinds) > 1:
        yield Message("The models are on different rows, so they are not comparable.")
    if dropped := [row["model"] for row in rows if "dropped " in (row["notes"] or "")]:
        yield Message(f"Rows were dropped for {listing(dropped, len(dropped))}; see their notes.")
    roc_aucs = {row["model"]: row["roc_auc"] for row in rows if row["roc_auc"] is not None}
    yield from doubts.about_the_ranking(dataset, roc_aucs, options)
