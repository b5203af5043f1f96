"""Flattening: each example's entries in one row. They only move, so their gradients move back."""

import math
from typing import NamedTuple

from jaxtyping import Array, Float

from justenough_jax.devices import as_real
from justenough_jax.network.layers import Batch


class Flatten(NamedTuple):
    """Each example's entries in one row, which joins images or sequences to a dense layer."""

    def forward(self, a: Batch) -> Float[Array, "batch entries"]:
        return as_real(a).reshape(len(a), math.prod(a.shape[1:]))

    def backward(self, a: Batch, s: Float[Array, "batch entries"]) -> tuple["Flatten", Batch]:
        return self, s.reshape(a.shape)
