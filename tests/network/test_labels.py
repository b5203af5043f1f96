"""Class numbers serve wherever one-hot targets do, and `loss` is a fair oracle for both."""

from functools import partial

import chex
import jax
import numpy as np
import optax
import pytest

from justenough_jax import InputError, network
from justenough_jax._support import jaxprs
from justenough_jax.network import attribution, custom_vjp, training
from tests.network import stacks

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
PARAMS = stacks.dense(RNG, 4, 5), stacks.dense(RNG, 5, 3)
X, LABELS = RNG.normal(size=(3, 4)), np.array([0, 1, 0])  # which could pass for one target
ADAM, LECTURES = training.Recipe(optax.adam(0.1), 2), training.lecture_recipe(cost="xe")
FUNCTIONS = {
    "loss": network.loss,
    "backprop": network.backprop,
    "loss_and_gradient": network.loss_and_gradient,
    "sensitivities": network.sensitivities,
    "per_example_norms": network.per_example_norms,
    "clipped_gradient": partial(network.clipped_gradient, max_norm=0.5),
    "custom_vjp": jax.grad(custom_vjp.loss, (0, 1)),
    "influence": lambda params, x, t: attribution.influence(params, x[0], x[0, :3], x, t),
    "self_influence": attribution.self_influence,
    "train": lambda *problem: training.train(KEY, *problem, ADAM, 2),
    "the lecture's recipe": lambda *problem: training.train(KEY, *problem, LECTURES, 1),
    "epoch": lambda params, *data: training.epoch(training.start(KEY, params, ADAM), *data, ADAM)[
        1
    ],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_class_numbers_give_what_one_hot_targets_do(float64, name):
    function = partial(FUNCTIONS[name], PARAMS, X)
    wanted = function(network.one_hot(LABELS, 3))
    chex.assert_tree_all_finite(wanted)
    chex.assert_trees_all_close(function(LABELS), wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_class_number_out_of_range_is_an_error(name):
    with pytest.raises(InputError, match="from 0 to 2, not 3"):
        FUNCTIONS[name](PARAMS, X, np.array([0, 3, 1]))


@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
def test_a_single_example_a_batch_and_a_sequence(float64, batch):
    x, labels = RNG.normal(size=(*batch, 4)), RNG.integers(3, size=batch)
    wanted = jax.grad(network.loss)(PARAMS, x, labels)
    stacks.assert_same_gradient(network.backprop(PARAMS, x, labels), wanted)


@pytest.mark.parametrize(
    ("cost", "t"), [("tse", LABELS), ("squared", LABELS), ("xe", 1.0 * LABELS)]
)
def test_only_integers_under_xe_are_class_numbers(cost, t):
    with pytest.raises(InputError, match="Class numbers must be integers"):
        network.loss(PARAMS, X, t, cost=cost)


def custom_rules(function, *arguments):
    equations = jaxprs.walk(jax.make_jaxpr(function)(*arguments).jaxpr)
    return [x.primitive.name for x, _ in equations if x.primitive.name.startswith("custom")]


@pytest.mark.parametrize("cost", [*network.COSTS, "class numbers"])
@pytest.mark.parametrize("activation", network.ACTIVATIONS)
def test_the_loss_holds_no_custom_rule(activation, cost):
    cost, t = ("xe", LABELS) if cost == "class numbers" else (cost, np.eye(3))
    problem = stacks.every_kind(RNG), RNG.normal(size=(3, 6, 6, 2)), t
    assert custom_rules(partial(network.loss, activation=activation, cost=cost), *problem) == []


def test_that_a_custom_rule_would_be_seen():
    assert custom_rules(jax.jit(custom_vjp.loss), PARAMS, X, LABELS)
