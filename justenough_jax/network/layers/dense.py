"""The lecture's layer, n = Wᵀa + b, and two ways to draw a network of them.

W[j, k] reaches the cost only through n[k], where it is multiplied by a[j]. So ∂W = a Sᵀ and ∂b = S.
The input a[j] feeds every n[k], so ∂a = W S. Each example is a row, which transposes each product.
"""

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
from justenough_jax.devices import as_real, matmul


class Layer(NamedTuple):
    """A dense layer, n = Wᵀa + b, which acts on the last axis. Its gradient is a `Layer` too."""

    weights: Float[Array, "fan_in fan_out"]
    bias: Float[Array, " fan_out"]

    def forward(self, a: Float[Array, "*batch fan_in"]) -> Float[Array, "*batch fan_out"]:
        n = matmul(self._rows(a), self.weights) + self.bias[None]
        return n.reshape(*a.shape[:-1], len(self.bias))

    def backward(
        self, a: Float[Array, "*batch fan_in"], s: Float[Array, "*batch fan_out"]
    ) -> tuple["Layer", Float[Array, "*batch fan_in"]]:
        s = s.reshape(-1, len(self.bias))
        gradient = Layer(matmul(self._rows(a).T, s), s.sum(axis=0))  # a Sᵀ and S
        return gradient, matmul(s, self.weights.T).reshape(a.shape)  # W S

    def _rows(self, a: Float[Array, "*batch fan_in"]) -> Float[Array, "rows fan_in"]:
        """The input as a matrix. Weights in bfloat16 ask for every product to be in that."""
        if a.shape[-1] != len(self.weights):
            raise InputError(
                f"A dense layer with {len(self.weights):,} inputs was given shape {a.shape}."
            )
        rows = as_real(a).reshape(-1, len(self.weights))
        return rows.astype(jnp.bfloat16) if self.weights.dtype == jnp.bfloat16 else rows


Params = tuple[Layer, ...]  # a network that is dense throughout


def init(key: PRNGKeyArray, sizes: Sequence[int], dtype: DTypeLike = float) -> Params:
    """Returns layers with weights uniform on ±√(6 / (in + out)), and zero biases.

    That range keeps signals about the same size from layer to layer (Glorot and Bengio, 2010).
    They are drawn from the `key`, in this `dtype`. `sizes` counts the units from input to output.
    """
    return _uniform(key, sizes, dtype, lambda fan_in, fan_out: math.sqrt(6 / (fan_in + fan_out)))


def lecture_init(key: PRNGKeyArray, sizes: Sequence[int], dtype: DTypeLike = float) -> Params:
    """Returns what `init` does for the `key`, `sizes` and `dtype`, but uniform on ±0.5 (Shaw)."""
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
