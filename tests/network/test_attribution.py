import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy import ndimage

from justenough_jax import network
from justenough_jax.network import attribution, augment, training

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X, T, DIRECTION = RNG.normal(size=(6, 5)), np.eye(3)[[0, 1, 2, 0, 1, 2]], np.array([1.0, 0, -1])


@pytest.fixture
def params(float64):
    shapes = (5, 7), (7, 4), (4, 3)
    return tuple(
        network.Layer(jnp.asarray(RNG.normal(size=s)), jnp.asarray(RNG.normal(size=s[1])))
        for s in shapes
    )


def margin(params, x, activation):
    return network.logits(params, x[None], activation=activation)[0] @ DIRECTION


@pytest.mark.parametrize(("activation", "error"), [("tanh", 1e-6), ("relu", 1e-2)])
def test_shares_sum_to_the_margin(params, activation, error):
    here, there = (jax.jit(margin, static_argnums=2)(params, x, activation) for x in X[:2])
    shares = attribution.integrated_gradients(params, X[0], X[1], DIRECTION, activation)
    assert_allclose(shares.sum(), here - there, atol=error)
    last = attribution.weight_contributions(params, X[0], DIRECTION, activation)[-1]
    assert_allclose(last.weights.sum() + last.bias.sum(), here)


@pytest.mark.parametrize("cost", network.COSTS)
def test_influence_equals_dot_products_of_per_example_gradients(params, cost):
    @jax.jit
    def by_autodiff(params):
        one = jax.grad(
            lambda p, x, t: network.loss(p, x[None], t[None], activation="gelu", cost=cost)
        )
        each = jax.vmap(lambda x, t: ravel_pytree(one(params, x, t))[0])(X, T)
        return -each @ ravel_pytree(jax.grad(margin)(params, X[0], "gelu"))[0], (each**2).sum(
            axis=1
        )

    pushes, pulls = by_autodiff(params)
    assert_allclose(
        attribution.influence(params, X[0], DIRECTION, X, T, "gelu", cost), pushes, 1e-9
    )
    assert_allclose(attribution.self_influence(params, X, T, "gelu", cost), pulls, 1e-9)


def test_dropout_by_hand_equals_autodiff(params):
    options = {"masks": network.dropout_masks(KEY, params, X, 0.4), "activation": "tanh"}
    wanted = ravel_pytree(jax.grad(network.loss)(params, X, T, **options))[0]
    assert_allclose(ravel_pytree(network.backprop(params, X, T, **options))[0], wanted, 1e-10)
    assert network.loss(params, X, T, **options) != network.loss(params, X, T, activation="tanh")
    many = np.asarray(network.dropout_masks(KEY, params, np.tile(X, (800, 1)), 0.4)[0])
    assert abs(many.mean() - 1) < 4 * np.sqrt(0.4 / 0.6 / many.size)


def test_a_row_of_importance_two_counts_twice(params):
    recipe = training.Recipe(optax.sgd(1.0))
    start = training.start(KEY, params, recipe)
    twice, _ = training.epoch(start, X, T, recipe, rows=np.array([0, 0, 2]))
    weighted, _ = training.epoch(
        start, X, T, recipe, np.array([0, 1, 2]), np.array([2.0, 0, 1, 9, 9, 9])
    )
    assert_allclose(weighted.params[0].weights, twice.params[0].weights)


def test_images_are_sampled_as_scipy_does():
    images, (y, x) = RNG.random((2, 5, 7, 3), np.float32), RNG.uniform(-1, 7, (2, 2, 5, 7))
    wanted = ndimage.map_coordinates(images[1, ..., 2], [y[1], x[1]], order=1, mode="nearest")
    assert_allclose(jax.jit(augment.sample)(images, y, x)[1, ..., 2], wanted, atol=1e-5)


def test_each_image_is_distorted_a_little_and_in_its_own_way():
    ramps = np.tile(np.indices((28, 28), np.float32).transpose(1, 2, 0), (50, 1, 1, 1))
    moves = (jax.jit(augment.distort)(KEY, ramps) - ramps)[:, 6:-6, 6:-6]
    assert 0.5 < moves.std(axis=0).min() <= moves.std(axis=0).max() < 3
