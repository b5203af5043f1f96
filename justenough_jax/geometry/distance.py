"""The p-norm, and how distances between random points concentrate."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, Real

from justenough_jax import montecarlo
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real, namespace


def norm(x: Real[ArrayLike, "*batch d"], p: float = 2) -> Float[Array, "*batch"]:
    """Returns ‖x‖ₚ = (Σ |xᵢ|ᵖ)^(1/p) along the last axis of `x`, for `p` > 0 or infinite (Shaw).

    The entries are scaled by about the largest, so that no power overflows or vanishes.

    >>> print(norm([3, 4]), norm([3, 4], p=1), norm([3, 4], p=1000))
    5.0 7.0 4.0
    """
    if not p > 0:
        raise InputError(f"p must be above 0, not {p}.")
    return _norm(as_real(x), float(p))


@partial(jax.jit, static_argnums=1)
def _norm(x: Float[Array, "*batch d"], p: float) -> Float[Array, "*batch"]:
    sizes = jnp.abs(x).astype(jnp.promote_types(x.dtype, jnp.float32))
    return norm_of_sizes(sizes, p).astype(x.dtype)


def norm_of_sizes(sizes: Any, p: float) -> Any:
    """The arithmetic of `norm`, from each |xᵢ|, in NumPy for a NumPy array."""
    xp = namespace(sizes)
    if p == 1:
        return sizes.sum(axis=-1)
    largest = sizes.max(axis=-1)
    if p == math.inf:
        return largest
    unit = xp.where(largest == 0, 1, largest)
    if p == 2:  # a power of two divides exactly, so whole-number distances that tie still tie
        most = jnp.finfo(sizes.dtype).maxexp
        far, step = 2.0 ** (most // 4), 2.0 ** (5 * most // 8)
        unit = xp.where(unit > far, step, xp.where(unit < 1 / far, 1 / step, xp.ones_like(unit)))
    powers = xp.sum((sizes / unit[..., None]) ** (int(p) if p in range(9) else p), axis=-1)
    powers = xp.where(largest == 0, 1, powers)  # the root's slope is infinite at 0
    return xp.where(largest == 0, 0, unit * (xp.sqrt(powers) if p == 2 else powers ** (1 / p)))


def corner_distance(epsilon: ArrayLike, d: ArrayLike, p: ArrayLike = 2) -> Float[Array, "..."]:
    """Returns ε d^(1/p): from a corner of the unit cube to that of the inner cube (Shaw).

    That is the `p`-norm of a step of `epsilon` along each of `d` axes.
    """
    return as_real(epsilon) * as_real(d) ** (1 / as_real(p))


def relative_spread(d: ArrayLike) -> Float[Array, "..."]:
    """Returns √(7 / 20d): for large `d`, SD / mean of the distance between two points of a cube.

    Each coordinate adds to the squared distance a term with mean 1/6 and variance 7/180, and a
    square root halves a small relative spread. So distances concentrate (Beyer and others, 1999).
    """
    return jnp.sqrt(7 / (20 * as_real(d)))


def simulate_distance(key: PRNGKeyArray, d: int, trials: int, p: float = 2) -> montecarlo.Estimate:
    """Returns an estimate of the mean `p`-norm ‖x − y‖, for x and y uniform in the unit cube.

    There are `trials` pairs in `d` dimensions, drawn from the `key`.
    """
    return _simulate(_pair_distance, key, trials, d=d, points=1, p=p)


def simulate_contrast(
    key: PRNGKeyArray, d: int, points: int, trials: int, p: float = 2
) -> montecarlo.Estimate:
    """Returns an estimate of nearest distance / farthest distance (Beyer and others, 1999).

    Each of the `trials` draws from the `key` a query and so many `points`, in the unit cube of `d`
    dimensions, and measures in the `p`-norm.
    """
    return _simulate(_contrast, key, trials, d=d, points=points, p=p)


def _simulate(
    trial: montecarlo.Trial, key: PRNGKeyArray, trials: int, d: int, points: int, p: float
) -> montecarlo.Estimate:
    d = checks.whole_number("The dimension", d)
    points = checks.whole_number("The number of points", points)
    checks.whole_number("Points × dimensions", d * points, high=10**8)
    return montecarlo.estimate(trial, key, trials, d=d, points=points, p=p)


def _distances(key: PRNGKeyArray, d: int, points: int, p: float) -> Float[Array, " points"]:
    cloud = jax.random.uniform(key, (points + 1, d), jnp.float32)
    return norm(cloud[1:] - cloud[:1], p)


def _pair_distance(key: PRNGKeyArray, d: int, points: int, p: float) -> Float[Array, ""]:
    return _distances(key, d, points, p)[0]


def _contrast(key: PRNGKeyArray, d: int, points: int, p: float) -> Float[Array, ""]:
    distances = _distances(key, d, points, p)
    return distances.min() / distances.max()
