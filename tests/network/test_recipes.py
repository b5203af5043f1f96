"""Optimisers, batches and precisions that need care, each against a plain loop or float64."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from optax import contrib

from justenough_jax import InputError, information, network
from justenough_jax.network import training

KEY = jax.random.key(1)
X = np.random.default_rng(0).normal(size=(21, 3)).astype(np.float32)
T = np.eye(3, dtype=np.float32)[X.argmax(axis=1)]
PARAMS = network.init(KEY, (3, 3, 3))
SGD, UPHILL = optax.sgd(0.5), optax.chain(contrib.normalize(), optax.sgd(0.1))


def assert_same(found, wanted):
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=2e-6), found, wanted)


def moved(params, gradient, rate):
    return jax.tree.map(lambda p, g: p - rate * g, params, gradient)


@pytest.mark.parametrize(("is_opaque", "steps"), [(True, 1), (False, 3)])
def test_sam_steps_by_the_gradient_that_lies_uphill(is_opaque, steps):
    gradient = jax.grad(lambda params: network.loss(params, X, T))
    here = gradient(PARAMS)
    wanted = moved(PARAMS, gradient(moved(PARAMS, here, -0.1 / optax.tree.norm(here))), 0.5)
    sam = optax.chain(optax.identity(), contrib.sam(SGD, UPHILL, opaque_mode=is_opaque))
    assert_same(training.train(KEY, PARAMS, X, T, training.Recipe(sam, 21), steps)[0], wanted)


def test_a_schedule_free_optimiser_gives_its_average():
    recipe = training.Recipe(contrib.schedule_free_sgd(0.5), 7)
    state, _ = training.epoch(training.start(KEY, PARAMS, recipe), X, T, recipe)
    wanted = contrib.schedule_free_eval_params(state.optimiser_state, state.params)
    assert_same(training.train(KEY, PARAMS, X, T, recipe, 1)[0], wanted)


def test_sophia_learns_and_lists_serve_as_tuples():
    recipe = training.Recipe(contrib.sophia(0.02), 21, activation=["tanh"], dropout=[0.0])
    costs = training.train(KEY, PARAMS, X, T, recipe, 9)[1]
    assert costs[-1] < costs[0]


@pytest.mark.parametrize(
    ("optimiser", "reason"),
    [
        (contrib.differentially_private_aggregate(1, 0, KEY), "each example's own gradient"),
        (optax.lookahead(SGD, 2, 0.5), "twice over"),
    ],
)
def test_an_optimiser_that_cannot_be_served_is_refused(optimiser, reason):
    with pytest.raises(InputError, match=reason):
        training.train(KEY, PARAMS, X, T, training.Recipe(optax.chain(optimiser, SGD)), 1)


class Reversed(NamedTuple):
    """Each row gets another's values."""

    def forward(self, a):
        return a[::-1]

    def backward(self, a, s):
        return self, s[::-1]


def test_padding_never_reaches_a_layer_that_may_mix_the_rows():
    wanted = params = PARAMS[0], network.Residual((Reversed(),)), PARAMS[1]
    for rows in (slice(16), slice(16, None)):
        wanted = moved(wanted, jax.grad(network.loss)(wanted, X[rows], T[rows]), 0.5)
    recipe = training.Recipe(SGD, 16, shuffle=False)
    assert_same(training.train(KEY, params, X, T, recipe, 1)[0], wanted)


def test_an_importance_for_each_position_scales_its_cost():
    x, t, factors = X.reshape(7, 3, 3), T.reshape(7, 3, 3), np.abs(X[:7])
    recipe = training.Recipe(optax.sgd(0), 4)
    state = training.start(KEY, PARAMS, recipe)
    each = information.softmax_cross_entropy(network.logits(PARAMS, x), t)
    found = training.epoch(state, x, t, recipe, importance=factors)[1]
    assert_allclose(found, (factors * each).mean(), rtol=1e-6)
    with pytest.raises(InputError, match="each of 7 rows"):
        training.epoch(state, x, t, recipe, importance=factors[:6])


def test_one_softmax_output_is_refused():
    with pytest.raises(InputError, match="one output"):
        network.backprop(network.init(KEY, (3, 1)), X, T[:, :1])


def test_under_jit_a_certain_target_is_shared_and_class_numbers_are_refused():
    compiled, n = jax.jit(information.softmax_cross_entropy), X[:3]
    assert_allclose(compiled(n, T[0]), compiled(n, T[:1]))
    assert np.isnan(compiled(n, np.float32([2, 0, 1]))).all()
    with pytest.raises(InputError, match="class numbers"):
        compiled(n, np.array([0, 0, 1]))


def test_pooling_passes_a_nan_both_ways():
    a = np.ones((64, 16, 16, 8), np.float32)
    a[3, 5, 2, 1] = np.nan
    n = jax.jit(network.MaxPool().forward)(a)
    assert np.argwhere(np.isnan(n)).tolist() == [[3, 2, 1, 1]]
    assert np.isnan(jax.jit(network.MaxPool().backward)(a, n)[1][3, 5, 2, 1])


def test_half_precision_keeps_three_digits_of_layer_norm_and_of_clipping():
    x, t = np.float16(np.tile(300 * X, (40, 1))), np.float16(np.tile(50 * T, (40, 1)))
    params = optax.tree.cast((PARAMS[0], network.LayerNorm.init(3), PARAMS[1]), jnp.float16)

    def results(params, x, t):
        clipped = network.clipped_gradient(params, x, t, 0.01, cost="squared")
        return network.logits(params, x), clipped[2].weights, params[1].backward(x, t)[1]

    wanted = results(*optax.tree.cast((params, x, t), jnp.float32))
    for found, right in zip(results(params, x, t), wanted, strict=True):
        assert found.dtype == jnp.float16
        assert_allclose(found, right, atol=5e-3 * np.abs(right).max())
