"""Many classes against scikit-learn, and what a training loop pays for each batch."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import gpu_eval
from bench.measure import THREADS, in_new_process, print_header, print_row, race, require, timed


def _write(folder: Path, models: int, rows: int, count: int) -> None:
    random = np.random.default_rng(4)
    np.save(folder / "labels.npy", labels := random.permutation(rows) % count)
    for model in range(models):
        logits = random.standard_normal((rows, count), np.float32)
        logits[np.arange(rows), labels] += 2 + model / models
        chances = np.exp(logits, out=logits)
        np.save(folder / f"model_{model}.npy", chances / chances.sum(axis=1, keepdims=True))


def _scikit_learn(folder: Path, model: int) -> tuple[float, float]:
    from sklearn.metrics import average_precision_score, roc_auc_score

    labels, chances = (np.load(folder / f"{name}.npy") for name in ("labels", f"model_{model}"))
    area = roc_auc_score(labels, chances, multi_class="ovr")
    return area, average_precision_score(labels, chances)


def many_classes(folder: Path, models: int, rows: int, count: int) -> None:
    """scikit-learn gets a model for each thread, and its time is scaled to all of them."""
    _write(folder, models, rows, count)
    expected: list[tuple[float, float]] = []
    with ThreadPoolExecutor(THREADS) as pool:
        work = pool.map
        peer = timed(
            lambda: expected.extend(work(_scikit_learn, [folder] * THREADS, range(THREADS)))
        )
    print_header("Work", "Limit", "Time", "Peak MB", "scikit-learn", "Ratio")
    for chosen, pattern in ((models, "model_*.npy"), (1, "model_0*.npy")):
        options = {"models": str(folder / pattern), "memory_limit": "2GB", "backend": "cpu"}
        options["scratch"] = str(folder)
        call = (
            f"gpu_eval.evaluate({str(folder / 'labels.npy')!r}, **{options!r}).metrics.to_pylist()"
        )
        setup = "import warnings, gpu_eval.api; warnings.simplefilter('ignore')"
        found, seconds, megabytes = in_new_process(setup, call)
        (row,) = (row for row in found if row["model"] == "model_0")  # type: ignore[attr-defined]
        ours = row["roc_auc"], row["average_precision"]
        require(np.allclose(ours, expected[0], rtol=0, atol=1e-12), f"classes: {ours}")
        theirs = peer * max(chosen / THREADS, 1)
        cells = (
            f"{seconds:.3g} s",
            f"{megabytes:.0f}",
            f"{theirs:.3g} s",
            f"{theirs / seconds:.1f}×",
        )
        print_row(f"{chosen} × {rows:,} rows × {count:,} classes", "2GB", *cells)
    for path in folder.glob("*.npy"):
        path.unlink()


def accumulating(updates: int = 2000) -> None:
    random = np.random.default_rng(5)
    batches = {
        "a label and a score": {
            "y": random.random(1024) < 0.1,
            "s": random.random(1024, np.float32),
        },
        "a class and ten logits": {
            "y": random.integers(0, 10, 1024),
            "s": random.random((1024, 10), np.float32),
        },
    }

    def feed(batch: dict[str, np.ndarray]) -> None:
        accumulator = gpu_eval.Accumulator()
        for _ in range(updates):
            accumulator.update(batch)

    print_header("An update of 1,024 rows", "Time")
    for title, time in race({title: lambda b=b: feed(b) for title, b in batches.items()}).items():
        print_row(title, f"{time.seconds / updates * 1e6:.0f} µs ±{time.spread:.0%}")
