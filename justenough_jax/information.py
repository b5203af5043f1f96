"""Surprisal, entropy, cross-entropy and softmax.

Distributions lie along the last axis, and any others are a batch. `t` is the true distribution,
`y` the predicted one, and the logits n are any real numbers. A logit of −∞ rules its class out.

Wherever 0 · log 0 can occur, the *argument* of the logarithm is masked. Masking only the result
gives the right value, but a NaN gradient.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Real, Shaped

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real
from justenough_jax.tuned import softmax as tuned

Distributions = Real[ArrayLike, "*#batch n"]
Logits = Float[Array, "*batch n"]
F = TypeVar("F", bound=Callable[..., Array])


def _jit_on_pairs(function: F) -> F:
    """t and y are checked by `paired` while their values are known, and the rest is compiled."""
    compiled = jax.jit(function)

    @wraps(function)
    def checked(t: Any, y: Any, *base: Any, **named: Any) -> Array:
        return compiled(*paired(t, y), *base, **named)

    return cast(F, checked)


def surprisal(p: Real[ArrayLike, "*events"], base: ArrayLike = math.e) -> Float[Array, "*events"]:
    """−log p: the rarer an event, the more we learn when it happens (Shannon, 1948).

    Returns that for each probability `p`: in nats, or in bits if the `base` is 2.
    """
    return -jnp.log(as_real(p)) / _nats_in(base)


def entropy(p: Real[ArrayLike, "*batch n"], base: ArrayLike = math.e) -> Float[Array, "*batch"]:
    """H(p) = −Σ pᵢ log pᵢ, the expected surprisal, with 0 log 0 = 0 (Shannon, 1948).

    Returns that for each distribution `p`, with logarithms to this `base`.

    >>> print(entropy([0.5, 0.5], base=2), entropy([1, 0]))
    1.0 0.0
    """
    p = as_real(p)
    return cross_entropy(p, p, base)


@_jit_on_pairs
def cross_entropy(
    t: Distributions, y: Distributions, base: ArrayLike = math.e
) -> Float[Array, "*batch"]:
    """XE(t, y) = −Σ tᵢ log yᵢ (Shaw, *Going Further*).

    Returns the expected surprisal, to this `base`, of one who believes `y` when `t` is true.
    """
    y = jnp.where((t == 0) & (y == 0), 1, y)
    return jnp.sum(t * surprisal(y, base), axis=-1)


@_jit_on_pairs
def kl_divergence(
    t: Distributions, y: Distributions, base: ArrayLike = math.e
) -> Float[Array, "*batch"]:
    """KL(t ‖ y) = Σ tᵢ log(tᵢ / yᵢ) = XE(t, y) − H(t) (Kullback and Leibler, 1951).

    Returns the price, to this `base`, of believing `y` when `t` is true.
    """
    excess = jnp.log(jnp.where(t == 0, 1, t)) - jnp.log(jnp.where(t == 0, 1, y))
    return jnp.sum(t * excess, axis=-1) / _nats_in(base)


@_jit_on_pairs
def total_squared_error(t: Distributions, y: Distributions) -> Float[Array, "*batch"]:
    """Returns TSE = Σ (tᵢ − yᵢ)² of targets `t` and outputs `y`, with no ½ (Shaw)."""
    return jnp.sum(jnp.subtract(t, y) ** 2, axis=-1)


@tuned.with_softmax_rule
def softmax(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n"]:
    """yᵢ = exp(nᵢ) / Σⱼ exp(nⱼ) (Bridle, 1990).

    Returns a distribution in the same order as the `logits`.

    >>> print(softmax([1000, 1000, -math.inf]))
    [0.5 0.5 0. ]
    """
    n = _below_infinity(logits)
    e = jnp.exp(n - n.max(axis=-1, keepdims=True))  # the shift cancels, and nothing can overflow
    return e * (1 / e.sum(axis=-1, keepdims=True))


def plain_log_softmax(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n"]:
    """log yᵢ = nᵢ − log Σⱼ exp(nⱼ): the definition (Blanchard, Higham and Higham, 2021).

    Returns that for the `logits`, with every digit even where yᵢ rounds to 0 or to 1. It holds no
    derivative rule, and plain autodiff keeps those digits too.
    """
    n = _below_infinity(logits)
    is_top = jax.nn.one_hot(n.argmax(axis=-1), n.shape[-1], dtype=bool)
    gaps = jnp.where(is_top, 0, n - jnp.where(is_top, n, 0).sum(axis=-1, keepdims=True))
    others = jnp.where(is_top, 0, jnp.exp(gaps)).sum(axis=-1, keepdims=True)
    return gaps - jnp.log1p(others)  # the top class's 1 would swallow the others


def log_softmax(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n"]:
    """Returns log yᵢ = nᵢ − log Σⱼ exp(nⱼ) of the `logits`, by `plain_log_softmax`'s tuned twin."""
    return tuned.log_softmax(as_real(logits))


