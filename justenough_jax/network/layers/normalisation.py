"""Layer normalisation (Ba, Kiros and Hinton, 2016), over the last axis.

    z = (a − mean a) / r,   r = √(var a + ε),   n = gain z + bias

Each aⱼ moves z directly, through the mean, and through r. Those are the three terms of
∂zₖ/∂aⱼ = (δₖⱼ − 1/d − zₖ zⱼ / d) / r. With g = gain S, the gradient in z,

    ∂cost/∂a = (g − mean g − z mean(g z)) / r
"""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError

Units = Float[Array, "*batch units"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LayerNorm:
    """n = gain (a − mean a) / √(var a + ε) + bias, over the last axis (Ba and others, 2016)."""

    gain: Float[Array, " units"]
    bias: Float[Array, " units"]
    epsilon: float = field(default=1e-5, metadata={"static": True})

    @staticmethod
    def init(units: int, dtype: DTypeLike = float) -> "LayerNorm":
        """Gains of 1, and biases of 0."""
        units = checks.whole_number("A layer's size", units)
        return LayerNorm(jnp.ones(units, dtype), jnp.zeros(units, dtype))

    def forward(self, a: Units) -> Units:
        z, _ = self._standardised(a)
        n = jnp.broadcast_to(self.gain, z.shape) * z + jnp.broadcast_to(self.bias, z.shape)
        return n.astype(jnp.result_type(a, self.gain))

    def backward(self, a: Units, s: Units) -> tuple["LayerNorm", Units]:
        z, r = self._standardised(a)
        g, rows = jnp.broadcast_to(self.gain, s.shape) * s, tuple(range(s.ndim - 1))
        gradient = replace(self, gain=(z * s).sum(axis=rows), bias=s.sum(axis=rows))
        back = (g - _mean(g) - z * _mean(g * z)) / r
        return jax.tree.map(lambda x: x.astype(jnp.result_type(a, s, self.gain)), (gradient, back))

    def _standardised(self, a: Units) -> tuple[Units, Float[Array, "*batch 1"]]:
        if a.shape[-1:] != self.gain.shape:
            raise InputError(f"This LayerNorm has {len(self.gain)} units, but was given {a.shape}.")
        a = a.astype(jnp.promote_types(a.dtype, jnp.float32))  # in float16, 256² overflows
        offsets = a - a[..., :1]  # exact, where a mean far from 0 would round the deviations away
        deviations = offsets - _mean(offsets)
        r = jnp.sqrt(_mean(deviations**2) + self.epsilon)
        return deviations / r, r


def _mean(a: Units) -> Float[Array, "*batch 1"]:
    return a.mean(axis=-1, keepdims=True)
