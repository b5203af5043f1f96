"""Layers as a user would write them, and random networks of every kind of layer."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax import network
from justenough_jax.network import Convolution, Flatten, Layer, LayerNorm, MaxPool, Residual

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
