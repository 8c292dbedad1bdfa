"""Many models at once give what each gives alone, and what the brute-force references give."""

import numpy as np
import pytest
import reference
from support import by_model, only

SCORES = {
    "distinct": lambda s: s.astype("f4"),
    "tied": lambda s: s.round(1),
    "neighbours": lambda s: (20 * s).astype("i4"),  # Keys that differ in their last bit alone.
    "extremes": lambda s: np.where(s > 1, 2**16 - 1, np.where(s < 0, 0, 7)).astype("u2"),
}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("share", [0.05, 0.5, 0.97])
@pytest.mark.parametrize("weight", [None, "w"])
def test_a_batch_equals_its_models_alone(evaluate, backend, kind, share, weight):
    random, rows = np.random.default_rng(5), 700 if backend == "cpu" else 200
    y, w = random.random(rows) < share, random.integers(1, 4, rows)
    models = {f"m{index}": SCORES[kind](random.normal(size=rows) + y) for index in range(10)}
    options = {"weight": weight, "at": ["max_f1", "top=1", "top=60"], "curve_points": 40}
    data = {"y": y, "w": w, **models}
    batch = evaluate(data, scores="m*", baseline="m0", threads=1, **options)
    w = w if weight else np.ones(rows, int)
    for name in ("m1", "m9"):
        alone = evaluate(data, scores=name, **options)
        assert by_model(batch.metrics)[name] == pytest.approx(only(alone.metrics), abs=1e-12)
        for table in ("curves", "operating_points"):
            own = [row for row in getattr(batch, table).to_pylist() if row["model"] == name]
            assert own == getattr(alone, table).to_pylist()
        points = [(p["threshold"], p["tp"], p["fp"]) for p in alone.curves.to_pylist()[1:]]
        assert set(points) <= set(reference.curve(y, models[name], w))
        found = by_model(batch.comparisons)[name]
        expected = reference.dominance_and_crossings(y, models[name], models["m0"], w)
        assert (found["dominance"], found["crossings"]) == expected
