"""Is the backward pass that we derived by hand really the gradient?

A layer's sensitivity S says how the cost responds to that layer's pre-activation. The last layer's
S comes from the cost. Each earlier one comes from the S after it, through the weights W and the
diagonal matrix A of the activation's slopes: S = A W S, or "SAWS". Here the result is compared, in
float64, with JAX's automatic differentiation, which shares none of that reasoning.
"""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from justenough_jax import network, report
from justenough_jax.network import ACTIVATIONS, Layer, Params
from justenough_jax.report import Lesson, Plot, Result, claims, setting

LESSON = Lesson(
    30,
    "Backpropagation by hand",
    "Shaw",
    [
        r"S_{i-1} = A_{i-1} W_i S_i",
        r"\partial W_i = a_{i-1} S_i^{\mathsf{T}}",
        r"\partial b_i = S_i",
        r"A_i = \mathrm{diag}\ \sigma^{\prime}(n_i)",
    ],
)
CASES = (*product(("sigmoid", "tanh", "relu", "gelu"), ("xe", "tse")), ("identity", "squared"))


@dataclass(frozen=True)
class Config(report.Settings):
    depth: int = setting(3, "hidden layers", 0, 20)
    width: int = setting(24, "units in each layer", 2, 1000)
    batch: int = setting(8, "examples", 1, 1000)


def textbook(params: Params, x: Array, t: Array, activation: str, cost: str) -> tuple[Array, Array]:
    """The mean cost and the outputs, from JAX's own functions and none of ours."""
    sigma = (
        partial(jax.nn.gelu, approximate=False)
        if activation == "gelu"
        else getattr(jax.nn, activation)
    )
    n = x @ params[0].weights + params[0].bias[None]
    for weights, bias in params[1:]:
        n = sigma(n) @ weights + bias[None]
    y = {"xe": jax.nn.softmax(n), "tse": jax.nn.sigmoid(n), "squared": n}[cost]
    return jnp.sum(-t * jnp.log(y) if cost == "xe" else (t - y) ** 2) / len(x), y


@partial(jax.jit, static_argnames=("activation", "cost"))
def compare(params: Params, x: Array, t: Array, activation: str, cost: str) -> tuple[Array, ...]:
    """The relative errors backwards and forwards, and the size of each layer's sensitivity."""
    options, size = {"activation": activation, "cost": cost}, jnp.linalg.norm
    (value, y), gradient = jax.value_and_grad(textbook, has_aux=True)(params, x, t, **options)

    def errors(ours: Any, theirs: Any) -> Array:
        each = jax.tree.map(lambda a, b: size(a - b) / jnp.maximum(size(b), 1e-300), ours, theirs)
        return jnp.stack(jax.tree.leaves(each))

    forwards = network.loss(params, x, t, **options), network.forward(params, x, **options)
    s = network.sensitivities(params, x, t, **options)
    backwards = network.backprop(params, x, t, **options), [each.mean(axis=0) for each in s]
    return (
        errors(backwards, (gradient, [layer.bias for layer in gradient])),
        errors(forwards, (value, y)),
        jnp.stack([size(layer) for layer in s]),
    )


def draw(found: dict[tuple[str, str], tuple[np.ndarray, ...]]) -> Plot:
    figure, (left, right) = report.panels(2)
    for row, ((activation, cost), (errors, _, sizes)) in enumerate(found.items()):
        colour = f"C{list(ACTIVATIONS).index(activation)}"
        left.semilogx(np.maximum(errors, 1e-17), np.full(len(errors), row), "o", color=colour)
        if cost == "xe":
            layers = np.arange(1, len(sizes) + 1)
            right.semilogy(layers, sizes, "o-", color=colour, label=activation)
            right.set_xticks(layers)
    left.axvline(1e-10, color="k", linestyle="--", linewidth=1)
    left.set_yticks(range(len(found)), [f"{name}, {cost.upper()}" for name, cost in found])
    left.set(title="Error of each W, b and S", xlabel="relative to autodiff (dashed: the limit)")
    right.set(title="Size of each layer's S, with XE", xlabel="layer", ylabel="‖S‖")
    right.legend()
    return Plot(
        figure,
        "Left: the two gradients differ only by rounding (exact agreement is drawn at 10⁻¹⁷). "
        "Right: a sigmoid's slope is at most ¼, so its sensitivities fade on the way back.",
    )


def run(config: Config) -> Result:
    rng, width = np.random.default_rng(config.seed), config.width
    x, t = rng.normal(size=(config.batch, width)), rng.dirichlet(np.ones(width), config.batch)
    with jax.enable_x64(True):
        params = tuple(
            Layer(
                weights=jnp.asarray(rng.normal(0, width**-0.5, (width, width))),
                bias=jnp.asarray(rng.normal(0, 0.1, width)),
            )
            for _ in range(config.depth + 1)
        )
        found = {
            (activation, cost): jax.device_get(compare(params, x, t, activation, cost))
            for activation, cost in CASES
        }
    checked = [
        claims.between(
            f"SAWS equals jax.grad with {activation} and {cost.upper()}: worst relative error",
            errors.max(),
            high=1e-10,
        )
        for (activation, cost), (errors, _, _) in found.items()
    ]
    worst = np.max([forwards for _, forwards, _ in found.values()])
    name = "The outputs and costs are the textbook's: worst relative error"
    return Result([claims.between(name, worst, high=1e-10), *checked], [draw(found)])


if __name__ == "__main__":
    report.run_as_script()
