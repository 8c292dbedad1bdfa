"""Groups are numbered slice by slice, whatever the size of their codes."""

import numpy as np
import pytest

from gpu_eval.core.groups import Groups


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("slice_count", [1, 7, 900_000])  # The last crosses beyond 32 bits.
@pytest.mark.parametrize("span", [50, 4000, 100_000, 2**40])
def test_against_a_sort(span, slice_count, compiled):
    random = np.random.default_rng(0)
    codes, positive = random.integers(0, span, 5000), random.random(5000) < 0.3
    slices, given = random.integers(0, slice_count, 5000, np.int32), codes.copy()
    groups = Groups.of(
        given, positive, None, slices if slice_count > 1 else None, slice_count, compiled
    )
    pairs, expected = np.unique(np.stack([slices, codes], axis=1), axis=0, return_inverse=True)
    assert np.array_equal(given, codes) and np.array_equal(groups.of_row, expected.ravel())
    assert np.array_equal(groups.offsets[::2], pairs[:, 0].searchsorted(range(slice_count + 1)))
    assert np.array_equal(groups.class_weights[0], np.bincount(expected.ravel(), positive))
