"""Layers as a user would write them, and random networks of every kind of layer."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax import network
from justenough_jax.network import (
    BatchNorm,
    Convolution,
    Flatten,
    Layer,
    LayerNorm,
    MaxPool,
    Residual,
    state,
)

SINE = network.Activation(jnp.sin, jnp.cos)
LOG_COSH = network.Cost(
    lambda n: n,
    lambda n, t: jnp.log(jnp.cosh(n - t)).sum(axis=1),
    lambda n, t: jnp.tanh(n - t),
)


class Gain(NamedTuple):
    gain: jax.Array

    def forward(self, a):
        return a * self.gain[None]

    def backward(self, a, s):
        return Gain((a * s).sum(0)), s * self.gain[None]


def dense(rng, fan_in, fan_out):
    return Layer(rng.normal(0, fan_in**-0.5, (fan_in, fan_out)), rng.normal(0, 0.3, fan_out))


def convolution(rng, size, channels, filters, **options):
    weights, bias = dense(rng, size[0] * size[1] * channels, filters)
    return Convolution(weights.reshape(*size, channels, filters), bias, **options)


def normalisation(rng, units):
    return LayerNorm(rng.uniform(0.5, 2, units), rng.normal(size=units))


def jittered(rng, layer):
    """With no bias of 0 and no gain of 1, behind which a slip could hide."""
    fixed = state.frozen([layer], np.zeros((2, 1, 4))) if isinstance(layer, BatchNorm) else None
    moved = jax.tree.map(lambda x: np.asarray(x, float) + rng.normal(0, 0.2, x.shape), layer)
    return jax.tree.map(np.where, fixed[0], layer, moved) if fixed else moved


def sequence_layers(rng):
    """One of each kind, for sequences of up to 6 vectors of 4 units."""
    key = jax.random.key(0)
    layers = (
        network.Positions.init(key, 6, 4),
        network.Attention.init(key, 4, 2),
        network.Attention.init(key, 4, 1, causal=False),
        network.GRU.init(key, 4, 4),
        BatchNorm.init(4),
        LayerNorm.init(4),
    )
    return [jittered(rng, layer) for layer in layers]


def random_language_model(seed):
    """Parameters, their activation, and a batch of tokens. There are 7 kinds of them."""
    rng = np.random.default_rng(seed)
    first, second, third, *rest = (sequence_layers(rng)[i] for i in rng.permutation(6))
    blocks = Residual((first, Residual((second, dense(rng, 4, 4)), "tanh")), "gelu"), third
    layers = network.Embedding(rng.normal(size=(7, 4))), *blocks, *rest, dense(rng, 4, 7)
    return layers, "gelu", rng.integers(7, size=(3, 5))


def every_kind(rng):
    """For images of 6 × 6 × 2, and three classes."""
    block = Residual((dense(rng, 4, 5), Gain(rng.normal(size=5)), dense(rng, 5, 4)), ("gelu", SINE))
    return (
        convolution(rng, (3, 3), 2, 3),
        normalisation(rng, 3),
        MaxPool(),
        Flatten(),
        dense(rng, 12, 4),
        block,
        Gain(rng.normal(size=4)),
        dense(rng, 4, 3),
    )


def random_stack(seed):
    """Parameters, their activations, and a batch of inputs."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3, *rng.integers(7, 12, 2), rng.integers(1, 4)))
    layers, shape = [], x.shape

    def pair(high):
        return tuple(int(rng.integers(1, min(high, side) + 1)) for side in shape[1:3])

    def on_images(c):
        padding = ["same", 0, 1, (2, 0)][rng.integers(4)]
        same = convolution(rng, pair(3), c, c, padding="same")
        return [
            convolution(rng, pair(5), c, int(rng.integers(3, 6)), stride=pair(2), padding=padding),
            MaxPool(pair(3), [None, pair(2)][rng.integers(2)]),
            Residual((same, Residual((same,))), "tanh"),
            dense(rng, c, 4),
        ]

    def on_rows(d):
        block = Residual((normalisation(rng, d), dense(rng, d, 5), dense(rng, 5, d)), SINE)
        return [dense(rng, d, 6), normalisation(rng, d), Gain(rng.normal(size=d)), block]

    def add(layer):
        layers.append(layer)
        return jax.eval_shape(layer.forward, jax.ShapeDtypeStruct(shape, float)).shape

    for _ in range(3):
        shape = add(on_images(shape[-1])[rng.integers(4)])
    shape = add(Flatten())
    shape = add(dense(rng, shape[-1], 5))
    for _ in range(2):
        shape = add(on_rows(shape[-1])[rng.integers(4)])
    add(dense(rng, shape[-1], 3))
    choices = [*network.ACTIVATIONS, SINE]
    return tuple(layers), tuple(choices[rng.integers(6)] for _ in layers[1:]), x


def assert_same_gradient(got, wanted, tolerance=1e-10):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert np.linalg.norm(np.asarray(a) - b) < tolerance * np.linalg.norm(b)
