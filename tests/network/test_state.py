"""Frozen leaves, batch normalisation's statistics, and layers that mix the rows."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from justenough_jax import InputError, gradcheck, network
from justenough_jax.network import BatchNorm, ByAutodiff, Layer, Residual, attribution, training
from tests.network.stacks import assert_same_gradient

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(3, 2, (21, 4)).astype(np.float32)
LABELS = X[:, :3].argmax(axis=1)
FIRST, LAST = network.init(KEY, (4, 4, 3))
NORMALISED = FIRST, Residual((BatchNorm.init(4),)), LAST


class Partly(NamedTuple):
    """A whole frozen layer, a frozen order of whole numbers, and a gain that learns."""

    fixed: Layer
    order: jax.Array
    gain: jax.Array

    def forward(self, a):
        return self.fixed.forward(a)[:, self.order] * self.gain[None]

    def backward(self, a, s):
        gain = (self.fixed.forward(a)[:, self.order] * s).sum(axis=0)
        back = self.fixed.backward(a, (s * self.gain[None])[:, jnp.argsort(self.order)])[1]
        return Partly(None, None, gain), back


PARTLY = Partly(FIRST, jnp.array([2, 0, 3, 1]), jnp.ones(4))


@pytest.mark.parametrize(
    "optimiser",
    [
        optax.chain(optax.adamw(0.1, weight_decay=1), optax.add_noise(0.01, 0.5, KEY)),
        optax.contrib.schedule_free_adamw(0.1, weight_decay=1),
        optax.lbfgs(),
    ],
)
def test_no_optimiser_touches_a_frozen_leaf(optimiser):
    params = Residual((PARTLY,)), LAST
    (block, _), _ = training.train(KEY, params, X, LABELS, training.Recipe(optimiser, 7), 2)
    jax.tree.map(partial(assert_array_equal, strict=True), block.layers[0][:2], PARTLY[:2])
    assert (block.layers[0].gain != 1).all()


def test_a_frozen_leaf_has_a_zero_gradient_and_no_part_in_a_norm_or_a_check():
    params = PARTLY, LAST
    each = jax.vmap(network.backprop, (None, 0, 0))(params, X, LABELS)
    assert not any(leaf.any() for leaf in jax.tree.leaves(each[0][:2]))
    norms = network.per_example_norms(params, X, LABELS)
    assert_allclose(norms, jax.vmap(optax.tree.norm)(each), rtol=1e-5)
    assert not network.clipped_gradient(params, X, LABELS, 0.1)[0].fixed.weights.any()
    assert gradcheck.check_part(PARTLY, X).verdict == "pass"


@jax.jit
@jax.grad
def by_the_textbook(learned, x, labels):
    first, (gain, bias), last = learned
    a = jax.nn.relu(first.forward(x))
    a += gain[None] * jax.nn.standardize(a, 0, epsilon=1e-5, algorithm="stable") + bias[None]
    return optax.softmax_cross_entropy_with_integer_labels(
        last.forward(jax.nn.relu(a)), labels
    ).mean()


@pytest.fixture(scope="module")
def trained():
    recipe = training.Recipe(optax.sgd(0.1), 8, shuffle=False)
    return training.train(KEY, NORMALISED, X, LABELS, recipe, 1)[0]


def test_each_step_uses_its_own_rows_statistics_and_they_are_pooled(trained):
    learned, rows, weights = (FIRST, (np.ones(4), np.zeros(4)), LAST), [], []
    for step, own in enumerate(np.split(np.arange(21), [8, 16])):
        rows.extend(np.maximum(learned[0].forward(X[own]), 0))
        weights += [0.9**-step] * len(own)
        learned = optax.tree.add_scale(learned, -0.1, by_the_textbook(learned, X[own], LABELS[own]))
    (norm,) = trained[1].layers
    found = trained[0], (norm.gain, norm.bias), trained[2]
    jax.tree.map(partial(assert_allclose, atol=1e-5), found, learned)
    assert_allclose(norm.mean, np.average(rows, 0, weights), rtol=1e-5)
    assert_allclose(
        norm.variance, np.cov(rows, None, False, True, aweights=weights).diagonal(), 1e-4
    )


def test_a_trained_network_answers_each_row_alone_by_its_stored_statistics(trained):
    (norm,), spoiled = trained[1].layers, np.vstack([X[:1], np.full((2, 4), np.nan)])
    wanted = (X - np.array(norm.mean)) / np.sqrt(norm.variance + 1e-5) * np.array(norm.gain)
    assert_allclose(norm.forward(X), wanted + np.array(norm.bias), atol=1e-5)
    for rows in (X[:1], spoiled):
        assert_allclose(network.logits(trained, rows)[0], network.logits(trained, X)[0], atol=1e-5)


def test_a_trained_networks_examples_have_gradients_of_their_own(trained):
    each = jax.jit(jax.vmap(jax.grad(network.loss), (None, 0, 0)))(trained, X, LABELS)
    norms = network.per_example_norms(trained, X, LABELS)
    assert_allclose(norms, jax.vmap(optax.tree.norm)(each), rtol=1e-4)


def _running_total(_, a):
    return jnp.cumsum(a, axis=0)


@pytest.mark.parametrize("params", [NORMALISED, (FIRST, ByAutodiff(_running_total), LAST)])
def test_the_per_example_functions_refuse_a_layer_that_mixes_the_rows(params):
    for call in (
        lambda: network.per_example_norms(params, X, LABELS),
        lambda: network.clipped_gradient(params, X, LABELS, 1.0),
        lambda: attribution.influence(params, X[0], jnp.ones(3), X, LABELS),
        lambda: attribution.integrated_gradients(params, X[0], X[1], jnp.ones(3)),
    ):
        with pytest.raises(InputError, match=r"Layer 1, .* mixes the examples"):
            call()
    assert np.isnan(jax.jit(network.clipped_gradient)(params, X, LABELS, 1.0)[0].bias).any()


def test_any_function_is_a_layer_by_autodiff(float64):
    def looked_up(params, a):
        return jnp.sin(params["table"][params["order"][a]])

    layer = ByAutodiff(looked_up, {"table": np.float64(X), "order": np.arange(21)[::-1]})
    params = layer, optax.tree.cast(LAST, float)
    ours = network.backprop(params, LABELS[:, None], LABELS[:, None])
    wanted = jax.grad(network.loss, allow_int=True)(params, LABELS[:, None], LABELS[:, None])
    assert_same_gradient(ours[0].params["table"], wanted[0].params["table"])
    assert not ours[0].params["order"].any()
