"""Surprisal, entropy, cross-entropy and softmax.

Distributions lie along the last axis. `t` is the true distribution and `y` the predicted one.

Wherever 0 · log 0 can occur, the *argument* of the logarithm is masked. Masking only the result
gives the right value, but a NaN gradient.

Softmax's slopes cancel at a class whose probability is near 1, so they have rules of their own.
"""

import math
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, ArrayLike, Bool, Float, Real

from justenough_jax._support import checks, summation
from justenough_jax._support.errors import InputError
from justenough_jax.devices import EitherArray, as_real, namespace

DOMINANT = 0.75

Logits = Float[Array, "*batch n"]
F = TypeVar("F", bound=Callable[..., Array])


def _compiled_on_pairs(function: F) -> F:
    """t and y are checked by `paired` while their values are known, and the rest is compiled."""
    compiled = jax.jit(function)

    @wraps(function)
    def checked(t: Any, y: Any, *base: Any, **named: Any) -> Array:
        return compiled(*paired(t, y), *base, **named)

    return cast(F, checked)


def _compiled_with_slope(change: Callable[[Logits, Logits], Logits]) -> Callable[[F], F]:
    """For a function of logits, whose output moves by `change(output, dn)`."""

    def decorate(function: F) -> F:
        ruled = jax.custom_jvp(function)
        ruled.defjvp(lambda n, dn: (output := ruled(*n), change(output, *dn)))
        compiled = jax.jit(ruled)
        return cast(F, wraps(function)(lambda logits: compiled(as_real(logits))))

    return decorate


def surprisal(p: Real[ArrayLike, "*events"], base: ArrayLike = math.e) -> Float[Array, "*events"]:
    """−log p: the rarer an event, the more we learn when it happens."""
    return -jnp.log(as_real(p)) / _nats_in(base)


def entropy(p: Real[ArrayLike, "*batch n"], base: ArrayLike = math.e) -> Float[Array, "*batch"]:
    """H(p) = −Σ pᵢ log pᵢ, the expected surprisal, with 0 log 0 = 0.

    >>> print(entropy([0.5, 0.5], base=2), entropy([1, 0]))
    1.0 0.0
    """
    p = as_real(p)
    return cross_entropy(p, p, base)


@_compiled_on_pairs
def cross_entropy(
    t: Real[ArrayLike, "*#batch n"], y: Real[ArrayLike, "*#batch n"], base: ArrayLike = math.e
) -> Float[Array, "*batch"]:
    """XE(t, y) = −Σ tᵢ log yᵢ: the expected surprisal of one who believes y when t is true."""
    y = jnp.where((t == 0) & (y == 0), 1, y)
    return jnp.sum(t * surprisal(y, base), axis=-1)


@_compiled_on_pairs
def kl_divergence(
    t: Real[ArrayLike, "*#batch n"], y: Real[ArrayLike, "*#batch n"], base: ArrayLike = math.e
) -> Float[Array, "*batch"]:
    """KL(t ‖ y) = Σ tᵢ log(tᵢ / yᵢ) = XE(t, y) − H(t): the price of believing y."""
    excess = jnp.log(jnp.where(t == 0, 1, t)) - jnp.log(jnp.where(t == 0, 1, y))
    return jnp.sum(t * excess, axis=-1) / _nats_in(base)


@_compiled_on_pairs
def total_squared_error(
    t: Real[ArrayLike, "*#batch n"], y: Real[ArrayLike, "*#batch n"]
) -> Float[Array, "*batch"]:
    """TSE(t, y) = Σ (tᵢ − yᵢ)², with no ½."""
    return jnp.sum(jnp.subtract(t, y) ** 2, axis=-1)


