"""One example taken through a dense network and back, a line of the lecture at a time."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike

from justenough_jax import network
from justenough_jax.network import Params
from justenough_jax.network.activations import Activations

OUTPUTS = {"xe": "softmax({})", "tse": "σ({})", "squared": "{}"}
LAST_SENSITIVITIES = {"xe": "−e = y − t", "tse": "−2 A{} e", "squared": "−2 e"}


class Step(NamedTuple):
    """`values` has one number for each unit of the `layer` or, for ΔW, each weight into it."""

    symbol: str
    line: str
    meaning: str
    layer: int
    values: np.ndarray


class Worked(NamedTuple):
    """`gap` is the distance between our gradient and `jax.grad`'s, relative to their size."""

    steps: list[Step]
    cost: float
    cost_after: float
    gap: float


def worked(
    params: Params, x: ArrayLike, t: ArrayLike, rate: float, activation: Activations, cost: str
) -> Worked:
    """Every number comes from the library's own passes."""
    (a, n), y, s, changes, before, after, gap = jax.device_get(
        _numbers(params, x, t, rate, activation, cost)
    )
    last = len(params)
    steps = [Step("a₀", "a₀ = x", "The example goes in.", 0, a[0])]
    for i in range(1, last + 1):
        k, j = _low(i), _low(i - 1)
        meaning = "Each unit weighs its inputs, and adds its bias."
        steps.append(Step(f"n{k}", f"n{k} = W{k}ᵀ a{j} + b{k}", meaning, i, n[i - 1]))
        if i < last:
            steps.append(Step(f"a{k}", f"a{k} = σ(n{k})", "The activation bends it.", i, a[i]))
    k = _low(last)
    steps += [
        Step("y", "y = " + OUTPUTS[cost].format(f"n{k}"), "This is the network's answer.", last, y),
        Step("e", "e = t − y", "This is how far it is from the target.", last, np.asarray(t) - y),
        Step(
            f"S{k}",
            f"S{k} = " + LAST_SENSITIVITIES[cost].format(k),
            "The cost would rise this fast if each n rose.",
            last,
            s[-1],
        ),
    ]
    for i in reversed(range(1, last)):
        k, j = _low(i), _low(i + 1)
        meaning = "S goes back through the weights, and is scaled by the activation's slope."
        steps.append(Step(f"S{k}", f"S{k} = A{k} W{j} S{j}", meaning, i, s[i - 1]))
    for i in reversed(range(1, last + 1)):
        k, j, (weights, bias) = _low(i), _low(i - 1), changes[i - 1]
        meaning = "Each weight moves by its input times its unit's S, downhill."
        steps.append(Step(f"ΔW{k}", f"ΔW{k} = −α a{j} S{k}ᵀ", meaning, i, weights))
        steps.append(Step(f"Δb{k}", f"Δb{k} = −α S{k}", "A bias has the input 1.", i, bias))
    return Worked(steps, float(before), float(after), float(gap))


def written(values: np.ndarray) -> str:
    """A vector, or a matrix row by row: to three decimals, unless those would hide it."""

    def number(value: float) -> str:
        return f"{value:.1e}".replace("e-0", "e-") if 0 < abs(value) < 0.002 else f"{value:z.3f}"

    rows = (", ".join(map(number, row)) for row in np.atleast_2d(values).tolist())
    return "; ".join(f"({row})" for row in rows).replace("-", "−")


@partial(jax.jit, static_argnames=("activation", "cost"))
def _numbers(
    params: Params, x: Array, t: Array, rate: Array, activation: Activations, cost: str
) -> tuple:
    options: dict[str, Any] = {"activation": activation, "cost": cost}
    loss = partial(network.loss, x=x, t=t, **options)
    gradient = network.backprop(params, x, t, **options)
    changes = jax.tree.map(lambda leaf: -rate * leaf, gradient)
    ours, theirs = ravel_pytree(gradient)[0], ravel_pytree(jax.grad(loss)(params))[0]
    size = jnp.maximum(jnp.abs(theirs).max(), jnp.finfo(theirs.dtype).eps)
    return (
        network.forward_pass(params, x, activation=activation),
        network.forward(params, x, **options),
        network.sensitivities(params, x, t, **options),
        changes,
        loss(params),
        loss(jax.tree.map(jnp.add, params, changes)),
        jnp.abs(ours - theirs).max() / size,
    )


def _low(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
