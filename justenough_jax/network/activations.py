"""Each activation function σ beside its derivative σ′, both taken at the pre-activation n.

The familiar σ′ = σ(1 − σ) and tanh′ = 1 − tanh² become 0 as soon as the function rounds to 1. The
forms here keep their digits in the tails. So does autodiff of these functions, which knows nothing
of the derivatives written beside them and is therefore a fair check.
"""

import math
from collections.abc import Callable
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError

Units = Float[Array, "*units"]


def sigmoid(n: Units) -> Units:
    """σ(n) = 1 / (1 + e⁻ⁿ), or eⁿ / (1 + eⁿ) where e⁻ⁿ could overflow."""
    decay = jnp.exp(jnp.where(n >= 0, -n, n))
    return jnp.where(n >= 0, 1, decay) / (1 + decay)


def sigmoid_derivative(n: Units) -> Units:
    """σ′(n) = σ(n) σ(−n) = e⁻ⁿ / (1 + e⁻ⁿ)², which is even in n."""
    decay = jnp.exp(jnp.where(n >= 0, -n, n))
    return decay / (1 + decay) ** 2


def tanh(n: Units) -> Units:
    """tanh n, which is σ(2n) − σ(−2n). That form cancels near 0, but keeps the tails' slope."""
    return jnp.where(jnp.abs(n) < 1, jnp.tanh(n), sigmoid(2 * n) - sigmoid(-2 * n))


def tanh_derivative(n: Units) -> Units:
    """tanh′(n) = 4 σ′(2n)."""
    return 4 * sigmoid_derivative(2 * n)


def relu(n: Units) -> Units:
    """max(n, 0)."""
    return jnp.where(n <= 0, 0, n)


def relu_derivative(n: Units) -> Units:
    """1 where n > 0, and 0 elsewhere. Taking 0 at the kink is the lecture's convention."""
    return (n > 0).astype(n.dtype)


def gelu(n: Units) -> Units:
    """n Φ(n), where Φ is the standard normal distribution function."""
    return n * _normal_cdf(n)


def gelu_derivative(n: Units) -> Units:
    """Φ(n) + n φ(n), by the product rule, where φ = Φ′ is the normal density."""
    return _normal_cdf(n) + n * jnp.exp(-(n**2) / 2) / math.sqrt(2 * math.pi)


def _normal_cdf(n: Units) -> Units:
    return jax.lax.erfc(-n / math.sqrt(2)) / 2


def identity(n: Units) -> Units:
    """n itself: no activation."""
    return n


def identity_derivative(n: Units) -> Units:
    """1 everywhere."""
    return jnp.ones_like(n)


class Activation(NamedTuple):
    """The `function` σ(n) and its `derivative` σ′(n). Each acts on every entry of n by itself."""

    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]


ACTIVATIONS = MappingProxyType(
    {
        "sigmoid": Activation(sigmoid, sigmoid_derivative),
        "tanh": Activation(tanh, tanh_derivative),
        "relu": Activation(relu, relu_derivative),
        "gelu": Activation(gelu, gelu_derivative),
        "identity": Activation(identity, identity_derivative),
    }
)
Activations = str | Activation | tuple[str | Activation, ...]


def hashable(activation: Any) -> Any:
    """A list of activations as a tuple, which `jit` can take as static. Anything else is left."""
    is_list = isinstance(activation, list) and all(
        isinstance(x, str | Activation) for x in activation
    )
    return tuple(activation) if is_list else activation


def between(layers: int, activation: Activations) -> tuple[Activation, ...]:
    """The activation after each layer but the last, from one for all or from one for each."""
    is_one = isinstance(activation, Activation) or not isinstance(activation, tuple | list)
    given = [activation] if is_one else activation
    sigmas = tuple(checks.option("activation", each, Activation, ACTIVATIONS) for each in given)
    if not is_one and len(sigmas) != layers - 1:
        raise InputError(
            f"Give one activation, or one for each layer but the last: {layers - 1}, not "
            f'{len(sigmas)}. Use "identity" after a layer that should have none.'
        )
    return sigmas * (layers - 1) if is_one else sigmas
