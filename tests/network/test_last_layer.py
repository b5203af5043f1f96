"""`linear_cross_entropy`, against autodiff of the loss with all its logits."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from justenough_jax import InputError, network
from justenough_jax.network.custom_vjp import linear_cross_entropy
from justenough_jax.network.tuned import last_layer

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("weighted", [(3, 7), (3,)])
def test_the_loss_and_every_gradient_in_uneven_chunks(float64, monkeypatch, weighted):
    monkeypatch.setattr(last_layer, "FEWEST_ROWS", 4)
    monkeypatch.setattr(last_layer, "LOGITS_AT_ONCE", 1)
    layer = network.Layer(RNG.normal(size=(5, 11)), RNG.normal(size=11))
    a, labels, weights = (
        RNG.normal(size=(3, 7, 5)),
        RNG.integers(11, size=(3, 7)),
        RNG.random(weighted),
    )

    def plain(layer, a, weights):
        n = a @ layer.weights + layer.bias[None, None]
        each = jnp.broadcast_to(weights.reshape(3, -1), labels.shape)
        return (
            each * optax.softmax_cross_entropy_with_integer_labels(n, labels)
        ).sum() / each.sum()

    def ours(layer, a, weights):
        return linear_cross_entropy(layer, a, labels, weights)

    found, wanted = (
        jax.jit(jax.value_and_grad(lambda *x, f=f: f(*x) ** 2, (0, 1, 2)))(layer, a, weights)
        for f in (ours, plain)
    )
    jax.tree.map(lambda x, y: assert_allclose(x, y, rtol=1e-10, atol=1e-14), found, wanted)


def test_a_confident_row_keeps_its_digits_and_a_masked_one_needs_no_label():
    layer, a = network.Layer(jnp.eye(2), jnp.zeros(2)), jnp.array([[20.0, 0], [1, 2]])
    loss, back = jax.value_and_grad(linear_cross_entropy, 1)(layer, a, [0, -100], [1, 0])
    assert_allclose([loss, *back.ravel()], np.exp(-20) * np.array([1, -1, 1, 0, 0]), rtol=1e-5)
    with pytest.raises(InputError, match="label"):
        linear_cross_entropy(layer, a, [0, -100])
    assert np.isnan(jax.jit(linear_cross_entropy)(layer, a, np.array([0, 2])))


def test_memory_does_not_grow_with_rows_times_classes():
    rows, units, classes = 8192, 32, 16384
    shapes = [
        jax.ShapeDtypeStruct(x, np.float32) for x in ((units, classes), (classes,), (rows, units))
    ]
    gradient = jax.jit(jax.grad(linear_cross_entropy, (0, 1)))
    lowered = gradient.lower(network.Layer(*shapes[:2]), shapes[2], np.zeros(rows, np.int32))
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 4 * rows * classes / 20
