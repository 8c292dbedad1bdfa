"""Each feature fits in the device memory that is planned for it."""

import numpy as np
import pytest
from support import on_gpu, sample

ROWS = 12_000
FEATURES = {
    "plain": {},
    "weights": {"weight": "w"},
    "slices": {"by": "g"},
    "baseline": {"baseline": "m0"},
    "whole curves": {"curve_points": "all"},
    "bootstrap": {"bootstrap": 2, "weight": "w"},
    "intervals": {"intervals": True, "metrics": "all", "at": "fpr<=0.1"},
    "groups": {"group": "user", "metrics": "gauc"},
    "groups of one row": {"group": "row", "metrics": "gauc", "baseline": "m0"},
    "everything": {
        "weight": "w",
        "by": "g",
        "group": "user",
        "baseline": "best",
        "intervals": True,
        "metrics": ["gauc", "calibration"],
    },
}
SMALL_THINGS = 60_000  # Bytes that do not grow with the rows, such as a curve's points.


@pytest.mark.parametrize(("dtype", "long_part"), [("f4", 1), ("f4", 10**9), ("f8", 10**9)])
@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_fits_its_plan(simulator, monkeypatch, cupy, feature, dtype, long_part):
    """The device has just the memory that lets one balanced model at a time pass the planning."""
    from cudasim.state import memory_used

    from gpu_eval.cuda import backend
    from gpu_eval.engine.summarising import Summariser

    scores = {name: v.astype(dtype) for name, v in sample(ROWS, 3, share=0.5, digits=6).items()}
    rows = np.arange(ROWS)
    data = scores | {"w": 1 + rows % 3, "g": rows % 5, "user": rows // 20, "row": rows}
    on_gpu({name: values[:10] for name, values in scores.items()}, label="y")  # The self-check.
    monkeypatch.setattr("gpu_eval.cuda.sorting.LONG_PART", long_part)
    monkeypatch.setattr("gpu_eval.cuda.weights.REPLICATE_SCORES", 1)
    real, others = backend.footprint, memory_used[0]

    def just_enough(usable, readers, key_bytes, needs):
        planned = int(ROWS * backend.device_bytes(key_bytes, needs)) + 1000
        monkeypatch.setattr(simulator.config, "memory", others + planned + SMALL_THINGS)
        return real(planned, readers, key_bytes, needs)

    monkeypatch.setattr(backend, "footprint", just_enough)
    monkeypatch.setattr(Summariser, "shrink", lambda *_: pytest.fail("it ran out of memory"))
    monkeypatch.setattr(Summariser, "_spill", lambda *_: pytest.fail("it spilled"))
    result = on_gpu(data, label="y", scores="m*", **FEATURES[feature])
    assert result.metrics["error"].null_count == 3
