"""Softmax and cross-entropy in few passes over the logits.

The definitions in `information` single out the top class, which takes a slow `argmax`. Here it is
known by its exponential, which is exactly 1. Autodiff would then cancel at that class, so the
derivatives are given as rules.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Bool, Float

from justenough_jax.devices import as_real, namespace

DOMINANT = 0.75
LONGEST_SHORT_ROW = 32

Logits = Float[Array, "*batch n"]


def is_dominant(y: Float[Array, "*batch n"]) -> Bool[Array, "*batch n"]:
    """True at the one class, if there is one, whose probability is so high that 1 − y cancels."""
    return y > DOMINANT


def with_softmax_rule(softmax: Callable[[Any], Logits]) -> Callable[[Any], Logits]:
    """The same function, compiled, and with dyᵢ = yᵢ (dnᵢ − Σ yⱼ dnⱼ) as its derivative."""
    ruled = jax.custom_jvp(softmax)
    ruled.defjvp(lambda n, dn: (y := ruled(*n), y * _log_softmax_tangent(y, *dn)))
    compiled = jax.jit(ruled)
    return wraps(softmax)(lambda logits: compiled(as_real(logits)))


def log_normalised(n: Any) -> Any:
    """The value of `log_softmax`, for NumPy or JAX. ⌊e⌋ takes the top class's 1 out of the sum."""
    xp, gaps = namespace(n), _gaps(n)
    e = xp.exp(gaps)
    top = xp.floor(e)
    others = (e - top).sum(axis=-1, keepdims=True) + (top.sum(axis=-1, keepdims=True) - 1)
    return gaps - xp.log1p(others)


_log_softmax = jax.custom_jvp(log_normalised)
_log_softmax.defjvp(lambda n, dn: (z := _log_softmax(*n), _log_softmax_tangent(jnp.exp(z), *dn)))
log_softmax = jax.jit(_log_softmax)


@partial(jax.jit, static_argnums=0)
def cross_entropy(definition: Callable, n: Logits, t: Logits) -> Float[Array, "*batch"]:
    """`definition(n, t)`, fused with its gradient in n. Any other derivative is autodiff's."""
    dtype = jnp.result_type(n, t)
    wide = jnp.promote_types(dtype, jnp.float32)
    return _loss(definition, n.astype(wide), t.astype(wide)).astype(dtype)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _loss(definition: Callable, n: Logits, t: Logits) -> Float[Array, "*batch"]:
    return _loss_and_gradient(definition, n, t)[0]


@partial(_loss.defjvp, symbolic_zeros=True)
def _loss_rule(definition: Callable, primals: tuple, tangents: tuple) -> tuple:
    (n, t), (dn, dt) = primals, tangents
    loss, gradient = _loss_and_gradient(definition, n, t)
    if isinstance(dt, SymbolicZero):
        return loss, (gradient * dn).sum(axis=-1)
    dn = jnp.zeros_like(n) if isinstance(dn, SymbolicZero) else dn
    return loss, jax.jvp(definition, (n, t), (dn, dt))[1]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _loss_and_gradient(definition: Callable, n: Logits, t: Logits) -> tuple[Array, Logits]:
    """XE = Σ t (log Σe − gap), and its gradient y Σt − t.

    Both would cancel at a dominant class, so e and t are also summed without their whole parts.
    """
    gaps = _gaps(n)
    e = jnp.exp(gaps)
    e_sum, e_rest, t_sum, t_rest, mean_gap = _row_sums(
        e, e - jnp.floor(e), t, t - jnp.round(t), jnp.where(t == 0, 0, t * gaps)
    )
    others, scale = jnp.where(e_sum < 1.5, e_rest, e_sum - 1), t_sum / e_sum
    loss = t_sum * jnp.log1p(others) - mean_gap
    at_top = (jnp.round(t_sum - t_rest) - t) + (t_rest - others * scale)
    return loss[..., 0], jnp.where(e > DOMINANT * e_sum, at_top, e * scale - t)


@_loss_and_gradient.defjvp
def _second_order_rule(definition: Callable, primals: tuple, tangents: tuple) -> tuple:
    def by_autodiff(n: Logits, t: Logits) -> tuple[Array, Logits]:
        return definition(n, t), jax.grad(lambda n: definition(n, t).sum())(n)

    return _loss_and_gradient(definition, *primals), jax.jvp(by_autodiff, primals, tangents)[1]


def _gaps(n: Any) -> Any:
    """nᵢ − max n. A logit of +∞ takes all the probability."""
    n = namespace(n).minimum(n, jnp.finfo(n.dtype).max)
    return n - n.max(axis=-1, keepdims=True)


def _log_softmax_tangent(y: Logits, dn: Logits) -> Logits:
    """d log yᵢ = dnᵢ − Σ yⱼ dnⱼ. Moving all logits alike does nothing, so the top is held still."""
    dominant = is_dominant(y)
    dn = jnp.where(dominant, 0, dn - jnp.where(dominant, dn, 0).sum(axis=-1, keepdims=True))
    return dn - (y * dn).sum(axis=-1, keepdims=True)


def _row_sums(*terms: Logits) -> list[Float[Array, "*batch 1"]]:
    """Each array's sum along its last axis. Short rows are quickest all in one pass."""
    if terms[0].shape[-1] > LONGEST_SHORT_ROW:
        return [x.sum(axis=-1, keepdims=True) for x in terms]
    zeros, last = [jnp.zeros((), x.dtype) for x in terms], terms[0].ndim - 1
    sums = jax.lax.reduce(list(terms), zeros, lambda a, b: list(map(jnp.add, a, b)), (last,))
    return [x[..., None] for x in sums]
