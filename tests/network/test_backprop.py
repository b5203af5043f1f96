import math
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from experiments import update_order
from justenough_jax import InputError, information, network
from tests.network.stacks import assert_same_gradient

EXACT = {
    "sigmoid": lambda n: 1 / (1 + mpmath.exp(-n)),
    "tanh": mpmath.tanh,
    "relu": lambda n: max(n, 0),
    "gelu": lambda n: n * mpmath.ncdf(n),
    "identity": lambda n: n,
}


def problem(sizes, rows=7, seed=0):
    """Random biases and soft targets, so that no term of the gradient is zero by accident."""
    rng = np.random.default_rng(seed)
    params = tuple(
        network.Layer(jnp.asarray(rng.normal(size=(m, n))), jnp.asarray(rng.normal(size=n)))
        for m, n in pairwise(sizes)
    )
    return params, rng.normal(size=(rows, sizes[0])), rng.dirichlet(np.ones(sizes[-1]), rows)


@pytest.mark.parametrize("cost", network.COSTS)
@pytest.mark.parametrize("activation", network.ACTIVATIONS)
def test_backprop_equals_autodiff(float64, activation, cost):
    options = {"activation": activation, "cost": cost}
    ours, autodiff = (
        partial(network.backprop, **options),
        jax.grad(partial(network.loss, **options)),
    )
    problems = [problem(sizes) for sizes in ((5, 3), (5, 6, 4, 6, 5, 3))]
    for both in jax.jit(lambda each: [(ours(*args), autodiff(*args)) for args in each])(problems):
        assert_same_gradient(*both)


def test_weighted_rows_and_targets_that_do_not_sum_to_one(float64):
    params, x, t = problem((5, 6, 3))
    options = {"row_weights": jnp.arange(7.0)}
    wanted = jax.jit(jax.grad(network.loss))(params, x, 3 * t, **options)
    assert_same_gradient(jax.jit(network.backprop)(params, x, 3 * t, **options), wanted)


@pytest.mark.parametrize("cost", network.COSTS)
def test_the_loss_is_the_textbook_one(float64, cost):
    params, x, t = problem((5, 6, 3))
    (w1, b1), (w2, b2) = jax.tree.map(np.asarray, params)
    n = np.tanh(x @ w1 + b1) @ w2 + b2
    softmax = np.exp(n) / np.exp(n).sum(1, keepdims=True)
    y = {"xe": softmax, "tse": 1 / (1 + np.exp(-n)), "squared": n}[cost]
    each = -(t * np.log(y)).sum(1) if cost == "xe" else ((t - y) ** 2).sum(1)
    assert_allclose(network.forward(params, x, activation="tanh", cost=cost), y, rtol=1e-12)
    assert_allclose(network.loss(params, x, t, activation="tanh", cost=cost), each.mean(), 1e-12)


def test_sensitivities_are_each_examples_bias_gradients(float64):
    params, x, t = problem((5, 6, 4, 3))
    one = jax.grad(lambda p, x, t: network.loss(p, x[None], t[None]))
    each = jax.jit(jax.vmap(one, (None, 0, 0)))(params, x, t)
    assert_same_gradient(network.sensitivities(params, x, t), tuple(g.bias for g in each))


@pytest.mark.parametrize("name", network.ACTIVATIONS)
def test_activations_and_derivatives_in_the_tails(name):
    points = [-30, -10, -3, -1, -1e-6, 1e-6, 0.5, 1, 3, 10, 18, 30]
    function, derivative = network.ACTIVATIONS[name]
    with mpmath.workdps(80):
        values = [float(EXACT[name](mpmath.mpf(n))) for n in points]
        slopes = [float(mpmath.diff(EXACT[name], n)) for n in points]
    n, close = jnp.array(points), {"rtol": 2e-5, "atol": 1e-37}
    assert_allclose(jax.jit(function)(n), values, **close)
    assert_allclose(jax.jit(derivative)(n), slopes, **close)
    assert_allclose(jax.jit(jax.vmap(jax.grad(function)))(n), slopes, **close)


