from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from justenough_jax import InputError, network
from justenough_jax.network import Convolution, Flatten, LayerNorm, MaxPool, Residual
from justenough_jax.network.tuned import strips
from tests.network import stacks
from tests.network.stacks import LOG_COSH, Gain, assert_same_gradient

RNG = np.random.default_rng(0)
IMAGES, ROWS = RNG.normal(size=(2, 9, 11, 2)), RNG.normal(size=(4, 3))
DENSE = stacks.dense(RNG, 3, 3)


def assert_is_the_function(layer, textbook, a):
    """Both of the layer's rules, against another's function and autodiff of that."""

    @jax.jit
    def both(layer, a):
        n, pull_back = jax.vjp(textbook, layer, a)
        s = jax.random.normal(jax.random.key(0), n.shape)
        return (layer.forward(a), layer.backward(a, s)), (n, pull_back(s))

    assert_same_gradient(*both(layer, a))


@pytest.mark.parametrize("longest_strip", [1, strips.LONGEST])
@pytest.mark.parametrize(
    ("size", "stride", "padding", "border"),
    [
        ((5, 5), (1, 1), 0, "VALID"),
        ((3, 4), (2, 1), "same", "SAME"),
        ((2, 3), (3, 2), (1, 2), [(1, 1), (2, 2)]),
        ((1, 11), (1, 1), "Valid", "VALID"),
    ],
)
def test_convolution_is_xlas(float64, monkeypatch, size, stride, padding, border, longest_strip):
    monkeypatch.setattr(strips, "LONGEST", longest_strip)

    def textbook(layer, a):
        axes = "NHWC", "HWIO", "NHWC"
        n = jax.lax.conv_general_dilated(a, layer.weights, stride, border, dimension_numbers=axes)
        return n + layer.bias[None, None, None]

    layer = stacks.convolution(RNG, size, 2, 3, stride=stride, padding=padding)
    assert_is_the_function(layer, textbook, IMAGES)


@pytest.mark.parametrize(("size", "stride"), [((2, 2), None), ((3, 2), (2, 1)), ((2, 2), (3, 4))])
def test_max_pooling_is_xlas(float64, size, stride):
    def textbook(_, a):
        window, steps = (1, *size, 1), (1, *(stride or size), 1)
        return jax.lax.reduce_window(a, -np.inf, jax.lax.max, window, steps, "VALID")

    assert_is_the_function(MaxPool(size, stride), textbook, IMAGES)


def test_entries_that_tie_share_the_slope():
    a = jnp.array([[7.0, 7], [7, -np.inf]]).reshape(1, 2, 2, 1)
    assert_allclose(MaxPool().backward(a, jnp.full((1, 1, 1, 1), 6.0))[1].ravel(), [2, 2, 2, 0])


@pytest.mark.parametrize("a", [ROWS, RNG.normal(size=(2, 5, 3))])
def test_the_other_layers_are_their_formulas(float64, a):
    def normalised(layer, a):
        return layer.gain * jax.nn.standardize(a, epsilon=1e-5) + layer.bias

    def residual(block, a):
        (w1, b1), (w2, b2) = block.layers
        return a + jnp.tanh(a @ w1 + b1) @ w2 + b2

    block = Residual((stacks.dense(RNG, 3, 5), stacks.dense(RNG, 5, 3)), "tanh")
    with jax.numpy_rank_promotion("allow"):
        assert_is_the_function(DENSE, lambda layer, a: a @ layer.weights + layer.bias, a)
        assert_is_the_function(Flatten(), lambda _, a: jax.vmap(jnp.ravel)(a), a)
        assert_is_the_function(stacks.normalisation(RNG, 3), normalised, a)
        assert_is_the_function(block, residual, a)