@_compiled_with_slope(lambda y, dn: y * _log_softmax_change(y, dn))
def softmax(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n"]:
    """yᵢ = exp(nᵢ) / Σⱼ exp(nⱼ): any real numbers, made into a distribution in the same order.

    >>> print(softmax([1000, 1000, -math.inf]))
    [0.5 0.5 0. ]
    """
    e = jnp.exp(_gaps_below_top(logits))
    return e * (1 / e.sum(axis=-1, keepdims=True))


@_compiled_with_slope(lambda log_y, dn: _log_softmax_change(jnp.exp(log_y), dn))
def log_softmax(logits: Real[ArrayLike, "*batch n"]) -> Float[Array, "*batch n"]:
    """log yᵢ = nᵢ − log Σⱼ exp(nⱼ), right even where yᵢ rounds to 0 or to 1."""
    return log_normalised(jnp.asarray(logits))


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
    return _loss(*paired(targets, logits))


def is_dominant(y: Float[Array, "*batch n"]) -> Bool[Array, "*batch n"]:
    """True at the one class, if there is one, whose probability is so high that 1 − y cancels."""
    return y > DOMINANT


def log_normalised(n: Float[EitherArray, "*batch n"]) -> Any:
    """The arithmetic of `log_softmax`, in NumPy for a NumPy array.

    The largest exponential is exactly 1, and would swallow the small ones. ⌊e⌋ takes it out.
    """
    xp, gaps = namespace(n), _gaps_below_top(n)
    e = xp.exp(gaps)
    top = xp.floor(e)
    others = (e - top).sum(axis=-1, keepdims=True) + (top.sum(axis=-1, keepdims=True) - 1)
    return gaps - xp.log1p(others)


def paired(
    t: Real[ArrayLike, "..."], y: Real[ArrayLike, "..."]
) -> tuple[Float[Array, "*batch n"], Float[Array, "*batch n"]]:
    """Targets and outputs over the same classes, with their batch axes broadcast.

    One target may serve a whole batch, but not if it could be the batch's class numbers.
    """
    given, t, y = t, as_real(t), as_real(y)
    message = (
        f"Targets of shape {t.shape} are not distributions for outputs of shape {y.shape}. Put "
        "class numbers through network.one_hot, and give a target that is shared an axis: t[None]."
    )
    if t.shape[-1:] != y.shape[-1:]:
        raise InputError(message)
    if t.shape == y.shape[:-1]:
        t = checks.masked(checks.require((checks.array(given) % 1 != 0).any(), message), t)
    if t.shape == y.shape:
        return t, y
    shape = jnp.broadcast_shapes(t.shape, y.shape)
    return jnp.broadcast_to(t, shape), jnp.broadcast_to(y, shape)


def _nats_in(base: ArrayLike) -> ArrayLike:
    """The logarithm of float32's e is not quite 1."""
    return 1.0 if base is math.e else jnp.log(base)


def _gaps_below_top(n: Any) -> Any:
    """nᵢ − max n, whose exponentials cannot overflow. A logit of +∞ takes all the probability."""
    n = namespace(n).minimum(n, jnp.finfo(n.dtype).max)
    return n - n.max(axis=-1, keepdims=True)


@jax.custom_jvp
def _loss_and_slope(t: Logits, n: Logits) -> tuple[Float[Array, "*batch"], Logits]:
    """XE = Σ t (log Σe − gap), and its slope in n, y Σt − t.

    Both would cancel at a dominant class, so e and t are also summed without their whole parts.
    """
    dtype = jnp.result_type(t, n)
    t, n = (x.astype(jnp.promote_types(dtype, jnp.float32)) for x in (t, n))
    gaps = _gaps_below_top(n)
    e = jnp.exp(gaps)
    e_sum, e_rest, t_sum, t_rest, mean_gap = summation.of_rows(
        e, e - jnp.floor(e), t, t - jnp.round(t), jnp.where(t == 0, 0, t * gaps)
    )
    others, scale = jnp.where(e_sum < 1.5, e_rest, e_sum - 1), t_sum / e_sum
    loss = t_sum * jnp.log1p(others) - mean_gap
    at_top = (jnp.round(t_sum - t_rest) - t) + (t_rest - others * scale)
    slope = jnp.where(e > DOMINANT * e_sum, at_top, e * scale - t)
    return loss[..., 0].astype(dtype), slope.astype(dtype)


def _log_softmax_change(y: Logits, dn: Logits) -> Logits:
    """d log yᵢ = dnᵢ − Σ yⱼ dnⱼ.

    Moving all the logits alike changes nothing, so the dominant one is first held still.
    """
    dominant = is_dominant(y)
    dn = jnp.where(dominant, 0, dn - jnp.where(dominant, dn, 0).sum(axis=-1, keepdims=True))
    return dn - (y * dn).sum(axis=-1, keepdims=True)


@partial(_loss_and_slope.defjvp, symbolic_zeros=True)
def _loss_and_slope_rule(primals: tuple[Logits, Logits], tangents: tuple[Any, Any]) -> tuple:
    (t, n), (dt, dn) = primals, tangents
    loss, slope = _loss_and_slope(t, n)
    y, changes = softmax(n), []
    if not isinstance(dn, SymbolicZero):
        dy = y * _log_softmax_change(y, dn)
        changes.append((slope * dn, dy * t.sum(axis=-1, keepdims=True)))
    if not isinstance(dt, SymbolicZero):
        log_y = log_softmax(n)
        surprisals = jnp.where((t == 0) & jnp.isneginf(log_y), 0, -log_y)
        changes.append((dt * surprisals, y * dt.sum(axis=-1, keepdims=True) - dt))
    terms, change_of_slope = (reduce(jnp.add, each) for each in zip(*changes, strict=True))
    return (loss, slope), (terms.sum(axis=-1), change_of_slope)


_loss = jax.jit(lambda t, n: _loss_and_slope(t, n)[0])
