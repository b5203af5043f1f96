"""Products with the Hessian and with the Gauss–Newton matrix, neither of which is formed."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax._support import checks
from justenough_jax.devices import epsilon
from justenough_jax.network import costs
from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import saws_from
from justenough_jax.network.costs import Cost
from justenough_jax.network.curvature._free import Free
from justenough_jax.network.forward import (
    Inputs,
    Targets,
    as_batch,
    check_labels,
    compiled,
    forward_pass,
)
from justenough_jax.network.gradient import loss_and_gradient
from justenough_jax.network.layers import Layers, zero_filled

MOST_ITERATIONS = 1000
FEWEST_FOR_LOBPCG = 20  # parameters for each eigenvalue; with fewer, the Hessian is formed


def _check(params: Layers, x: Inputs, t: Targets, v: Any = None, **options: Any) -> None:
    check_labels(params, x, t, **options)


@compiled(_check, "activation", "cost")
def hessian_product(
    params: Layers,
    x: Inputs,
    t: Targets,
    v: Any,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Any:
    """Returns ∇²F `v`: how our own gradient changes in the direction v (Pearlmutter, 1994).

    Both are trees like the `params`. `x`, `t`, `activation` and `cost` are as for `loss`.
    """
    free = Free(params, *as_batch(x))

    def gradient(at: Layers) -> list[Array]:
        return free.of(loss_and_gradient(at, x, t, activation=activation, cost=cost)[1])

    return free.tree(free.along(gradient, v)[1])


@compiled(_check, "activation", "cost")
def gauss_newton_product(
    params: Layers,
    x: Inputs,
    t: Targets,
    v: Any,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Any:
    """Returns G `v` = JᵀH J v: how the last S changes along v, sent back (Schraudolph, 2002).

    Both are trees like the `params`. `x`, `t`, `activation` and `cost` are as for `loss`.
    """
    x, t = as_batch(x, jnp.asarray(t))

    def last_s(at: Layers) -> Array:
        n = forward_pass(at, x, activation=activation).n[-1]
        return costs.averaged(costs.checked(cost, n, t)).sensitivity(n, t)

    _, change = Free(params, x).along(last_s, v)
    return zero_filled(params, saws_from(params, x, change, activation).gradients)


@compiled(lambda key, *args, **options: _check(*args, **options), "k", "activation", "cost")
def top_eigenvalues(
    key: PRNGKeyArray,
    params: Layers,
    x: Inputs,
    t: Targets,
    k: int = 1,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
) -> Float[Array, " k"]:
    """Returns the Hessian's `k` largest eigenvalues, largest first, by LOBPCG (Knyazev, 2001).

    The first is the *sharpness*. The search starts from vectors drawn by the `key`, and ends when
    about half the digits of each vector are right, which gives nearly all of its eigenvalue's.
    `params`, `x`, `t`, `activation` and `cost` are as for `loss`.
    """
    from jax.experimental.sparse.linalg import lobpcg_standard

    free = Free(params, *as_batch(x))
    theta, unravel = ravel_pytree(free.leaves)
    k = checks.whole_number(f"With {len(theta):,} parameters, k", k, high=len(theta))

    def times(columns: Array, at: Any = (params, x, t)) -> Array:
        def one(v: Array) -> Array:
            product = hessian_product(*at, free.tree(unravel(v)), activation=activation, cost=cost)
            return ravel_pytree(free.of(product))[0]

        return jax.lax.map(one, columns.T).T

    if len(theta) < FEWEST_FOR_LOBPCG * k:
        return jnp.linalg.eigvalsh(times(jnp.eye(len(theta), dtype=theta.dtype)))[::-1][:k]
    fixed = jax.lax.stop_gradient((params, x, t))
    first = jax.random.normal(key, (len(theta), k), theta.dtype)
    tolerance = epsilon(theta.dtype) ** 0.5 / (10 * len(theta))  # it multiplies by that itself
    _, vectors, _ = lobpcg_standard(lambda v: times(v, fixed), first, MOST_ITERATIONS, tolerance)
    quotients = jnp.sum(vectors * times(vectors), axis=0)  # unlike the search, these have gradients
    return jnp.sort(quotients, descending=True)
