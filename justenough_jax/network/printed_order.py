"""The lecture's algorithm in the order in which it is printed. It is wrong, and is here to be shown
so: each layer's weights are updated *before* they carry the sensitivity to the layer below."""

import jax.numpy as jnp
from jaxtyping import ArrayLike

from justenough_jax.devices import as_real, matmul
from justenough_jax.network.activations import ACTIVATIONS
from justenough_jax.network.backprop import layer_gradients
from justenough_jax.network.costs import COSTS
from justenough_jax.network.forward import Inputs, Targets, forward_pass
from justenough_jax.network.layers import Params


def printed_direction(
    params: Params, x: Inputs, t: Targets, rate: ArrayLike, *, activation: str, cost: str
) -> Params:
    """What the printed algorithm subtracts from the parameters, divided by its learning rate.

    That is the gradient in the last layer only, or in the limit of a zero rate.
    """
    seen = forward_pass(params, jnp.atleast_2d(as_real(x)), activation=activation)
    s = [COSTS[cost].sensitivity(seen.n[-1], as_real(t)) / len(seen.n[-1])]
    for i in reversed(range(1, len(params))):
        updated_too_soon = params[i].weights - rate * matmul(seen.a[i].T, s[0])
        slope = ACTIVATIONS[activation].derivative(seen.n[i - 1])
        s.insert(0, slope * matmul(s[0], updated_too_soon.T))
    return layer_gradients(seen, tuple(s))
