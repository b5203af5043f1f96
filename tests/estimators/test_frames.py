"""A table gives the same model whatever holds it, and however its values are typed."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn import naive_bayes

from justenough_jax.audit import audit
from justenough_jax.estimators import CategoricalNB, KNeighborsClassifier, MixedNB

Y = np.arange(60) % 2
COLUMNS = {
    "zip": [1234 + 5 * (i % 4) for i in range(60)],
    "size": [None if i % 7 == 0 else i % 2 + i / 50 for i in range(60)],
    "colour": [None if i % 9 == 0 else "rgb"[i % 3] for i in range(60)],
    "is_new": [i % 6 == 0 for i in range(60)],
    "born": [date(1990, 1, 1) + timedelta(40 * i + 900 * (i % 2)) for i in range(60)],
}


@pytest.fixture(params=["arrow", "polars"])
def frame(request):
    if request.param == "arrow":
        return pa.table(COLUMNS)
    return pytest.importorskip("polars").DataFrame(COLUMNS)


@pytest.mark.parametrize("model", [MixedNB({"zip": "categorical"}), CategoricalNB()], ids=repr)
def test_any_frame_gives_what_pandas_gives(frame, model):
    pandas = pd.DataFrame(COLUMNS).astype({"born": "datetime64[s]"})
    expected = model.fit(pandas, Y).predict_proba(pandas)
    assert_allclose(model.fit(frame, Y).predict_proba(frame), expected)
    assert model.feature_names_in_.tolist() == list(COLUMNS)


def test_any_frame_can_be_audited(frame):
    assert audit(frame, ["zip", "colour"]).summary == audit(COLUMNS, ["zip", "colour"]).summary


@pytest.mark.parametrize("model", [CategoricalNB, MixedNB])
@pytest.mark.parametrize(("fitted", "asked"), [(bool, int), (bool, float), (int, bool)])
def test_true_and_one_are_one_category(model, fitted, asked):
    x = pd.get_dummies(pd.Series(["red", "blue"] * 30))
    assert model().fit(x.astype(fitted), Y).score(x.astype(asked), Y) == 1


def test_a_row_of_weight_zero_is_as_if_absent():
    rng = np.random.default_rng(0)
    x, weights = rng.integers(4, size=(60, 3)), rng.random(60)
    x[0], weights[0] = 7, 0
    without = naive_bayes.CategoricalNB().fit(x[1:], Y[1:], weights[1:]).predict_proba(x[1:])
    assert_allclose(CategoricalNB().fit(x, Y, weights).predict_proba(x[1:]), without)


def test_neighbours_may_weigh_nothing_at_distance_one():
    model = KNeighborsClassifier(3, weights=lambda d: np.maximum(1 - d**2, 0))
    model.fit([[0.0], [0.1], [0.5], [0.6]], [0, 0, 1, 1])
    assert model.predict([[0.05], [0.55]]).tolist() == [0, 1]
