"""An estimator that is given a JAX array computes where that is, and leaves its state there."""

import pickle
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import clone

from justenough_jax import devices, estimators, gradcheck
from justenough_jax.naive_bayes import counting, multinomial

RNG = np.random.default_rng(0)
Y = np.arange(300) % 3
X = RNG.poisson(1 + (Y[:, None] == np.arange(6) % 3), (300, 6)).astype(np.float32)
X[:, :2] = np.column_stack(np.divmod(RNG.permutation(300), 18))  # so that no two rows are equal
MODELS = [
    estimators.GaussianNB(),
    estimators.MultinomialNB(),
    estimators.ComplementNB(),
    estimators.BernoulliNB(),
    estimators.CategoricalNB(),
    estimators.KNeighborsClassifier(weights="distance"),
    estimators.KNeighborsClassifier(p=1),
    estimators.MLPClassifier(4, max_iter=2, class_weight="balanced", random_state=0),
]


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_the_rows_stay_on_their_device_and_the_fitted_state_is_sent_once(model, dtype):
    x, y = jax.device_put((X.astype(dtype), Y))
    wanted = clone(model).fit(X, Y).predict_proba(X)
    read, convert = type(x)._value.fget, np.asarray

    def small(array):
        """JAX's guard lets a CPU's arrays be read, so that is watched for here."""
        if isinstance(array, jax.Array) and array.shape[1:] == X.shape[1:]:
            assert len(array) < 10, "The rows were fetched."
        return array

    with (
        jax.transfer_guard("disallow"),
        patch.object(type(x), "_value", property(lambda array: read(small(array)))),
        patch.object(np, "asarray", lambda a, *more, **named: convert(small(a), *more, **named)),
    ):
        fitted = clone(model).fit(x, y)
        fitted.predict_proba(x)
        sent, put = [], jax.device_put
        with patch.object(jax, "device_put", lambda a, *place: sent.append(a) or put(a, *place)):
            found = fitted.predict_proba(x)
    assert_allclose(found, wanted, atol=1e-4)
    assert all(isinstance(a, jax.Array) or a.ndim < 2 for a in jax.tree.leaves(sent))
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict_proba(X), wanted, atol=1e-4)


def test_on_a_device_an_estimator_calls_the_pure_functions():
    x = jax.device_put(X[:77])
    jax.clear_caches()
    with (
        patch.object(multinomial, "statistics", wraps=multinomial.statistics) as statistics,
        patch.object(multinomial, "log_posterior", wraps=multinomial.log_posterior) as posterior,
    ):
        estimators.MultinomialNB().fit(x, Y[:77]).predict(x)
    assert statistics.called
    assert posterior.called


@pytest.mark.parametrize(
    ("model", "bad", "message"),
    [
        (estimators.MultinomialNB(), -1, "Negative"),
        (estimators.MultinomialNB(), np.inf, "infinity"),
        (estimators.BernoulliNB(), np.inf, "infinity"),
        (estimators.GaussianNB(), np.inf, "infinity"),
    ],
)
def test_a_bad_value_on_a_device_is_refused(model, bad, message):
    x = jnp.asarray(X).at[7, 1].set(bad)
    with pytest.raises(ValueError, match=message):
        model.fit(x, Y)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y).predict(x)


@pytest.mark.parametrize("x", [jnp.asarray(X, jnp.float16), X.astype(jnp.bfloat16)])
def test_half_precision_on_a_device_and_on_the_host(x):
    for model in estimators.CategoricalNB(), estimators.GaussianNB():
        assert_allclose(model.fit(x, Y).predict_proba(x), model.fit(X, Y).predict_proba(X))


@pytest.fixture
def tpu(monkeypatch):
    monkeypatch.setattr(devices, "platform", lambda: "tpu")
    jax.clear_caches()
    yield
    jax.clear_caches()


def in_44_bits(x):
    return jax.lax.reduce_precision(x, 11, 44) if x.dtype == jnp.float64 else x


def test_with_a_tpus_shorter_float64(tpu, monkeypatch):
    exact = devices.matmul
    monkeypatch.setattr(counting, "matmul", lambda a, b: in_44_bits(exact(a, b)))
    counts = estimators.MultinomialNB().fit(np.array([[2.0**50], [1]]), [0, 0]).feature_count_
    assert counts.item() == 2**50 + 1

    x = np.r_[2.0**23 + RNG.random((60, 1)) * 3, -(2.0**23) - RNG.random((60, 1)) * 3]
    found = estimators.KNeighborsClassifier(2).fit(x, Y[:120]).kneighbors(x)[1]
    assert found.tolist() == abs(x - x.T).argsort(axis=1)[:, :2].tolist()

    def loss(w):
        return in_44_bits(1e4 + jnp.sum(jnp.sin(w)))

    w = jnp.arange(5.0)
    assert gradcheck.check(loss, jnp.cos, w).verdict == "pass"
    assert gradcheck.check(loss, lambda w: 1.02 * jnp.cos(w), w).verdict == "fail"
