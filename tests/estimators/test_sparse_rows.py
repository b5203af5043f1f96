import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from justenough_jax.estimators import MLPClassifier, feeding, sparse_rows

RNG = np.random.default_rng(0)
DENSE = np.float32(RNG.normal(size=(90, 700)) * (RNG.random((90, 700)) < 0.004))
DENSE[3, :200], DENSE[4] = 1, 0
LABELS = np.arange(90) % 3


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 16, "input_scale": 0.5, "class_weight": {0: 3}, "early_stopping": True},
        {"batch_size": 32, "n_estimators": 2, "dropout": 0.2},
        {"solver": "lbfgs"},
    ],
    ids=["weighted", "bagged", "lbfgs"],
)
def test_packed_rows_train_as_dense_ones_do(monkeypatch, options):
    if "input_scale" in options:
        monkeypatch.setattr(feeding, "MOST_PACKED", 150)
    x = sparse.csr_array(DENSE)
    assert sparse_rows.pays(x)
    packed, plain = (
        MLPClassifier(5, max_iter=3, random_state=0, **options).fit(rows, LABELS)
        for rows in (x, DENSE)
    )
    assert_allclose(packed.predict_proba(x), plain.predict_proba(DENSE), atol=1e-4)
    assert_allclose(packed.history_, plain.history_, rtol=1e-4)


def test_one_long_row_does_not_widen_the_others():
    assert sparse_rows.packed(sparse.csr_array(DENSE), 45, 1, 1).shape == (90, 8, 3)