def test_normalisation_keeps_small_deviations_from_a_large_mean():
    a = np.float32([[1e7, 1e7 + 1, 1e7 + 3]])
    wanted = (np.array([0, 1, 3]) - 4 / 3) / np.sqrt(14 / 9 + 1e-5)
    assert_allclose(LayerNorm.init(3).forward(jnp.asarray(a))[0], wanted, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_stack_equals_autodiff(float64, seed):
    params, activation, x = stacks.random_stack(seed)
    t = np.random.default_rng(seed).dirichlet(np.ones(3), 3)
    options = {"activation": activation, "cost": [*network.COSTS, LOG_COSH][seed % 4]}

    @jax.jit
    def gradients(params, x):
        masks = network.dropout_masks(jax.random.key(seed), params, x, 0.1 * (seed % 2))
        more = {**options, "masks": masks, "row_weights": jnp.array([1.0, 0.5, 2])}
        return network.backprop(params, x, t, **more), jax.grad(network.loss)(params, x, t, **more)

    assert_same_gradient(*gradients(params, x))


def test_no_layer_calls_autodiff(monkeypatch):
    for name in ("grad", "value_and_grad", "vjp", "jvp", "linearize", "linear_transpose", "jacrev"):
        monkeypatch.delattr(jax, name)
    x, t = IMAGES[:, :6, :6], np.eye(3)[:2]
    model, _, tokens = stacks.random_language_model(0)
    problems = (stacks.every_kind(RNG), x, t), (model, tokens, tokens)
    found = jax.make_jaxpr(
        lambda: [network.clipped_gradient(*each, 1.0) for each in jax.tree.map(jnp.array, problems)]
    )()
    stacks_of_names = {str(step.source_info.name_stack) for step in _steps(found.jaxpr)}
    assert any("vmap" in names for names in stacks_of_names)
    assert not [names for names in stacks_of_names if "jvp" in names or "transpose" in names]


def _steps(jaxpr):
    for step in jaxpr.eqns:
        yield step
        for inner in jax.extend.core.jaxprs_in_params(step.params):
            yield from _steps(inner)


def test_custom_vjp_takes_any_layers_and_cost(float64):
    params, x, t = stacks.every_kind(RNG), IMAGES[:, :6, :6], ROWS[:2]
    ours, autodiff = (
        jax.jit(jax.grad(partial(loss, activation="tanh", cost=LOG_COSH), (0, 1)))(params, x, t)
        for loss in (network.custom_vjp.loss, network.loss)
    )
    assert_same_gradient(ours, autodiff)
    with pytest.raises(InputError, match="target_slope"):
        jax.grad(network.custom_vjp.loss, 2)((DENSE,), ROWS, ROWS, cost=LOG_COSH)


def test_a_users_layer_and_cost_see_a_batch_even_of_one_example(float64):
    params = [DENSE, Gain(ROWS[0]), DENSE]
    one, batch = (
        network.backprop(params, x, x, cost=LOG_COSH, activation="tanh")
        for x in (ROWS[1], ROWS[1:2])
    )
    assert type(one) is list
    assert_same_gradient(one, batch)


def test_a_users_cost_may_take_class_numbers(float64):
    sparse = network.Cost(
        jax.nn.softmax,
        lambda n, labels: -jax.nn.log_softmax(n)[jnp.arange(len(n)), labels],
        lambda n, labels: jax.nn.softmax(n) - jax.nn.one_hot(labels, 3),
    )
    labels = np.array([0, 2, 1, 1])
    wanted = network.backprop((DENSE,), ROWS, np.eye(3)[labels])
    assert_same_gradient(network.backprop((DENSE,), ROWS, labels, cost=sparse), wanted)
    assert_same_gradient(
        jax.grad(network.custom_vjp.loss)((DENSE,), ROWS, labels, cost=sparse), wanted
    )


def test_a_changed_derivative_is_never_stale():
    right = network.ACTIVATIONS["tanh"]
    doubled = right._replace(derivative=lambda n: 2 * right.derivative(n))
    first, second = (
        network.backprop((DENSE, DENSE), ROWS, ROWS, activation=each)[0].bias
        for each in (right, doubled)
    )
    assert_allclose(second, 2 * first, rtol=1e-6)
    for table in (network.ACTIVATIONS, network.COSTS):
        with pytest.raises(TypeError):
            table["mine"] = right


class Unsummed(Gain):
    def backward(self, a, s):
        return Gain(a * s), s


class GradientOnly(Gain):
    def backward(self, a, s):
        return Gain((a * s).sum(0))


class Pooled(Gain):
    def forward(self, a):
        return a.mean(axis=0)


FILTER = stacks.convolution(RNG, (3, 3), 2, 3)


@pytest.mark.parametrize(
    ("params", "x", "options", "message"),
    [
        ((Unsummed(ROWS[0]),), ROWS, {}, "Unsummed.backward must return a pair"),
        ((GradientOnly(ROWS[0]),), ROWS, {}, "GradientOnly.backward must return a pair"),
        ((Pooled(ROWS[0]),), ROWS, {}, "must keep the batch"),
        ((DENSE, tuple(DENSE)), ROWS, {}, "Layer 1, a tuple, needs the methods"),
        (DENSE, ROWS, {}, "tuple of one or more layers"),
        ((DENSE, DENSE), ROWS, {"activation": ("relu", "relu")}, "1, not 2"),
        ((DENSE, DENSE), ROWS, {"activation": jnp.tanh}, "of the type Activation"),
        ((stacks.dense(RNG, 3, 1),), ROWS, {"cost": "squared"}, "need targets of that shape"),
        ((DENSE,), ROWS, {"cost": LOG_COSH._replace(value=jnp.vdot)}, "a value for each example"),
        ((DENSE,), ROWS, {"row_weights": np.ones(3)}, "a weight for each of 4 rows"),
        ((Flatten(), DENSE), IMAGES, {}, r"3 inputs was given shape \(2, 198\)"),
        ((FILTER,), IMAGES[0], {}, "takes a batch of images"),
        ((FILTER,), IMAGES[:, :2], {}, "at least that large"),
        ((Convolution(FILTER.weights, FILTER.bias, 0),), IMAGES, {}, "stride"),
        ((Convolution(FILTER.weights, FILTER.bias, 1, "full"),), IMAGES, {}, "same, valid"),
        ((Residual((FILTER,)),), IMAGES, {}, "must keep its input's shape"),
        ((LayerNorm(ROWS[0, :1], ROWS[0, :1]),), ROWS, {}, "has 1 units"),
    ],
)
def test_a_slip_is_named(params, x, options, message):
    with pytest.raises(InputError, match=message):
        network.backprop(params, x, ROWS, **options)
