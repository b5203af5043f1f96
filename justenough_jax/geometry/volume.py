"""Where the volume of a d-dimensional cube lies.

Shrink each side of the unit cube by ε. What is left is the *inner cube*, and the rest the *shell*.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln, xlog1py, xlogy
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from justenough_jax import montecarlo
from justenough_jax._support import checks
from justenough_jax.devices import as_real


def inner_share(epsilon: ArrayLike, d: ArrayLike) -> Float[Array, "..."]:
    """Returns (1 − ε)ᵈ, the inner cube's share of the volume, for `epsilon` and `d` (Shaw)."""
    return jnp.exp(_log_inner_share(epsilon, d))


def inner_share_bound(epsilon: ArrayLike, d: ArrayLike) -> Float[Array, "..."]:
    """Returns exp(−εd), which is at least the `inner_share` for `epsilon` and `d` (Shaw).

    Their ratio is near 1 only while ε²d is small.
    """
    return jnp.exp(-as_real(epsilon) * as_real(d))


def shell_share(epsilon: ArrayLike, d: ArrayLike) -> Float[Array, "..."]:
    """Returns 1 − (1 − ε)ᵈ, which tends to 1 as `d` grows, however small `epsilon` is (Shaw)."""
    return -jnp.expm1(_log_inner_share(epsilon, d))


def simulate_shell_share(
    key: PRNGKeyArray, epsilon: ArrayLike, d: int, trials: int
) -> montecarlo.Estimate:
    """Returns an estimate of `shell_share`: the share of random points that land in the shell.

    There are `trials` points in `d` dimensions, drawn from the `key`. `epsilon` may be an array.
    """
    valid = checks.within("ε", epsilon, 0, 1)
    d = checks.whole_number("The dimension", d, high=10**8)
    share = montecarlo.estimate(_in_shell, key, trials, as_real(epsilon), d=d)
    return jax.tree.map(
        lambda each: each & (valid == 1) if each.dtype == bool else valid * each, share
    )


def neighbourhood_side(share: ArrayLike, d: ArrayLike) -> Float[Array, "..."]:
    """Returns share^(1/d): the side of a cube that holds this `share` of the unit cube.

    It nears 1 as the dimension `d` grows (Hastie, Tibshirani and Friedman, 2009).
    """
    return as_real(share) ** (1 / as_real(d))


def log_ball_volume(d: ArrayLike, radius: ArrayLike = 1.0) -> Float[Array, "..."]:
    """Returns log [π^(d/2) rᵈ / Γ(d/2 + 1)], for a ball of this `radius` in `d` dimensions.

    The volume itself (Blum, Hopcroft and Kannan, 2020) underflows float32 by d = 100.
    """
    d = as_real(d)
    return d / 2 * jnp.log(jnp.pi) + xlogy(d, as_real(radius)) - gammaln(d / 2 + 1)


def _log_inner_share(epsilon: ArrayLike, d: ArrayLike) -> Float[Array, "..."]:
    valid = checks.within("ε", epsilon, 0, 1) * checks.within("The dimension", d, 0)
    return valid * xlog1py(as_real(d), -as_real(epsilon))


def _in_shell(
    key: PRNGKeyArray, epsilon: Float[Array, "*shells"], d: int
) -> Bool[Array, "*shells"]:
    """A point is in the shell if its smallest coordinate is.

    A float32 uniform has too few digits for a thin shell, so that coordinate is given 32 and more.
    """
    words, extra = jnp.split(jax.random.bits(key, (d + 1,), jnp.uint32), [d])
    smallest = (words.min().astype(jnp.float32) + extra[0] / 2.0**32) / 2.0**32
    return (smallest < epsilon) | (epsilon >= 1)  # the largest words round up to 1