@pytest.mark.parametrize(
    ("name", "n", "slope"),
    [
        ("sigmoid", 18, 1.5229979e-8),
        ("tanh", 10, 8.2446145e-9),
        ("relu", 0, 0),
        ("sigmoid", 0, 0.25),
    ],
)
def test_known_slopes(name, n, slope):
    function, derivative = network.ACTIVATIONS[name]
    assert_allclose([derivative(jnp.float32(n)), jax.grad(function)(float(n))], slope, rtol=1e-6)


@pytest.mark.parametrize(
    ("cost", "n", "t", "s"),
    [
        ("xe", [20, 0], [1, 0], [-2.06115e-9, 2.06115e-9]),
        ("xe", [1, 2, -math.inf], [0, 1, 0], [0.268941, -0.268941, 0]),
        ("tse", [18], [1], [-2 * 1.5229979e-8**2]),
    ],
)
def test_the_output_sensitivity_does_not_cancel(cost, n, t, s):
    assert_allclose(network.COSTS[cost].sensitivity(jnp.float32(n), jnp.float32(t)), s, rtol=1e-5)


def test_the_hand_derived_path_needs_no_autodiff():
    @jax.custom_jvp
    def opaque(n):
        return jnp.sin(n)

    @opaque.defjvp
    def refuse(primals, tangents):
        raise RuntimeError("autodiff was used")

    params, x, t = problem((5, 6, 3))
    sine = network.Activation(opaque, jnp.cos)
    assert np.isfinite(network.backprop(params, x, t, activation=sine)[0].weights).all()
    with pytest.raises(RuntimeError, match="autodiff was used"):
        jax.grad(network.loss)(params, x, t, activation=sine)


def test_the_printed_order_is_the_gradient_only_at_rate_zero(float64):
    params, x, _ = problem((5, 6, 4, 10), rows=1)
    right = network.backprop(params, x, network.one_hot([3], 10), activation="sigmoid")
    assert_same_gradient(update_order.direction(params, x[0], np.array(3), 0.0), right)
    wrong = update_order.direction(params, x[0], np.array(3), 0.3)
    assert_same_gradient(wrong[-1], right[-1])
    assert not np.allclose(wrong[0].weights, right[0].weights, rtol=1e-2)


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_a_label_out_of_range_is_an_error(label):
    with pytest.raises(InputError, match=r"[Ll]abel"):
        network.one_hot([0, label], classes=3)


def test_smoothed_targets_are_distributions():
    t = network.one_hot([1], classes=4, smoothing=0.2)
    assert_allclose(t, [[0.05, 0.85, 0.05, 0.05]], rtol=1e-6)
    assert information.entropy(t) > 0


def test_an_unknown_option_lists_the_known_ones():
    with pytest.raises(InputError, match="sigmoid, tanh, relu, gelu"):
        network.loss(*problem((5, 3)), activation="swish")


def test_the_lectures_network():
    params = network.lecture_init(jax.random.key(0), (784, 500, 200, 10))
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == 494_710
    assert 0.499 < np.abs(params[0].weights).max() <= 0.5
    assert not np.any(params[0].bias)


@pytest.mark.parametrize("cost", network.COSTS)
def test_a_single_example_is_a_valid_input(float64, cost):
    params, x, t = problem((5, 6, 3), rows=3)

    def each(function, *rows):
        return jax.jit(jax.vmap(partial(function, params, cost=cost)))(*rows)

    wanted = each(
        jax.grad(lambda p, x, t, cost: network.loss(p, x[None], t[None], cost=cost)), x, t
    )
    assert_same_gradient(each(network.backprop, x, t), wanted)
    assert_same_gradient(each(jax.grad(network.custom_vjp.loss), x, t), wanted)
    assert_same_gradient(each(network.sensitivities, x, t), tuple(g.bias for g in wanted))
    assert_allclose(each(network.forward, x), network.forward(params, x, cost=cost))
    assert_allclose(each(network.loss, x, t).mean(), network.loss(params, x, t, cost=cost))
