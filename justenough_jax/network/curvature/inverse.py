"""The inverse curvature, and two uses: what an example changed, and how sure a prediction is."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, ArrayLike, Float

from justenough_jax._support import checks
from justenough_jax.devices import as_real, epsilon, matmul
from justenough_jax.network import costs
from justenough_jax.network.activations import Activations
from justenough_jax.network.backprop import saws_from
from justenough_jax.network.costs import COSTS, Cost
from justenough_jax.network.curvature._free import Free
from justenough_jax.network.curvature._outputs import spectrum
from justenough_jax.network.curvature.kronecker import kronecker_factors, kronecker_solve
from justenough_jax.network.forward import (
    Inputs,
    Targets,
    as_batch,
    as_inputs,
    compiled,
    forward_pass,
    unbatched,
)
from justenough_jax.network.layers import Batch, Layers, zero_filled
from justenough_jax.network.per_example import check_examples

STATIC = "activation", "cost", "steps"


def _check(params: Layers, x: Inputs, t: Targets, positive: Any, **options: Any) -> None:
    check_examples(params, x, t, **options)
    checks.within("The damping or the prior's precision", positive, 1e-30)


@compiled(
    lambda params, x, t, v, damping, **options: _check(params, x, t, damping, **options), *STATIC
)
def solve(
    params: Layers,
    x: Inputs,
    t: Targets,
    v: Any,
    damping: ArrayLike,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    steps: int | None = None,
) -> Any:
    """Returns (G + `damping`)⁻¹ `v`, by conjugate gradients (Hestenes and Stiefel, 1952).

    K-FAC speeds them up, and they run until they converge, or for at most so many `steps`. A
    negative λ counts as 0. The `params`, `x`, `t`, `activation` and `cost` are as for `loss`.
    """
    x, t = as_batch(x, jnp.asarray(t))
    return _inverse(params, x, t, damping, activation, cost, steps)(v)


@compiled(
    lambda params, x, direction, train_x, train_t, damping, **options: _check(
        params, train_x, train_t, damping, **options
    ),
    *STATIC,
)
def influence(
    params: Layers,
    x: Inputs,
    direction: ArrayLike,
    train_x: Inputs,
    train_t: Targets,
    damping: ArrayLike,
    *,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    steps: int | None = None,
) -> Float[Array, " rows"]:
    """Returns −∇margin (G + damping)⁻¹ ∇cost / rows, for each training row (Koh and Liang, 2017).

    That is about how much lower the margin would be, had the network been trained without that row.

    Args:
        params: At or near a minimum.
        x: The one example that is asked about.
        direction: The margin is this · logits.
        train_x: The rows that it was trained on.
        train_t: Their targets.
        damping: The factor of ½‖θ‖² in the cost that was minimised. With none, try 0.01.
        activation: As for `loss`.
        cost: As for `loss`.
        steps: As for `solve`.
    """
    train_x, train_t = as_batch(train_x, jnp.asarray(train_t))
    inverse = _inverse(params, train_x, train_t, damping, activation, cost, steps)
    moved = inverse(_gradient(params, as_inputs(x), as_real(direction), activation))
    n, change = Free(params, train_x).along(partial(_logits, train_x, activation), moved)
    s = costs.averaged(costs.checked(cost, n, train_t)).sensitivity(n, train_t)
    return -(s * change).reshape(len(s), -1).sum(axis=1)


class Prediction(NamedTuple):
    """Each row's `output` y, its `standard_error`, and the `covariance` of the row's logits."""

    output: Array
    standard_error: Array
    covariance: Array


@compiled(
    lambda params, x, train_x, train_t, precision=1.0, **options: _check(
        params, train_x, train_t, precision, **options
    ),
    *STATIC,
)
def laplace(
    params: Layers,
    x: Inputs,
    train_x: Inputs,
    train_t: Targets,
    precision: ArrayLike = 1.0,
    *,
    noise: ArrayLike | None = None,
    activation: Activations = "relu",
    cost: str | Cost = "xe",
    steps: int | None = None,
) -> Prediction:
    """Returns predictions with error bars, from J (N G + precision)⁻¹ Jᵀ (MacKay, 1992).

    That is Laplace's approximation: a normal posterior about the parameters, and a network that is
    linear in them. It takes a `solve` for each logit of each row.

    Args:
        params: At or near the posterior's peak.
        x: The rows to predict.
        train_x: The rows that it was trained on, whose cost has N terms.
        train_t: Their targets.
        precision: Of the normal prior on each parameter: 1 / its variance.
        noise: The cost is taken as 2 noise² × the negative log likelihood. Under "squared" this is
            the targets' standard deviation about the truth, and by default the residuals'. For any
            other cost, by default that factor is 1. The error bars leave the noise itself out.
        activation: As for `loss`.
        cost: As for `loss`.
        steps: As for `solve`. Too few make the bars too short.
    """
    train_x, train_t = as_batch(train_x, jnp.asarray(train_t))
    fitted = _logits(train_x, activation, params)
    chosen = costs.checked(cost, fitted, train_t)
    usual = jnp.mean((fitted - train_t) ** 2) if chosen == COSTS["squared"] else 0.5
    variance = usual if noise is None else checks.within("The noise", noise, 1e-15) * noise**2
    scale = 2 * variance / chosen.value(fitted, train_t).size
    inverse = _inverse(params, train_x, train_t, precision * scale, activation, cost, steps)

    def of_row(x: Array) -> Prediction:
        def column(direction: Array) -> Array:
            moved = inverse(_gradient(params, x, direction.reshape(n.shape[1:]), activation))
            _, change = Free(params, x[None]).along(partial(_logits, x[None], activation), moved)
            return change.ravel()

        n = _logits(x[None], activation, params)
        covariance = scale * jax.lax.map(column, jnp.eye(n.size, dtype=n.dtype))
        y, slopes = chosen.output(n), jax.jacfwd(chosen.output)(n).reshape(-1, n.size)
        spread = jnp.sum(matmul(slopes, covariance) * slopes, axis=1)
        return Prediction(y[0], jnp.sqrt(jnp.maximum(spread, 0)).reshape(y.shape[1:]), covariance)

    return unbatched(x, jax.lax.map(of_row, *as_batch(x)))


def _inverse(
    params: Layers,
    x: Batch,
    t: Array,
    damping: Any,
    activation: Activations,
    cost: str | Cost,
    steps: int | None,
) -> Callable[[Any], Any]:
    free, n = Free(params, x), _logits(x, activation, params)
    damping = (checks.within("The damping", damping, 1e-30) * damping).astype(n.dtype)
    values, combined = spectrum(cost, n, t)
    factors = jax.lax.stop_gradient(
        kronecker_factors(params, x, t, activation=activation, cost=cost, key=jax.random.key(0))
    )

    def damped(v: list[Array]) -> list[Array]:
        """JᵀH J v + damping v, where H = Σ λ u uᵀ."""
        _, change = free.along(partial(_logits, x, activation), free.tree(v))
        (along_each_u,) = jax.linear_transpose(combined, values)(change)
        s = combined(jnp.maximum(values, 0) * along_each_u) / len(x)
        product = zero_filled(params, saws_from(params, x, s, activation).gradients)
        return optax.tree.add_scale(free.of(product), damping, v)

    def roughly(v: list[Array]) -> list[Array]:
        return free.of(kronecker_solve(factors, free.tree(v), damping))

    tolerance = epsilon(n.dtype) ** (2 / 3)
    return lambda v: free.tree(cg(damped, free.of(v), tol=tolerance, maxiter=steps, M=roughly)[0])


def _logits(x: Batch, activation: Activations, params: Layers) -> Batch:
    return forward_pass(params, x, activation=activation).n[-1]


def _gradient(params: Layers, x: Array, direction: Array, activation: Activations) -> Any:
    return zero_filled(params, saws_from(params, x[None], direction[None], activation).gradients)
