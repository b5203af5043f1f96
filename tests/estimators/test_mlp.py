"""The network beside scikit-learn's. Most tests share one shape, so that little is compiled."""

import copy

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import neural_network
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from justenough_jax import InputError, devices
from justenough_jax.estimators import MLPClassifier, ensemble, feeding

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WINE = load_wine()
ROWS = np.random.default_rng(0).permutation(178)[:160]
X, Y = scale(WINE.data)[ROWS].astype(np.float32), WINE.target[ROWS]
SHARED = {"hidden_layer_sizes": (8,), "activation": "tanh", "batch_size": 40, "random_state": 0}


def network(**options):
    return MLPClassifier(**{**SHARED, "solver": "adam", "learning_rate_init": 0.03, **options})


def from_the_same_weights(**options):
    """Ours and theirs, each after an epoch that changes nothing, and ready to go on."""
    still = {"learning_rate_init": 1e-12, "max_iter": 1, "warm_start": True, "shuffle": False}
    both = [
        x(**SHARED, **still, solver="adam").fit(X, Y)
        for x in (MLPClassifier, neural_network.MLPClassifier)
    ]
    ours, theirs = both
    theirs.coefs_, theirs.intercepts_ = jax.tree.map(np.array, (ours.coefs_, ours.intercepts_))
    theirs.best_loss_ = ours.best_loss_
    return [model.set_params(**options) for model in both]


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "sgd"},
        {"solver": "sgd", "momentum": 0.5, "nesterovs_momentum": False, "alpha": 2.0},
        {"solver": "sgd", "momentum": 0, "learning_rate": "invscaling", "power_t": 0.1},
        {
            "solver": "sgd",
            "momentum": 0,
            "learning_rate": "adaptive",
            "tol": 0.05,
            "n_iter_no_change": 1,
        },
        {"solver": "adam", "beta_1": 0.5, "beta_2": 0.9, "alpha": 1.0},
        {"solver": "adam", "tol": 0.02, "n_iter_no_change": 2},
    ],
)
def test_it_takes_scikit_learns_steps(options):
    both = from_the_same_weights(max_iter=25, learning_rate_init=0.02, **options)
    if options.get("learning_rate") == "invscaling":  # theirs starts a warm fit at the full rate
        both[0].t_ = both[1].t_ = 0
    ours, theirs = (model.fit(X, Y) for model in both)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    assert_allclose(
        ours.loss_curve_[1:], theirs.loss_curve_[1:], rtol=0.03 if "alpha" in options else 1e-3
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


def test_lbfgs_reaches_scikit_learns_minimum():
    ours, theirs = (
        x.fit(X, Y) for x in from_the_same_weights(solver="lbfgs", alpha=3.0, max_iter=300)
    )
    assert_allclose(ours.loss_, theirs.loss_, rtol=1e-3)
    assert not hasattr(ours, "partial_fit")


def test_partial_fits_add_up_to_a_fit():
    whole, parts = network(max_iter=4).fit(X, Y), network()
    with pytest.raises(InputError, match="classes"):
        parts.partial_fit(X, Y)
    for _ in range(4):
        parts = copy.deepcopy(parts.partial_fit(X, Y, classes=[0, 1, 2]))
    assert_allclose(parts.loss_curve_, whole.loss_curve_, rtol=1e-5)
    assert parts.partial_fit(X[Y == 1], Y[Y == 1]).classes_.tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="classes"):
        parts.partial_fit(X, Y + 1)


def test_early_stopping_keeps_the_most_accurate_epoch():
    options = {"early_stopping": True, "n_iter_no_change": 3, "validation_fraction": 0.3}
    model = network(**options).fit(X, Y)
    assert model.n_iter_ == model.best_epoch_ + 4
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert_array_equal(
        model.coefs_[0], network(**options, max_iter=model.best_epoch_).fit(X, Y).coefs_[0]
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_the_weights_give_the_probabilities(classes):
    model = network(early_stopping="keep-best", input_scale=0.5, max_iter=5).fit(X, Y % classes)
    (first, last), (bias, last_bias) = model.coefs_, model.intercepts_
    n = np.tanh(X @ first + bias) @ last + last_bias
    wanted = special.expit(np.hstack([-n, n])) if classes == 2 else special.softmax(n, axis=1)
    assert model.ensemble_.calibration.temperature != 1
    assert_allclose(model.predict_proba(X), wanted, atol=1e-5)


@pytest.mark.parametrize("activation", ensemble.IN_NUMPY)
def test_a_few_rows_get_what_compiled_code_gives(activation):
    trained = network(max_iter=1).fit(X, Y).ensemble_._replace(activation=activation)
    assert_allclose(trained.scores(X), trained.scores(jax.device_put(X)), atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_sparse_rows_and_rows_that_do_not_fit_are_streamed_to_the_same_network(form, monkeypatch):
    whole = network(max_iter=3).fit(X, Y)
    monkeypatch.setattr(devices, "memory_budget", lambda: X.nbytes / 2)
    parts = feeding.Feed(form(X), Y, None, np.arange(160)[None], 40).parts(None)
    assert [part.x.nbytes for part in parts] == [X.nbytes / 2] * 2
    streamed = network(max_iter=3).fit(form(X), Y)
    assert_allclose(streamed.predict_proba(form(X)), whole.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "gelu", "identity"])
def test_few_rows_and_sparse_rows_are_scored_as_many_are(activation):
    model = network(max_iter=1, n_estimators=2, input_scale=0.5).fit(X, Y)
    ensemble = model.ensemble_._replace(activation=activation)
    wanted = ensemble.scores(jax.device_put(X))
    assert_allclose(ensemble.scores(X[:3]), wanted[:3], atol=1e-5)
    assert_allclose(ensemble.scores(sparse.csr_array(X)), wanted, atol=1e-5)


def test_a_new_size_or_pace_compiles_nothing(traces):
    network(max_iter=1).fit(X, Y)
    traces.clear()
    network(max_iter=2, alpha=0.1, learning_rate_init=0.2).fit(X[:71], Y[:71])
    assert not traces


def test_one_example_a_step_follows_its_schedule_in_the_tuned_code():
    def trained(alpha):  # any penalty at all needs the plain code
        options = {"solver": "sgd", "momentum": 0, "batch_size": 1, "schedule": "one-cycle"}
        return network(alpha=alpha, max_iter=2, **options).fit(X, Y).predict_proba(X)

    assert_allclose(trained(0), trained(1e-30), atol=1e-4)
