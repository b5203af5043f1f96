"""What is refused on the host gives NaN in a trace, and never a plausible number."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.experimental.sparse import BCOO
from scipy import sparse

from justenough_jax import InputError, anonymity, geometry, information, network, probability
from justenough_jax.geometry import neighbours
from justenough_jax.naive_bayes import bernoulli, categorical, gaussian, multinomial
from justenough_jax.network import training

KEY, X, Y = jax.random.key(0), np.float32([[0, 1], [2, 1], [1, 0]]), np.array([0, 1, 1])
PARAMS = (network.Layer(np.float32([[1, 2, 0], [0, 1, 3]]), np.zeros(3, np.float32)),)
BAD_LABELS = [0, 3, 1], [0, -1, 1]


def posterior(kind, x=X, labels=Y, weights=None, smoothing=1.0):
    seen = kind.statistics(x, labels, 2, *[3] * (kind is categorical), weights=weights)
    return kind.log_posterior(kind.fit(seen, smoothing), X[0])


CASES = {  # a function of one array, a good value, and some bad ones
    "a label": (lambda y: network.loss(PARAMS, X, network.one_hot(y, 3)), Y, *BAD_LABELS),
    "a label's gradient": (
        lambda y: network.backprop(PARAMS, X, network.one_hot(y, 3))[0].bias,
        Y,
        *BAD_LABELS,
    ),
    "a class number": (
        lambda y: information.label_cross_entropy(np.eye(3), y).sum(),
        Y,
        *BAD_LABELS,
    ),
    "a class number's loss": (lambda y: network.loss(PARAMS, X, y), Y, *BAD_LABELS),
    "a class number's gradient": (lambda y: network.backprop(PARAMS, X, y)[0].bias, Y, *BAD_LABELS),
    "accuracy": (lambda y: training.accuracy(PARAMS, X, y, "relu"), Y, *BAD_LABELS),
    "a vote": (lambda y: neighbours.vote(y, 3), Y, *BAD_LABELS),
    "label smoothing": (lambda share: network.one_hot(Y, 3, share), 0.1, 1.5),
    "dropout": (
        lambda rate: network.dropout_masks(KEY, network.init(KEY, (2, 3, 3)), X, rate)[0],
        0.1,
        -0.5,
        1.0,
    ),
    "a largest norm": (
        lambda most: network.clipped_gradient(PARAMS, X, np.eye(3), most),
        1.0,
        -1.0,
    ),
    "class numbers for XE": (
        lambda t: information.softmax_cross_entropy(np.eye(3), t),
        [0.2, 0.3, 0.5],
        Y,
    ),
    "class numbers for KL": (
        lambda t: information.kl_divergence(t, np.ones((3, 3)) / 3),
        [0.2, 0.3, 0.5],
        Y,
    ),
    "class numbers for S": (
        lambda t: network.COSTS["tse"].sensitivity(jnp.eye(3), t),
        [0.2, 0.3, 0.5],
        Y,
    ),
    "a prevalence": (lambda p: probability.diagnostic_test(p, 0.9, 0.1), 0.01, 1.2),
    "a coin's bias": (lambda p: probability.binomial(5, p, 3), 0.5, -0.1, np.nan),
    "ε": (lambda epsilon: geometry.shell_share(epsilon, 2), 0.1, -0.1),
    "ε, simulated": (lambda epsilon: geometry.simulate_shell_share(KEY, epsilon, 2, 9), 0.1, 1.5),
    "a point": (lambda x: neighbours.search(x, X[0], 1).distances, X, X * [[1], [1], [np.nan]]),
    "people": (lambda n: anonymity.loners_mean(n, 9), 5, 0),
    "buckets, for one person": (lambda d: anonymity.loner_probability(1, d), 5, 0.5),
    "buckets, for a group": (lambda d: anonymity.group_at_most(5, d, 2), 5, 0.5),
    "a word count": (lambda x: posterior(multinomial, x), X, X - 0.5),
    "a code": (lambda x: posterior(categorical, x), X, X + 1, X / 2),
    "a measurement": (lambda x: posterior(gaussian, x), X, X + np.float32([np.inf, 0])),
}
for kind in (bernoulli, categorical, gaussian, multinomial):
    for argument, values in {
        "labels": (Y, *BAD_LABELS, [5, 5, 5]),
        "weights": ([1, 2, 3], [1, -1, 3]),
        "smoothing": (0.5, -1e-3),
    }.items():
        CASES[f"{kind.__name__.split('.')[-1]} {argument}"] = (
            lambda value, kind=kind, argument=argument: posterior(kind, **{argument: value}),
            *values,
        )
CASES["soft labels"] = (lambda y: posterior(gaussian, labels=y), X / 2, X - 0.5)


@pytest.mark.parametrize("name", CASES)
def test_an_error_on_the_host_is_nan_in_a_trace(name):
    function, good, *bad = CASES[name]
    found = jax.jit(jax.vmap(function))(np.array([good, *bad]))
    for result in jax.tree.leaves(found):
        result = np.where(result, 1, np.nan) if result.dtype == bool else result  # it is `trusted`
        assert np.isfinite(result[0]).all()
        assert np.isnan(result[1:]).all()
    for value in bad:
        with pytest.raises(InputError):
            jax.eval_shape(lambda value=value: function(np.array(value)))


def test_one_bad_label_spoils_only_its_own_row():
    t = jax.jit(network.one_hot, static_argnums=1)(np.array([1, 3]), 3)
    np.testing.assert_array_equal(t, [[0, 1, 0], [np.nan] * 3])


def test_training_on_a_row_that_does_not_exist():
    recipe = training.Recipe(optax.sgd(0.1))
    state = training.start(KEY, PARAMS, recipe)
    state, cost = training.epoch(state, X, np.eye(3, dtype=np.float32), recipe, np.array([0, 3]))
    assert np.isnan(cost)
    assert np.isnan(state.params[0].weights).all()


@pytest.mark.parametrize("form", [BCOO.fromdense, sparse.csr_array])
@pytest.mark.parametrize(
    "function",
    [
        *(
            lambda x, kind=kind: posterior(kind, x)
            for kind in (bernoulli, categorical, gaussian, multinomial)
        ),
        lambda x: neighbours.search(x, X, 1),
        information.entropy,
    ],
)
def test_a_sparse_matrix_is_refused_at_once(form, function):
    with pytest.raises(InputError, match="dense"):
        function(form(X))
