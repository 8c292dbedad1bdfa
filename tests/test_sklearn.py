"""`gpu_eval.sklearn` against the real thing."""

import inspect

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as theirs
from support import problems

import gpu_eval
from gpu_eval import sklearn as ours


@pytest.fixture
def place(backend, request):
    """Arrays on a GPU take the CUDA backend."""
    return request.getfixturevalue("cupy").asarray if backend == "cuda" else np.asarray


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures(name):
    def shape(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert shape(ours) == shape(theirs)


@given(problem=problems(), weighted=st.booleans(), drop=st.booleans())
def test_same_answers(place, problem, weighted, drop):
    y, s = problem
    weights = np.r_[np.arange(y.size - 2) % 3, 1, 2] if weighted else None
    for name, options in [
        ("roc_auc_score", {}),
        ("roc_auc_score", {"max_fpr": 0.4}),
        ("average_precision_score", {"pos_label": drop}),
        ("roc_curve", {"drop_intermediate": drop}),
        ("precision_recall_curve", {"drop_intermediate": drop}),
    ]:
        found = getattr(ours, name)(place(y), place(s), sample_weight=weights, **options)
        expected = getattr(theirs, name)(y, s, sample_weight=weights, **options)
        assert type(found) is type(expected)
        for a, b in zip(found, expected, strict=True) if "curve" in name else [(found, expected)]:
            np.testing.assert_allclose(a, b, atol=1e-14, strict=True)


def test_labels_and_shapes():
    scores = [0.1, 0.4, 0.35, 0.8]
    assert (
        ours.roc_auc_score(["a", "a", "b", "b"], scores)
        == ours.roc_auc_score([1, 1, 2, 2], scores)
        == 0.75
    )
    assert ours.roc_auc_score(np.array([[0], [0], [1], [1]]), np.array(scores)[:, None]) == 0.75
    assert ours.precision_recall_curve([0, 0, 1, 1], np.array(scores, "f4"))[2].dtype == np.float32
    with pytest.warns(UserWarning, match="one class"):
        assert np.isnan(ours.roc_auc_score([1, 1], [0.1, 0.2]))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([0, 1], [0.1, 0.2]), {"multi_class": "ovr"}, "`multi_class`"),
        (([0, 1], [0.1, 0.2]), {"labels": [0, 1]}, "`labels`"),
        (([0, 1, 2], [0.1, 0.2, 0.3]), {}, "more than two"),
        (([0, 1], [[0.9, 0.1], [0.2, 0.8]]), {}, "`y_score` must be one column"),
        (([0, 1], [0.1, np.nan]), {}, "NaN"),
        (([], []), {}, "empty"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(gpu_eval.InputError, match=message):
        ours.roc_auc_score(*arguments, **options)
