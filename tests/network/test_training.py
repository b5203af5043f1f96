import runpy
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from justenough_jax import InputError, network
from justenough_jax.network import descent, training
from tests.network import stacks

KEY, SGD = jax.random.key(0), optax.sgd(0.1)
X = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
T = np.eye(2, dtype=np.float32)[(X[:, 0] > 0).astype(int)]


@pytest.fixture
def params():
    return network.init(KEY, (3, 4, 2))


@pytest.mark.parametrize("batch_size", [1, 4, 10, 64])
def test_an_epoch_is_the_plain_loop_with_its_short_last_batch(params, batch_size):
    optimiser = optax.adam(0.05)
    recipe = training.Recipe(optimiser, batch_size, "tanh", shuffle=False)
    state, mean_cost = training.epoch(training.start(KEY, params, recipe), X, T, recipe)

    autodiff = jax.jit(jax.value_and_grad(network.loss), static_argnames="activation")
    moments, total = optimiser.init(params), 0
    for first in range(0, 10, batch_size):
        x, t = X[first : first + batch_size], T[first : first + batch_size]
        value, gradient = autodiff(params, x, t, activation="tanh")
        updates, moments = optimiser.update(gradient, moments)
        params, total = optax.apply_updates(params, updates), total + value * len(x)
    chex.assert_tree_all_finite(params)
    chex.assert_trees_all_close(state.params, params, rtol=1e-4, atol=1e-6)
    assert_allclose(mean_cost, total / 10, rtol=1e-5)


def test_shuffled_batches_use_each_row_once():
    rows, weights = descent.batches(KEY, 10, training.Recipe(optax.sgd(1), batch_size=4))
    used = np.asarray(rows)[np.asarray(weights) == 1].tolist()
    assert sorted(used) == list(range(10)) != used


@pytest.mark.parametrize(
    ("activation", "cost", "sizes", "steps"),
    [
        ("gelu", "xe", (3, 5, 4, 2), 275),
        ("tanh", "tse", (3, 2), 37),
        ((stacks.SINE, "relu"), stacks.LOG_COSH, (3, 5, 4, 2), 37),
    ],
)
def test_the_tuned_single_steps_equal_the_plain_ones(float64, activation, cost, sizes, steps):
    params, options = network.init(KEY, sizes), (np.arange(steps) % 10, np.linspace(0, 2, 10))
    tuned = training.lecture_recipe(0.05, cost)._replace(activation=activation)
    both = [
        training.epoch(training.start(KEY, params, r), X, T, r, *options)
        for r in (tuned, tuned._replace(descent=descent.in_batches))
    ]
    chex.assert_tree_all_finite(both[0][0].params)
    chex.assert_trees_all_close(
        *((state.params, mean_cost) for state, mean_cost in both), rtol=1e-9
    )


def test_bfloat16_is_close_but_not_the_default(params):
    exact, rough = (
        training.train(KEY, params, X, T, training.Recipe(optax.sgd(0.1), bfloat16=x), 3)[0]
        for x in (False, True)
    )
    assert rough[0].weights.dtype == jnp.float32
    assert 0 < np.abs(rough[0].weights - exact[0].weights).max() < 1e-2


def test_the_lectures_recipe_is_its_update_rule(float64):
    params = network.lecture_init(KEY, (3, 4, 2))
    recipe = training.lecture_recipe()._replace(shuffle=False)
    trained, _ = training.train(KEY, params, X, T, recipe, epochs=1)

    w1, b1, w2, b2 = map(np.array, jax.tree.leaves(params))
    for x, t in zip(X, T, strict=True):
        a = 1 / (1 + np.exp(-(w1.T @ x + b1)))
        y = 1 / (1 + np.exp(-(w2.T @ a + b2)))
        s2 = -2 * y * (1 - y) * (t - y)
        s1 = a * (1 - a) * (w2 @ s2)
        w1, b1 = w1 - 0.3 * np.outer(x, s1), b1 - 0.3 * s1
        w2, b2 = w2 - 0.3 * np.outer(a, s2), b2 - 0.3 * s2
    for got, wanted in zip(jax.tree.leaves(trained), (w1, b1, w2, b2), strict=True):
        assert_allclose(got, wanted, rtol=1e-10)


