from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

from justenough_jax import InputError, network
from justenough_jax.network import attribution, per_example
from tests.network import stacks

RNG = np.random.default_rng(0)
DENSE = stacks.dense(RNG, 4, 6), stacks.dense(RNG, 6, 3)
PROBLEMS = {  # the parameters, and the shapes of x and t
    "dense": (DENSE, (5, 4), (5, 3)),
    "sequences": (DENSE, (5, 2, 4), (5, 2, 3)),
    "every kind": (stacks.every_kind(RNG), (5, 6, 6, 2), (5, 3)),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_norms_clipping_and_influence_equal_each_examples_autodiff(float64, monkeypatch, name):
    monkeypatch.setattr(per_example, "MOST_ENTRIES", 120)
    params, *shapes = PROBLEMS[name]
    x, t = (RNG.normal(size=shape) for shape in shapes)
    options = {"activation": "tanh", "cost": "squared"}

    @jax.jit
    def by_autodiff(params):
        each = jax.vmap(jax.grad(partial(network.loss, **options)), (None, 0, 0))
        gradients = each(params, x[:, None], t[:, None])
        rows = jax.vmap(lambda gradient: ravel_pytree(gradient)[0])(gradients)
        norms = jnp.linalg.norm(rows, axis=1)
        total, _ = optax.per_example_global_norm_clip(jax.tree.leaves(gradients), jnp.median(norms))
        margin = jax.grad(lambda p: jnp.vdot(network.logits(p, x[:1], activation="tanh"), t[0]))
        return norms, [leaf / 5 for leaf in total], -rows @ ravel_pytree(margin(params))[0]

    with jax.numpy_rank_promotion("allow"):
        norms, clipped, pushes = by_autodiff(params)
    assert_allclose(network.per_example_norms(params, x, t, **options), norms, rtol=1e-10)
    found = network.clipped_gradient(params, x, t, np.median(norms), **options)
    assert jax.tree.structure(found) == jax.tree.structure(params)
    stacks.assert_same_gradient(jax.tree.leaves(found), clipped)
    assert_allclose(attribution.influence(params, x[0], t[0], x, t, **options), pushes, rtol=1e-9)


def test_integrated_gradients_of_an_image_sum_to_the_change(float64):
    params, x, direction = (
        stacks.every_kind(RNG),
        RNG.normal(size=(6, 6, 2)),
        np.array([1.0, -1, 0]),
    )
    found = attribution.integrated_gradients(params, x, 0.9 * x, direction, "tanh")
    end, start = network.logits(params, np.stack([x, 0.9 * x]), activation="tanh") @ direction
    assert_allclose(found.sum(), end - start, rtol=1e-2)


@pytest.mark.parametrize(("x", "t"), [(1e25, 1.0), (0.0, 1e-25), (1e15, 1e15)])
def test_norms_neither_overflow_nor_vanish(x, t):
    params = (network.Layer(jnp.zeros((1, 1)), jnp.zeros(1)),)
    arguments = params, np.float32([[x]]), np.float32([[t]])
    norm = 2 * t * np.hypot(x, 1)
    assert_allclose(network.per_example_norms(*arguments, cost="squared"), norm, rtol=1e-6)
    clipped = ravel_pytree(network.clipped_gradient(*arguments, 1.0, cost="squared"))[0]
    assert_allclose(np.linalg.norm(np.float64(clipped)), min(norm, 1), rtol=1e-6)


def test_the_extreme_limits():
    x, t = RNG.normal(size=(2, 4)), np.float32([[0, 1, 0], [0, 0, 0]])  # the second has no gradient
    unclipped = network.clipped_gradient(DENSE, x, t, np.inf)
    stacks.assert_same_gradient(unclipped, network.backprop(DENSE, x, t), 1e-6)
    assert not ravel_pytree(network.clipped_gradient(DENSE, x, t, 0.0))[0].any()
    with pytest.raises(InputError, match="largest norm"):
        network.clipped_gradient(DENSE, x, t, -1.0)
