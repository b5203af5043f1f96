"""Our backward pass as a `jax.custom_vjp`: a network that can sit inside any other JAX code.

`jax.grad` of a program that calls these uses the hand-derived rules for this part of it, and
autodiff for the rest.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax.devices import as_real, matmul
from justenough_jax.information import paired
from justenough_jax.network.backprop import layer_gradients, saws
from justenough_jax.network.costs import COSTS, Cost, Outputs
from justenough_jax.network.forward import Inputs, Pass, Targets, forward_pass
from justenough_jax.network.layers import Params


def logits(
    params: Params, x: Inputs, *, activation: str = "relu"
) -> Float[Array, "*batch classes"]:
    """`network.logits`, differentiated by hand in the parameters and in x."""
    return _logits(activation, params, as_real(x))


def loss(
    params: Params, x: Inputs, t: Targets, *, activation: str = "relu", cost: str = "xe"
) -> Float[Array, ""]:
    """`network.loss`, differentiated by hand in the parameters, in x and in t."""
    n = logits(params, x, activation=activation)
    t, n = paired(t, n)
    return jnp.mean(_cost(checks.choice("cost", cost, COSTS), n, t.astype(n.dtype)))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _logits(activation: str, params: Params, x: Array) -> Array:
    return forward_pass(params, x, activation=activation).n[-1]


def _logits_forward(activation: str, params: Params, x: Array) -> tuple[Array, tuple[Params, Pass]]:
    seen = forward_pass(params, x, activation=activation)
    return seen.n[-1], (params, seen)


def _logits_backward(
    activation: str, saved: tuple[Params, Pass], s_last: Array
) -> tuple[Params, Array]:
    """Whatever comes back to the logits is the last S. One step past the first layer gives ∂x."""
    params, seen = saved
    s = saws(params, seen, s_last, activation)
    slopes = layer_gradients(seen, s), matmul(s[0], params[0].weights.T)
    return jax.tree.map(lambda slope, like: slope.astype(like.dtype), slopes, (params, seen.a[0]))


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _cost(cost: Cost, n: Outputs, t: Outputs) -> Array:
    return cost.value(n, t)


def _cost_backward(cost: Cost, saved: tuple[Array, Array], weight: Array) -> tuple[Array, Array]:
    weight = weight[..., None]
    return weight * cost.sensitivity(*saved), weight * cost.target_slope(*saved)


_logits.defvjp(_logits_forward, _logits_backward)
_cost.defvjp(lambda cost, n, t: (cost.value(n, t), (n, t)), _cost_backward)