@pytest.mark.parametrize(
    "optimiser",
    [
        optax.lbfgs(),
        optax.polyak_sgd(),
        optax.inject_hyperparams(optax.adamw)(optax.cosine_decay_schedule(0.1, 30)),
    ],
)
def test_any_optimiser_learns_and_a_second_epoch_does_not_trace(params, optimiser, traces):
    recipe = training.Recipe(optimiser, batch_size=10)
    with jax.numpy_rank_promotion("allow"):
        state, first = training.epoch(training.start(KEY, params, recipe), X, T, recipe)
        assert traces
        traces.clear()
        for _ in range(20):
            state, last = training.epoch(state, X, T, recipe)
    assert not traces
    assert float(last) < float(first) / 3


def test_networks_trained_at_once_equal_those_trained_alone(params):
    def trained(rate):
        return training.train(KEY, params, X, T, training.Recipe(optax.sgd(rate), 4), epochs=2)[1]

    assert_allclose(jax.vmap(trained)(jnp.array([0.01, 0.3]))[1], trained(0.3), rtol=1e-5)


def test_accuracy_needs_the_activation_and_one_label_for_each_row(params):
    (w1, b1), (w2, b2) = jax.tree.map(np.asarray, params)
    guesses = (1 / (1 + np.exp(-(X @ w1 + b1))) @ w2 + b2).argmax(axis=1)
    assert training.accuracy(
        params, X, np.r_[guesses[:7], 1 - guesses[7:]], "sigmoid"
    ) == pytest.approx(0.7)
    assert np.isnan(training.accuracy(params, X * np.nan, guesses, "sigmoid"))
    with pytest.raises(TypeError, match="activation"):
        training.accuracy(params, X, guesses)
    for labels in (guesses[:, None], guesses[:1], T):
        with pytest.raises(InputError, match="one label for each row"):
            training.accuracy(params, X, labels, "sigmoid")


def test_dropout_rates_and_seeds_at_once_equal_those_alone(params):
    def trained(key, rate):
        recipe = training.Recipe(SGD, 4, dropout=rate)
        return training.train(key, params, X, T, recipe, epochs=2)[1]

    keys = jax.random.split(KEY)
    together = jax.vmap(jax.vmap(trained, (None, 0)), (0, None))(keys, jnp.array([0, 0.5]))
    assert_allclose(together[1], [trained(keys[1], 0), trained(keys[1], (0.5,))], rtol=1e-5)
    assert len(np.unique(together[..., -1])) == 4
    with pytest.raises(InputError, match="below 1"):
        trained(KEY, 1.0)


def test_the_recipe_names_its_algorithm(params):
    def never(state, data, recipe):
        return state, jnp.float32(len(data.chosen))

    same, costs = training.train(KEY, params, X, T, training.Recipe(SGD, descent=never), 2)
    chex.assert_trees_all_equal((same, costs), (params, jnp.float32([10, 10])))


@pytest.mark.parametrize(
    "recipe", [training.lecture_recipe(0.03), training.Recipe(optax.adam(0.03), 5, bfloat16=True)]
)
def test_a_users_layer_and_activation_fit_a_real_valued_target(params, recipe):
    params = (
        params[0],
        stacks.Gain(jnp.ones(4)),
        network.Residual(network.init(KEY, (4, 4))),
        params[1],
    )
    recipe = recipe._replace(activation=(stacks.SINE, "identity", "tanh"), cost="squared")
    trained, costs = training.train(KEY, params, X, X[:, :2] * X[:, 2:], recipe, epochs=60)
    assert costs[-1] < costs[0] / 10
    assert np.abs(trained[1].gain - 1).max() > 0.01


def test_the_attention_example_is_right_and_learns():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "attention.py"))
    assert example["report"].verdict == "pass"
    assert example["accuracy"] > 0.99
