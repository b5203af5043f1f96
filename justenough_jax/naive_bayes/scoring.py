"""The posterior of many examples, with no array of examples × classes × features."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax import devices
from justenough_jax.devices import as_real, matmul
from justenough_jax.information import log_softmax
from justenough_jax.naive_bayes.posterior import PerClass, PerFeature, log_joint
from justenough_jax.tuned import blocks


def example(x: Any, table: Float[Array, "classes features ..."]) -> Float[Array, " features"]:
    """Returns `x` as one example for a model's `table`, in no less than its precision."""
    x = as_real(x)
    chex.assert_shape(x, table.shape[1:2])
    return x.astype(jnp.result_type(x, table))


def bayes(log_prior: PerClass, log_likelihood: Callable, tables: Any, x: Array) -> PerClass:
    """Returns log P(c | x) from the `log_prior` and `log_likelihood(tables, x)`, for one `x`.

    Under `vmap`, the examples are taken a block at a time.
    """

    def rule(model: tuple, x: Array) -> PerClass:
        return log_softmax(log_joint(model[0], log_likelihood(model[1], x)))

    return blocks.apply(rule, (log_prior, tables), x, max(len(x), len(log_prior)))


def log_product(powers: Float[Array, " features"], log_p: PerFeature) -> PerClass:
    """Returns log Πᵢ pᵢ^xᵢ = Σᵢ xᵢ log pᵢ, from each class's `log_p` and x, the `powers`."""
    is_zero = jnp.isneginf(log_p)  # 0⁰ is 1, so these are counted apart
    total = matmul(powers, jnp.where(is_zero, 0, log_p).T)

    def with_zeros() -> PerClass:
        return jnp.where(matmul(powers, is_zero.T.astype(powers.dtype)) > 0, -jnp.inf, total)

    return jax.lax.cond(blocks.anywhere(is_zero.any()), with_zeros, lambda: total)


def sum_over_features(term: Callable[..., PerClass], *by_feature: Any) -> PerClass:
    """Returns Σᵢ `term` of the i-th entry of each array in `by_feature`, holding few at a time."""
    if not devices.is_lone_cpu():  # an accelerator adds the terms up without storing them
        return jax.vmap(term)(*by_feature).sum(axis=0)
    terms = jax.eval_shape(jax.vmap(term), *by_feature)
    zero = jnp.zeros(terms.shape[1], terms.dtype)
    return jax.lax.scan(
        lambda total, each: (total + term(*each), None), zero, by_feature, unroll=4
    )[0]
