"""Normalisation: of each row over its units, or of each unit over the batch. The rule is the same.

    z = (a − mean a) / r,   r = √(var a + ε),   n = gain z + bias

Each of the d entries aⱼ moves z directly, through the mean, and through r. Those are the three
terms of ∂zₖ/∂aⱼ = (δₖⱼ − 1/d − zₖ zⱼ / d) / r. With g = gain S, the gradient in z,

    ∂cost/∂a = (g − mean g − z mean(g z)) / r

Where the mean and variance are stored ones, only the first term is left.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError

Units = Float[Array, "*batch units"]
Axes = tuple[int, ...]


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
        return _scaled(self, z).astype(jnp.result_type(a, self.gain))

    def backward(self, a: Units, s: Units) -> tuple["LayerNorm", Units]:
        z, r = self._standardised(a)
        gradient, g = _scaled_backward(self, z, s)
        back = (g - _through_statistics(g, z, (-1,))) / r
        return _rounded((gradient, back), a, s, self.gain)

    def _standardised(self, a: Units) -> tuple[Units, Array]:
        deviations = _deviations(_widened(self, a), (-1,))
        r = jnp.sqrt(_mean(deviations**2, (-1,)) + self.epsilon)
        return deviations / r, r


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BatchNorm:
    """The same over every axis but the last (Ioffe and Szegedy, 2015), with statistics kept.

    A step of training uses the batch's own. Anything else uses the `mean` and `variance` of the
    rows `seen` in training, if there are any. At each step, `momentum` of those rows are forgotten.
    """

    gain: Float[Array, " units"]
    bias: Float[Array, " units"]
    mean: Float[Array, " units"]
    variance: Float[Array, " units"]
    seen: Float[Array, ""]
    momentum: float = field(default=0.1, metadata={"static": True})
    epsilon: float = field(default=1e-5, metadata={"static": True})

    @staticmethod
    def init(units: int, dtype: DTypeLike = float, momentum: float = 0.1) -> "BatchNorm":
        """Gains of 1 and biases of 0. It has seen no rows."""
        checks.within("The momentum", momentum, 0, 1)
        new = LayerNorm.init(units, dtype)
        wide = jnp.promote_types(new.gain.dtype, jnp.float32)
        statistics = new.bias.astype(wide), new.gain.astype(wide), jnp.zeros((), wide)
        return BatchNorm(new.gain, new.bias, *statistics, momentum)

    def forward(self, a: Units) -> Units:
        z, _ = self._standardised(a)
        return _scaled(self, z).astype(jnp.result_type(a, self.gain))

    def backward(self, a: Units, s: Units) -> tuple["BatchNorm", Units]:
        z, r = self._standardised(a)
        gradient, g = _scaled_backward(self, z, s)
        back = (g - jnp.where(self.seen > 0, 0, _through_statistics(g, z, _rows(a)))) / r
        gradient = replace(gradient, mean=None, variance=None, seen=None)
        return _rounded((gradient, back), a, s, self.gain)

    def in_training(self) -> "BatchNorm":
        """The layer that a step differentiates: one that uses the batch's statistics."""
        return replace(self, seen=jnp.zeros_like(self.seen))

    def updated(self, a: Units) -> "BatchNorm":
        """With this batch pooled with the rows seen, by the law of total variance."""
        rows = _widened(self, a).reshape(-1, len(self.gain)).astype(self.mean.dtype)
        seen = (1 - self.momentum) * self.seen + len(a)
        share, gap = len(a) / seen, rows.mean(axis=0) - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * rows.var(axis=0)
        return replace(self, mean=self.mean + share * gap, variance=variance, seen=seen)

    def _standardised(self, a: Units) -> tuple[Units, Array]:
        a, stored = _widened(self, a), jax.lax.stop_gradient((self.mean, self.variance))
        mean, variance = (jnp.expand_dims(each, _rows(a)) for each in stored)
        own = _deviations(a, _rows(a))
        r = jnp.sqrt(jnp.where(self.seen > 0, variance, _mean(own**2, _rows(a))) + self.epsilon)
        return jnp.where(self.seen > 0, a - mean, own) / r, r


def _through_statistics(g: Units, z: Units, axes: Axes) -> Units:
    return _mean(g, axes) + z * _mean(g * z, axes)


def _scaled(layer: Any, z: Units) -> Units:
    return jnp.broadcast_to(layer.gain, z.shape) * z + jnp.broadcast_to(layer.bias, z.shape)


def _scaled_backward(layer: Any, z: Units, s: Units) -> tuple[Any, Units]:
    gradient = replace(layer, gain=(z * s).sum(axis=_rows(s)), bias=s.sum(axis=_rows(s)))
    return gradient, jnp.broadcast_to(layer.gain, s.shape) * s


def _deviations(a: Units, axes: Axes) -> Units:
    """a − mean a. Taking one entry off first is exact, where a mean far from 0 would be rounded."""
    first = a[..., :1] if axes == (-1,) else a[(slice(1),) * len(axes)]
    return (a - first) - _mean(a - first, axes)


def _widened(layer: Any, a: Units) -> Units:
    """In float16, 256² overflows."""
    if a.shape[-1:] != layer.gain.shape:
        name = type(layer).__name__
        raise InputError(f"This {name} has {len(layer.gain)} units, but was given {a.shape}.")
    return a.astype(jnp.result_type(a, layer.gain, jnp.float32))


def _rounded(results: Any, *like: Array) -> Any:
    return jax.tree.map(lambda x: x.astype(jnp.result_type(*like)), results)


def _rows(a: Units) -> Axes:
    return tuple(range(a.ndim - 1))


def _mean(a: Units, axes: Axes) -> Array:
    return a.mean(axis=axes, keepdims=True)