def softmax_jacobian(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n n"]:
    """∂yᵢ/∂nⱼ = yᵢ(1 − yᵢ) on the diagonal and −yᵢyⱼ off it (Shaw).

    Returns that matrix at the `logits`. 1 − yᵢ is taken as the sum of the other outputs, which does
    not cancel when yᵢ is near 1.
    """
    y = softmax(logits)
    products = y[..., :, None] * y[..., None, :]
    diagonal = jnp.broadcast_to(jnp.eye(y.shape[-1], dtype=bool), products.shape)
    off_diagonal = jnp.where(diagonal, 0, -products)
    return jnp.where(diagonal, -off_diagonal.sum(axis=-1, keepdims=True), off_diagonal)


def plain_softmax_cross_entropy(
    logits: Distributions, targets: Distributions
) -> Float[Array, "*batch"]:
    """XE = −Σ tᵢ log softmax(n)ᵢ: the definition, which holds no derivative rule (Shaw).

    Returns what `softmax_cross_entropy` does for these `logits` and `targets`, more slowly.
    """
    t, n = paired(targets, logits)
    log_y = plain_log_softmax(n)
    return -jnp.sum(t * jnp.where((t == 0) & jnp.isneginf(log_y), 0, log_y), axis=-1)


def softmax_cross_entropy(logits: Distributions, targets: Distributions) -> Float[Array, "*batch"]:
    """XE(t, softmax(n)), by the tuned twin of `plain_softmax_cross_entropy` (Shaw).

    Returns a loss in nats for each row of `logits` and its distribution in `targets`. For class
    numbers, use `label_cross_entropy`.

    >>> print(f"{softmax_cross_entropy([20, 0], [1, 0]):.4e}")
    2.0612e-09
    """
    t, n = paired(targets, logits)
    return tuned.cross_entropy(plain_softmax_cross_entropy, n, t)


def label_cross_entropy(
    logits: Real[ArrayLike, "*batch n"], labels: Shaped[ArrayLike, "*batch"]
) -> Float[Array, "*batch"]:
    """−log y_c = softplus(log Σ_(j ≠ c) exp(nⱼ) − n_c): XE when class c is certain (Bridle, 1990).

    Returns a loss in nats for each row of `logits` and its class number in `labels`, which count
    from 0. No one-hot array is stored, and plain autodiff keeps every digit of the gradient.

    >>> print(label_cross_entropy([[20, 0], [0, 0]], [0, 1]))
    [2.0611537e-09 6.9314718e-01]
    """
    n, labels = as_real(logits), checks.array(labels)
    if not n.ndim or labels.shape != n.shape[:-1]:
        raise InputError(f"Give one label for each row: shape {n.shape[:-1]}, not {labels.shape}.")
    return _label_cross_entropy(n, labels, checks.labels(labels, n.shape[-1]))


def paired(
    t: Real[ArrayLike, "..."], y: Real[ArrayLike, "..."]
) -> tuple[Float[Array, "*batch n"], Float[Array, "*batch n"]]:
    """Returns targets `t` and outputs `y` over the same classes, with their batch axes broadcast.

    One target may serve a whole batch, but not if it could be the batch's class numbers. Under a
    trace that cannot be asked, so there integers are refused, and floats that sum to 1 are shared.
    """
    given, t, y = t, as_real(t), as_real(y)
    message = (
        f"Targets of shape {t.shape} are not distributions for outputs of shape {y.shape}. Give "
        "class numbers to label_cross_entropy or network.one_hot, and a target that is shared an "
        "axis: t[None]."
    )
    if t.shape[-1:] != y.shape[-1:]:
        raise InputError(message)
    if t.shape == y.shape[:-1]:
        values = checks.array(given)
        is_shared = not checks.is_whole(values) and (values % 1 != 0).any()
        if not checks.is_known(is_shared):
            is_shared |= (values.sum(axis=-1) == 1).all()
        t = checks.masked(checks.require(is_shared, message), t)
    if t.shape == y.shape:
        return t, y
    shape = jnp.broadcast_shapes(t.shape, y.shape)
    return jnp.broadcast_to(t, shape), jnp.broadcast_to(y, shape)


@jax.jit
def _label_cross_entropy(logits: Logits, labels: Array, valid: checks.Validity) -> Array:
    n, labels = logits.astype(jnp.promote_types(logits.dtype, jnp.float32)), labels.astype(int)
    own = _below_infinity(jnp.take_along_axis(n, labels[..., None], axis=-1, mode="clip"))[..., 0]
    others = jnp.where(jax.nn.one_hot(labels, n.shape[-1], dtype=bool), -jnp.inf, n)
    rival = jax.lax.stop_gradient(others.max(axis=-1))  # the shift cancels, as in softmax
    shift = jnp.where(jnp.isinf(rival), 0, rival)
    total = jnp.exp(others - shift[..., None]).sum(axis=-1)
    log_odds_against = (rival - own) + jnp.log(jnp.where(total == 0, 1, total))
    return (valid * _softplus(log_odds_against)).astype(logits.dtype)


def _softplus(z: Array) -> Array:
    """log(1 + eᶻ), or z + log(1 + e⁻ᶻ) where eᶻ could overflow."""
    return jnp.where(z > 0, z, 0) + jnp.log1p(jnp.exp(jnp.where(z > 0, -z, z)))


def _below_infinity(logits: ArrayLike) -> Array:
    """A logit of +∞ takes all the probability, where ∞ − ∞ would be NaN."""
    n = as_real(logits)
    return jnp.minimum(n, jnp.finfo(n.dtype).max)


def _nats_in(base: ArrayLike) -> ArrayLike:
    """The logarithm of float32's e is not quite 1."""
    return 1.0 if base is math.e else jnp.log(base)
