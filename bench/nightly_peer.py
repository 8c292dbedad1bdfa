"""What a user would write instead. `python -m bench.nightly_peer JOB PATH THREADS`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def joined(folder: Path, columns: str, threads: int) -> Any:
    """Yields each model's name, and those of the labels' columns beside its scores `p`."""
    import duckdb

    database = duckdb.connect(config={"threads": threads})
    database.read_parquet(str(folder / "labels.parquet")).select(f"id, {columns}").create("labels")
    query = f"select {columns}, p from labels join read_parquet(?) using (id)"
    for path in sorted(folder.glob("step_*.parquet")):
        yield path.stem, database.execute(query, [str(path)]).fetchnumpy()


def group_auc(path: Path, name: str) -> float:
    """By Polars' ranks within each user."""
    import polars as pl

    rows = pl.read_parquet(path, columns=["y", "user", name])
    users = rows.group_by("user").agg(
        ranks=pl.col(name).rank().filter("y").sum(), p=pl.col("y").sum(), n=pl.len()
    )
    ranks, p, n = (users[each].to_numpy().astype(float) for each in ("ranks", "p", "n"))
    ranks, p, n = (each[(p > 0) & (p < n)] for each in (ranks, p, n))
    return float(np.average((ranks - p * (p + 1) / 2) / (p * (n - p)), weights=n))


def _judge(rows: dict[str, np.ndarray]) -> dict[str, Any]:
    from sklearn import metrics

    y, p, country = rows["y"], rows["p"], rows["country"]
    fpr, tpr, _ = metrics.roc_curve(y, p, drop_intermediate=False)
    slices = np.split(order := country.argsort(), np.flatnonzero(np.diff(country[order])) + 1)
    return {
        "roc_auc": metrics.auc(fpr, tpr),
        "average_precision": metrics.average_precision_score(y, p),
        "log_loss": metrics.log_loss(y, p.astype(float)),
        "brier": metrics.brier_score_loss(y, p.astype(float)),
        "recall": tpr[fpr <= 0.01].max(),
        "slices": [metrics.roc_auc_score(y[own], p[own]) for own in slices],
    }


def nightly(folder: Path, threads: int) -> dict[str, Any]:
    """It leaves out the intervals and the paired tests, which scikit-learn lacks."""
    with ThreadPoolExecutor(threads) as pool:
        found = {n: pool.submit(_judge, rows) for n, rows in joined(folder, "y, country", threads)}
    return {name: future.result() for name, future in found.items()}


def plain(path: Path, peer: str) -> dict[str, Any]:
    import pyarrow.parquet as pq

    from bench import rivals

    names = [name for name in pq.read_schema(path).names if name != "y"]
    areas = zip(names, rivals.peer(peer, str(path), names), strict=True)
    return {name: {"roc_auc": roc, "average_precision": pr} for name, (roc, pr) in areas}


if __name__ == "__main__":
    job, path, threads = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    print(json.dumps(nightly(path, threads) if job == "nightly" else plain(path, job)))
