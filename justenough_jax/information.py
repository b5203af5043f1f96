"""Surprisal, entropy, cross-entropy and softmax.

Distributions lie along the last axis. `t` is the true distribution and `y` the predicted one.

Wherever 0 · log 0 can occur, the *argument* of the logarithm is masked. Masking only the result
gives the right value, but a NaN gradient.
"""

import math

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real


def surprisal(p: Real[ArrayLike, "*events"], base: ArrayLike = math.e) -> Float[Array, "*events"]:
    """−log p: the rarer an event, the more we learn when it happens."""
    return -jnp.log(as_real(p)) / jnp.log(base)


def entropy(p: Real[ArrayLike, "*batch n"], base: ArrayLike = math.e) -> Float[Array, "*batch"]:
    """H(p) = −Σ pᵢ log pᵢ, the expected surprisal, with 0 log 0 = 0.

    >>> print(entropy([0.5, 0.5], base=2), entropy([1, 0]))
    1.0 0.0
    """
    return cross_entropy(p, p, base)


def cross_entropy(
    t: Real[ArrayLike, "*#batch n"], y: Real[ArrayLike, "*#batch n"], base: ArrayLike = math.e
) -> Float[Array, "*batch"]:
    """XE(t, y) = −Σ tᵢ log yᵢ: the expected surprisal of one who believes y when t is true."""
    t, y = paired(t, y)
    y = jnp.where((t == 0) & (y == 0), 1, y)
    return jnp.sum(t * surprisal(y, base), axis=-1)


def kl_divergence(
    t: Real[ArrayLike, "*#batch n"], y: Real[ArrayLike, "*#batch n"], base: ArrayLike = math.e
) -> Float[Array, "*batch"]:
    """KL(t ‖ y) = Σ tᵢ log(tᵢ / yᵢ) = XE(t, y) − H(t): the price of believing y."""
    t, y = paired(t, y)
    excess = surprisal(jnp.where(t == 0, 1, y), base) - surprisal(jnp.where(t == 0, 1, t), base)
    return jnp.sum(t * excess, axis=-1)


def total_squared_error(
    t: Real[ArrayLike, "*#batch n"], y: Real[ArrayLike, "*#batch n"]
) -> Float[Array, "*batch"]:
    """TSE(t, y) = Σ (tᵢ − yᵢ)², with no ½."""
    t, y = paired(t, y)
    return jnp.sum((t - y) ** 2, axis=-1)


def softmax(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n"]:
    """yᵢ = exp(nᵢ) / Σⱼ exp(nⱼ): any real numbers, made into a distribution in the same order.

    >>> print(softmax([1000, 1000, -math.inf]))
    [0.5 0.5 0. ]
    """
    gaps, others = _gaps_below_top(as_real(logits))
    return jnp.exp(gaps) / (1 + others)


def log_softmax(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n"]:
    """log yᵢ = nᵢ − log Σⱼ exp(nⱼ), right even where yᵢ rounds to 0 or to 1."""
    gaps, others = _gaps_below_top(as_real(logits))
    return gaps - jnp.log1p(others)


def softmax_jacobian(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n n"]:
    """∂yᵢ/∂nⱼ = yᵢ(1 − yᵢ) on the diagonal and −yᵢyⱼ off it.

    1 − yᵢ is taken as the sum of the other outputs, which does not cancel when yᵢ is near 1.
    """
    y = softmax(logits)
    products = y[..., :, None] * y[..., None, :]
    diagonal = jnp.broadcast_to(jnp.eye(y.shape[-1], dtype=bool), products.shape)
    off_diagonal = jnp.where(diagonal, 0, -products)
    return jnp.where(diagonal, -off_diagonal.sum(axis=-1, keepdims=True), off_diagonal)


def softmax_cross_entropy(
    logits: Real[ArrayLike, "*#batch n"], targets: Real[ArrayLike, "*#batch n"]
) -> Float[Array, "*batch"]:
    """XE(targets, softmax(logits)) in nats, without forming the probabilities.

    A class may be ruled out with a logit of −∞.

    >>> print(f"{softmax_cross_entropy([20, 0], [1, 0]):.4e}")
    2.0612e-09
    """
    t, log_y = paired(targets, log_softmax(logits))
    return jnp.sum(t * jnp.where((t == 0) & jnp.isneginf(log_y), 0, -log_y), axis=-1)


def is_top(values: Float[Array, "*batch n"]) -> Bool[Array, "*batch n"]:
    """True at the largest entry: the first one, if several tie."""
    positions = jnp.broadcast_to(jnp.arange(values.shape[-1]), values.shape)
    return positions == jnp.argmax(values, axis=-1, keepdims=True)


def paired(
    t: Real[ArrayLike, "..."], y: Real[ArrayLike, "..."]
) -> tuple[Float[Array, "*batch n"], Float[Array, "*batch n"]]:
    """Targets and outputs over the same classes, with their batch axes broadcast.

    One target may serve a whole batch, but not if it could be the batch's class numbers.
    """
    given, y = checks.array(t), as_real(y)
    message = (
        f"Targets of shape {given.shape} are not distributions for outputs of shape {y.shape}. Put "
        "class numbers through network.one_hot, and give a target that is shared an axis: t[None]."
    )
    if given.shape[-1:] != y.shape[-1:]:
        raise InputError(message)
    t = as_real(t)
    if given.shape == y.shape[:-1]:
        t = checks.masked(checks.require((given % 1 != 0).any(), message), t)
    shape = jnp.broadcast_shapes(t.shape, y.shape)
    return jnp.broadcast_to(t, shape), jnp.broadcast_to(y, shape)


def _gaps_below_top(
    logits: Float[Array, "*batch n"],
) -> tuple[Float[Array, "*batch n"], Float[Array, "*batch 1"]]:
    """nᵢ − max n, and the sum of the exponentials of those gaps, leaving out the top one.

    Subtracting the largest logit prevents overflow. Its own exponential is exactly 1, and keeping
    that 1 out of the sum stops it from swallowing the small terms, in values and in gradients.
    """
    top = is_top(logits)
    largest = jnp.where(top, logits, 0).sum(axis=-1, keepdims=True)
    gaps = jnp.where(top, 0, logits - largest)
    return gaps, jnp.where(top, 0, jnp.exp(gaps)).sum(axis=-1, keepdims=True)
