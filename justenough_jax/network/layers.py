"""The network's parameters, and two ways to draw them."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError


class Layer(NamedTuple):
    """n = Wᵀa + b. A gradient has the same form as the parameters."""

    weights: Float[Array, "fan_in fan_out"]
    bias: Float[Array, " fan_out"]


Params = tuple[Layer, ...]


def init(key: PRNGKeyArray, sizes: Sequence[int], dtype: DTypeLike = float) -> Params:
    """Weights uniform on ±√(6 / (in + out)), and zero biases.

    That range keeps signals about the same size from layer to layer (Glorot and Bengio, 2010).
    `sizes` counts the units from input to output. The default dtype is JAX's default float.
    """
    return _uniform(key, sizes, dtype, lambda fan_in, fan_out: math.sqrt(6 / (fan_in + fan_out)))


def lecture_init(key: PRNGKeyArray, sizes: Sequence[int], dtype: DTypeLike = float) -> Params:
    """Weights uniform on ±0.5, whatever the layer's size, and zero biases."""
    return _uniform(key, sizes, dtype, lambda fan_in, fan_out: 0.5)


def _uniform(
    key: PRNGKeyArray, sizes: Sequence[int], dtype: DTypeLike, reach: Callable[[int, int], float]
) -> Params:
    if len(sizes) < 2:
        raise InputError("A network needs at least two sizes: its inputs and its outputs.")
    shapes = list(pairwise(checks.whole_number("A layer's size", size) for size in sizes))
    # Drawn in float32 whatever the dtype, so that one key gives one network in every precision.
    return tuple(
        Layer(
            reach(*shape) * jax.random.uniform(key, shape, jnp.float32, -1, 1).astype(dtype),
            jnp.zeros(shape[1], dtype),
        )
        for key, shape in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    )
